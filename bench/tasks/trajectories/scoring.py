"""From the outputs of every call to the scores of a split."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bench.errors import CaseError
from bench.tasks.scores import Metric, Scores, summarise, users_metric
from bench.tasks.trajectories.pooled import mean_average_precision, mode_usage
from bench.tasks.trajectories.predictions import Predictions

MISS_M = 2.0
MEANS = ("ade", "fde", "min_ade", "min_fde", "miss_rate", "brier_fde", "metric")

Slices = dict[str, tuple[NDArray[Any], list[str]]]
"""By name, each window's code and each code's text."""


class Tally:
    """A few numbers for each window, gathered in order. The predictions are not kept."""

    def __init__(self, metric: Metric | None) -> None:
        self._metric = metric
        self._parts: defaultdict[str, list[NDArray[Any]]] = defaultdict(list)
        self._horizon_m: list[NDArray[Any]] = []
        self._like_probabilities = True

    def add(self, predictions: Predictions, future: NDArray[Any]) -> NDArray[Any]:
        """Returns each window's ADE."""
        errors_m = predictions.errors_m(future)
        probability = predictions.probability()
        self._like_probabilities &= predictions.logits_sum_to_one()
        ade, fde = errors_m.mean(axis=2), errors_m[:, :, -1]
        rows, top, closest = np.arange(len(future)), probability.argmax(axis=1), fde.argmin(axis=1)
        hits = fde <= MISS_M
        hit_mode = np.where(hits, probability, -1).argmax(axis=1)
        values = {
            "ade": ade[rows, top],
            "fde": fde[rows, top],
            "min_ade": ade.min(axis=1),
            "min_fde": fde[rows, closest],
            "miss_rate": ~hits.any(axis=1),
            "brier_fde": fde[rows, closest] + (1 - probability[rows, closest]) ** 2,
            "probability": probability.astype(np.float32),
            "hit_mode": np.where(hits.any(axis=1), hit_mode, -1),
            "best_mode": ade.argmin(axis=1),
        }
        if self._metric:
            ranked = predictions.points[rows[:, None], np.argsort(-probability, kind="stable")]
            values["metric"] = users_metric(self._metric, ranked, future, len(future))
        for name, value in values.items():
            self._parts[name].append(value)
        self._horizon_m.append(errors_m[rows, top].sum(axis=0))
        return self._parts["ade"][-1]

    def column(self, name: str) -> NDArray[Any]:
        self._parts[name] = [np.concatenate(self._parts[name])]
        return self._parts[name][0]

    def means(self) -> dict[str, NDArray[Any]]:
        """The scores that are a mean over windows."""
        probability = self.column("probability")
        # A few fixed logits can add up to 1 by chance, and so can those of one sample.
        if self._like_probabilities and len(np.unique(probability)) > 2 * probability.shape[1]:
            raise CaseError(
                "the model's second output holds probabilities, and logits are needed. "
                "Leave out its last softmax, or take the logarithm in an `adapter`."
            )
        return {name: self.column(name) for name in MEANS if name in self._parts}

    def scores(
        self, track: NDArray[Any], slices: Slices, manoeuvre: NDArray[Any], hz: float
    ) -> Scores:
        means = self.means()
        probability, hit_mode, best_mode = map(
            self.column, ("probability", "hit_mode", "best_mode")
        )
        samples, modes = probability.shape

        def totals(group: NDArray[Any]) -> dict[str, NDArray[Any]]:
            """With the pooled scores worked out within each group."""
            precision, usage = np.zeros((2, samples))
            for code in np.unique(group):
                rows = group == code
                precision[rows] = mean_average_precision(
                    probability[rows], hit_mode[rows], manoeuvre[rows], track[rows]
                )
                usage[rows] = mode_usage(best_mode[rows], modes)
            return {**means, "map": precision, **({"mode_usage": usage} if modes > 1 else {})}

        scores = summarise(track, totals(np.zeros(samples)), {})
        tables = []
        for name, (codes, texts) in slices.items():
            table = summarise(track, totals(codes), {name: codes}).slices.astype({"value": int})
            table = table.sort_values("value", kind="stable")
            tables.append(table.assign(value=[texts[code] for code in table["value"]]))
        scores.slices = pd.concat(tables, ignore_index=True)
        scores.columns["k"] = modes

        horizon_m = np.sum(self._horizon_m, axis=0) / samples
        scores.details["error_by_horizon"] = {
            "seconds": (np.arange(1, len(horizon_m) + 1) / hz).round(3).tolist(),
            "error_m": horizon_m.round(4).tolist(),
        }
        if modes > 1:
            share = np.bincount(best_mode, minlength=modes) / samples
            scores.details["mode_share"] = share.round(4).tolist()
        return scores
