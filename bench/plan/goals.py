"""What a suite wants of its winner: the objective, and the budget on each profile."""

from collections.abc import Mapping, Sequence

from bench.config.base import shipped
from bench.config.document import Document
from bench.config.load import ProfileNames
from bench.config.suite import Bound, Suite
from bench.errors import unknown
from bench.plan.datasets import Data
from bench.results.columns import NUMERIC, TASK_SCORES


def objectives(document: Document, suite: Suite, datasets: Sequence[Data]) -> dict[str, str]:
    """By task."""
    chosen = {data.dataset.task: data.task.objective for data in datasets}
    offered = {task: (*TASK_SCORES[task], *(["metric"] if suite.metric else [])) for task in chosen}
    asked: dict[str, str] = {}
    for index, name in enumerate(suite.objective):
        tasks = [task for task, scores in offered.items() if name in scores]
        if not tasks:
            valid = {score for scores in offered.values() for score in scores}
            raise document.error(("objective", index), unknown("score", name, valid))
        asked.update(dict.fromkeys(tasks, name))
    for index, name in enumerate(suite.objective):
        if name not in asked.values():
            message = f"a task has one objective, and '{name}' is followed by another."
            raise document.error(("objective", index), f"{message} Put one in a `budget`.")
    return chosen | asked


def budgets(
    document: Document, suite: Suite, names: Mapping[str, ProfileNames]
) -> dict[str, dict[str, dict[str, float]]]:
    """By profile. Under several of its names, the most particular wins."""
    known = known_profiles(suite, names)

    def bound(*place: str) -> dict[str, float]:
        value = suite.budget[place[0]] if len(place) == 1 else suite.budget[place[0]][place[1]]
        if place[-1] not in NUMERIC:
            valid = [*NUMERIC, *(known if len(place) == 1 else ())]
            raise document.error(("budget", *place), unknown("column", place[-1], valid))
        return document.parse(Bound, value, ("budget", *place)).model_dump(exclude_none=True)

    shared = {key: bound(key) for key in suite.budget if key not in known}
    own = {
        key: {column: bound(key, column) for column in columns}
        for key, columns in suite.budget.items()
        if key in known
    }
    result = {}
    for profile, aliases in names.items():
        result[profile] = dict(shared)
        for alias in (*aliases.inherited, *aliases.own):
            result[profile].update(own.get(alias, {}))
    return result


def known_profiles(suite: Suite, names: Mapping[str, ProfileNames]) -> set[str]:
    """What a suite may call a profile, whether or not this run uses it."""
    listed = (name.rpartition("/")[2] for name in suite.profiles)
    return {
        *(name.removesuffix(".yaml").removesuffix(".yml") for name in listed),
        *(path.stem for path in shipped("hardware_profiles").glob("*.yaml")),
        *(name for each in names.values() for name in (*each.inherited, *each.own)),
    }
