"""Everything that was measured of a few cases, side by side, with their slowest modules."""

import json

import pandas as pd
from rich.console import Console
from rich.text import Text

from bench.report import layers
from bench.report.figures import describe, show, three_digits
from bench.report.table import text_table
from bench.results.columns import COSTS, SCORES
from bench.results.run import Run

_MOST_MODULES = 12
_SETTINGS = ("variant", "fold", "profile", "runtime", "precision", "threads", "batch")


def print_profile(run: Run, console: Console) -> None:
    results = run.results
    for case in results.to_dict("records"):
        title = ", ".join(
            f"{name} {case[name]}" if name in ("threads", "batch") else case[name]
            for name in _SETTINGS
            if pd.notna(case[name])
        )
        console.print(Text(f"\n{title}", "bold"))
        if case["status"] != "ok":
            console.print(Text(f"{case['status']}: {case['error']}", "red"))
            continue
        missing = json.loads(case["missing"]) if pd.notna(case["missing"]) else {}
        figures = text_table(["Figure", "Value"], left=[0, 1])
        for column in (*COSTS, *SCORES):
            if pd.notna(case[column.name]):
                simulated = column.kind == "score" and case["data_source"] == "simulated"
                label = describe(column.name).label + " (simulated data)" * simulated
                figures.add_row(Text(label), Text(show(column.name, case[column.name])))
        console.print(figures)
        for reason in dict.fromkeys(missing.values()):
            labels = dict.fromkeys(
                describe(name).label for name in missing if missing[name] == reason
            )
            console.print(Text(f"Missing: {', '.join(labels)}: {reason}", "dim"))
        if pd.notna(case["notes"]):
            console.print(Text(case["notes"], "yellow"))
        _print_layers(layers.labelled(run.layers[run.layers["case"] == case["case"]]), console)


def _print_layers(kernels: pd.DataFrame, console: Console) -> None:
    total_ms = kernels["latency_ms"].sum()
    shaped = kernels["place"] + ": " + kernels["op"] + "\n" + kernels["shapes"]
    single = kernels.assign(kernel=shaped.str.rstrip(": \n"))
    for title, name, rows in (
        ("modules", "place", layers.slowest(layers.summed(kernels, "place"), _MOST_MODULES)),
        ("operators", "op", layers.slowest_operators(kernels)),
        ("kernels", "kernel", layers.slowest(single, layers.SLOWEST_KERNELS)),
    ):
        headers = [f"Slowest {title}", "Time", "Share", "Kernels", "MACs", "GMAC/s"]
        table = text_table(headers, left=[0])
        for row in rows.to_dict("records"):
            time_ms, macs = row["latency_ms"], row["macs"]
            cells = (
                row[name],
                show("latency_p50_ms", time_ms),
                f"{time_ms / total_ms:.0%}" if total_ms else "",
                str(row["kernels"]),
                show("macs", macs),
                three_digits(macs / time_ms / 1e6) if macs > 0 and time_ms > 0 else "",
            )
            table.add_row(*map(Text, cells))
        if table.rows:
            console.print()
            console.print(table)
