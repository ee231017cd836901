"""The front, and the choice under a budget. scripts/decision.js repeats `choose` in the page."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bench.report.noise import Bools, Noise, Ranking
from bench.report.points import Ids
from bench.report.study import BEST_OF_K, Arena, Study, score_of
from bench.results.columns import COLUMNS

# A rival that ties with the winner, yet has this much less error, is pointed out.
WIDE_TIE = 0.05

Stage = Literal["broken", "unmeasured", "budget", "first", "second", "tie"]


@dataclass(frozen=True)
class Loss:
    """Why a point was not chosen."""

    stage: Stage
    """`first` and `second` are the objective and the column that settles its ties."""
    rival: int | None = None
    column: str | None = None


@dataclass(frozen=True)
class Contest:
    """The points of an arena that one score may rank together."""

    arena: Arena
    score: str | None
    k: int | None
    ids: Ids

    @property
    def columns(self) -> list[str]:
        """What decides, then what settles its ties. With no score, the cost does both."""
        return [self.arena.judged(self.score or self.arena.cost), self.arena.cost]

    @property
    def title(self) -> str:
        return self.arena.title + (f" · K={self.k}" if self.k else "")


@dataclass(frozen=True)
class Decision:
    contest: Contest
    front: list[int]
    """Whatever the budget, from light to heavy."""
    winner: int | None
    runner_up: int | None
    losses: dict[int, Loss]


def contests(study: Study, arena: Arena, score: str | None) -> list[Contest]:
    k = study.k[arena.ids]
    best_of_k = any(score_of(name) in BEST_OF_K for name in (score or "", *arena.budget))
    if not best_of_k or np.isnan(k).all():
        return [Contest(arena, score, None, arena.ids)]
    # A K that only constant velocity has needs no front: it is a line on the others.
    entered = (study.points["role"].fillna("") != "reference").to_numpy(bool)[arena.ids]
    known = ~np.isnan(k)
    values = np.unique(k[known & entered] if (known & entered).any() else k[known])
    return [Contest(arena, score, int(one), arena.ids[(k == one) | ~known]) for one in values]


def front(first: Ranking, second: Ranking, pool: Bools) -> Bools:
    """The points of `pool` that none of it outdoes."""
    return pool & ~_outdoes(first, second)[pool].any(axis=0)


def choose(first: Ranking, second: Ranking, pool: Bools) -> tuple[int | None, dict[int, Loss]]:
    """Of the front's points that nothing beats on `first`, the best on `second`.

    Where that is a tie too, the estimates of `first` decide.
    """
    best_first = np.lexsort((second.loss, first.loss))
    beaten = pool & first.beats[pool].any(axis=0)
    finalists = front(first, second, pool) & ~beaten
    tied = finalists & ~second.beats[finalists].any(axis=0)
    if not tied.any():
        return None, {}
    winner = int(best_first[tied[best_first]][0])
    rivals = np.concatenate([[winner], best_first[pool[best_first]]])
    outdoes = _outdoes(first, second)

    def loss(point: int) -> Loss:
        if tied[point]:
            return Loss("tie", winner)
        if beaten[point]:
            return Loss("first", int(rivals[first.beats[rivals, point]][0]))
        ahead = outdoes[:, point] | (finalists & second.beats[:, point])
        return Loss("second", int(rivals[ahead[rivals]][0]))

    return winner, {point: loss(point) for point in map(int, rivals) if point != winner}


def decide(study: Study, noise: Noise) -> list[Decision]:
    """Every contest of the suite's objective, under the suite's budget."""
    decisions = []
    for arena in study.arenas:
        found = contests(study, arena, arena.score)
        rankings = [noise.ranking(arena, column) for column in found[0].columns]
        decisions += [_decide(study, contest, *rankings) for contest in found]
    return decisions


def wide_tie(study: Study, decision: Decision) -> int | None:
    """The most accurate rival, if it ties with the winner only for want of evidence."""
    contest, winner = decision.contest, decision.winner
    losses = decision.losses.items()
    rivals = [point for point, loss in losses if loss.stage in ("first", "second", "tie")]
    if not contest.score or winner is None or not rivals:
        return None
    # A score where higher is better ends at 1.
    error = np.abs(COLUMNS[contest.score].higher_is_better - study.values(contest.columns[0]))
    best = min(rivals, key=error.__getitem__)
    return best if error[best] < (1 - WIDE_TIE) * error[winner] else None


def _outdoes(first: Ranking, second: Ranking) -> Bools:
    """[a, b]: no estimate of a is worse than b's, and one is detectably better.

    Ties are not transitive, so "tied or better" in place of the first half could form a cycle
    and leave no front at all.
    """
    no_worse = (first.loss[:, None] <= first.loss) & (second.loss[:, None] <= second.loss)
    return no_worse & (first.beats | second.beats)


def _decide(study: Study, contest: Contest, first: Ranking, second: Ranking) -> Decision:
    arena = contest.arena
    ids: list[int] = arena.ids.tolist()
    losses: dict[int, Loss] = {}

    def drop(pool: Bools, fails: Bools, loss: Loss) -> Bools:
        losses.update(dict.fromkeys(arena.ids[pool & fails].tolist(), loss))
        return pool & ~fails

    broken = (study.points["status"] != "ok").to_numpy(bool)[ids]
    ranked = drop(np.isin(ids, contest.ids), broken, Loss("broken"))
    ranked = drop(ranked, np.isinf(first.loss), Loss("unmeasured", column=contest.columns[0]))
    pool = ranked
    for column, limits in arena.budget.items():
        value = study.values(arena.judged(column))[ids]
        meets = (value >= limits.get("min", -np.inf)) & (value <= limits.get("max", np.inf))
        pool = drop(pool, ~meets, Loss("budget", column=column))

    winner, lost = choose(first, second, pool)
    for point, loss in lost.items():
        losses[ids[point]] = Loss(loss.stage, None if loss.rival is None else ids[loss.rival])
    runner_up, _ = choose(first, second, pool & (np.arange(len(ids)) != winner))
    on_front = arena.ids[front(first, second, ranked)]
    return Decision(
        contest,
        on_front[np.argsort(study.values(arena.cost)[on_front], kind="stable")].tolist(),
        None if winner is None else ids[winner],
        None if runner_up is None else ids[runner_up],
        losses,
    )
