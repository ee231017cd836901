"""A table of kernels, summed in the ways that show where the time goes."""

import numpy as np
import pandas as pd

SLOWEST_KERNELS, _SLOWEST_OPERATORS = 5, 6
_FIGURES = ["latency_ms", "macs", "bytes"]


def labelled(layers: pd.DataFrame) -> pd.DataFrame:
    """With `place`: the module, and any plain function between it and the kernel.

    Older runs lack some of the text columns.
    """
    texts = (
        layers.reindex(columns=["module", "function", "op", "shapes"]).astype("string").fillna("")
    )
    within = texts["module"] + " " + texts["function"] + "()"
    return (
        layers[_FIGURES]
        .astype(np.float64)
        .assign(
            case=layers["case"],
            place=within.where(texts["function"] != "", texts["module"]),
            op=texts["op"],
            shapes=texts["shapes"],
            kernels=1,
        )
    )


def summed(kernels: pd.DataFrame, by: str) -> pd.DataFrame:
    """By case and `place` or `op`, in the order of execution. What one kernel lacks is missing."""
    figures, keys = kernels[[*_FIGURES, "kernels"]], [kernels["case"], kernels[by]]
    lacking = figures.isna().groupby(keys, sort=False).any()
    return figures.groupby(keys, sort=False).sum().mask(lacking).reset_index()


def slowest(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """So many rows of each case, the slowest first."""
    timed = table.dropna(subset="latency_ms")
    return (
        timed.sort_values("latency_ms", ascending=False, kind="stable").groupby("case").head(count)
    )


def slowest_operators(kernels: pd.DataFrame) -> pd.DataFrame:
    """Under torch a row is a module, and has no operator."""
    return slowest(summed(kernels[kernels["op"] != ""], "op"), _SLOWEST_OPERATORS)
