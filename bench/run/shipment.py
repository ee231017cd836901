"""Handing over one case: the very files that were measured, and what is needed to rebuild them."""

import shutil
from pathlib import Path

import pandas as pd

from bench.cache.digest import folder_digests
from bench.cache.store import Entry
from bench.errors import UserError, unknown
from bench.files import whole, write_json
from bench.results.run import Run


def export_case(run: Run, name: str, out: Path | None) -> Path:
    """`name` is a case, or a variant that has only one. Returns the folder."""
    results = run.results
    rows = results[(results["case"] == name) | (results["variant"] == name)]
    if rows.empty:
        raise UserError(unknown("case", name, {*results["case"], *results["variant"]}))
    if len(rows) > 1:
        listed = rows[["case", "fold", "seed", "profile", "runtime", "precision", "batch"]]
        raise UserError(f"'{name}' has several cases. Name one:\n{listed.to_string(index=False)}")
    row = {str(key): value for key, value in rows.to_dict("records")[0].items() if pd.notna(value)}
    if row["status"] != "ok":
        raise UserError(f"{row['case']} has nothing to ship: it is {row['status']}: {row['error']}")
    details = run.details[row["case"]]
    out = out or Path(row["case"])
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} exists already. Give --out a new folder.")

    with whole(out.resolve()) as folder:
        _copy(run.folder / details["model_folder"], folder)
        if details.get("weights_folder", details["model_folder"]) != details["model_folder"]:
            _copy(run.folder / details["weights_folder"], folder / "torch")
        if "adapter_folder" in details:
            _copy(run.folder / details["adapter_folder"], folder / "adapter")
        manifest = {
            "figures": row,
            "build": details["build"],
            "shape_ranges": details["shape_ranges"],
            "device": details["device"],
            "machine": run.record["machines"][row["profile"]],
            "libraries": run.record["libraries"],
            "command": run.record["command"],
            "measured": run.record["finished"],
        }
        write_json(folder / "manifest.json", manifest)
        sums = "".join(f"{found}  {name}\n" for name, found in folder_digests(folder).items())
        (folder / "SHA256SUMS").write_text(sums, encoding="utf-8")
    return out


def intact(stored: Path) -> Path:
    """A folder under a run's `files`, checked against the hash that it is named for."""
    if not Entry.of(stored).digest.startswith(stored.name):
        raise UserError(f"{stored} is missing, or is no longer what was measured.")
    return stored


def _copy(stored: Path, folder: Path) -> None:
    shutil.copytree(intact(stored), folder)
