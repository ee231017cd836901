"""The data inside the page. Everything that takes statistics is worked out here, not there."""

import base64
import gzip
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_json

from bench.report.decision import WIDE_TIE, contests, decide
from bench.report.details import crowds, point_details
from bench.report.effects import effects
from bench.report.figures import CHANGE_SCALES, SCALES, describe
from bench.report.noise import Noise
from bench.report.paths import shell_path, without_home
from bench.report.sheets import sheet
from bench.report.study import TOP_1, Arena, Study, score_of
from bench.results.columns import COLUMNS
from bench.results.write import spreadsheet_csv

# The page unpacks the details of this many points at a time, when one of them is clicked.
POINTS_PER_BLOCK = 20


def blocks(study: Study, noise: Noise) -> dict[str, str]:
    """By name, text that is gzipped and in base64. No name in it can close a tag."""
    decisions = decide(study, noise)
    winners = [one.winner for one in decisions if one.winner is not None]
    details = point_details(study, winners + [point for one in decisions for point in one.front])
    texts = {
        "study": _json(_study(study, noise)),
        "points-csv": spreadsheet_csv(sheet(study, noise, "points")),
        "cases-csv": spreadsheet_csv(sheet(study, noise, "cases")),
        **{
            f"details-{start // POINTS_PER_BLOCK}": _json(details[start : start + POINTS_PER_BLOCK])
            for start in range(0, len(details), POINTS_PER_BLOCK)
        },
    }
    return {
        name: _base64(gzip.compress(without_home(text).encode(), compresslevel=4, mtime=0))
        for name, text in texts.items()
    }


def _study(study: Study, noise: Noise) -> dict[str, Any]:
    points = study.points.dropna(axis=1, how="all")
    return {
        "columns": {name: vars(describe(name)) for name in map(str, [*COLUMNS, *points])},
        "scales": SCALES,
        "changeScales": CHANGE_SCALES,
        "top1": TOP_1,
        "wideTie": WIDE_TIE,
        "pointsPerBlock": POINTS_PER_BLOCK,
        "points": {name: points[name].tolist() for name in points},
        "arenas": [_arena(study, noise, arena) for arena in study.arenas],
        "effects": effects(study, noise).to_dict("records"),
        "crowds": crowds(study),
        "runs": [
            {
                "name": name,
                "path": shell_path(run.folder),
                "rooflines": {
                    names[profile]: machine.get("roofline")
                    for profile, machine in run.record["machines"].items()
                },
            }
            for run, name, names in zip(
                study.runs, study.run_names, study.profile_names, strict=True
            )
        ],
    }


def _arena(study: Study, noise: Noise, arena: Arena) -> dict[str, Any]:
    scores = list(dict.fromkeys([arena.score, *arena.scores]))
    rankings = {}
    for column in [arena.cost, *(arena.judged(score) for score in scores if score)]:
        ranking = noise.ranking(arena, column)
        # From best to worst the matrix is two solid triangles, which packs to almost nothing.
        order = np.argsort(ranking.loss, kind="stable")
        bits = np.packbits(ranking.beats[np.ix_(order, order)]).tobytes()
        rankings[column] = {"order": arena.ids[order].tolist(), "beats": _base64(bits)}
    return vars(arena) | {
        "ids": arena.ids.tolist(),
        "title": arena.title,
        "judged": {name: arena.judged(name) for name in COLUMNS if score_of(name)},
        "rankings": rankings,
        "contests": [
            {"score": score, "k": one.k, "title": one.title, "ids": one.ids.tolist()}
            for score in scores
            for one in contests(study, arena, score)
        ],
    }


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _json(value: Any) -> str:
    """Missing figures become null. Floats keep every digit, so the page ranks as Python does."""
    return to_json(value, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> Any:
    return None if value is pd.NA else value.item()
