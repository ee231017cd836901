import io
import subprocess
import sys

import pandas as pd
import pytest
import typer
from rich.console import Console
from typer.testing import CliRunner

from bench.cli.report import report
from bench.cli.table import table
from bench.errors import UserError
from bench.report.figures import show, show_change
from bench.report.table import print_summary
from tests.report.runs import case, write

MARKUP = "[/b] <b>*x*</b> | y"
FORMULA = "=1+1"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rows = [
        case("constant-velocity", 0.0081234, ade=0.5342, role="reference"),
        case("shipped", 0.09, ade=0.5, role="baseline"),
        *(case("tcn depth=2", 0.0312, ade=ade, seed=s) for s, ade in enumerate((0.41, 0.412))),
        case("tcn depth=8", 1.234, ade=0.3, notes="Still improving."),
        case("big", status="failed", error="out of memory", case="big-1"),
    ]
    rows = [row | {"data_source": "simulated"} for row in rows]
    return write(tmp_path_factory.mktemp("run"), rows, budget={"latency_p50_ms": {"max": 1}})


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    rows = [case(MARKUP, 1, ade=0.5, notes=MARKUP), case(FORMULA, status="failed", error=MARKUP)]
    return write(tmp_path_factory.mktemp("odd"), rows)


def bench(*arguments):
    app = typer.Typer()
    app.command()(table)
    app.command()(report)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def summary(run, width=80):
    text = io.StringIO()
    print_summary(run, Console(file=text, width=width))
    return "\n".join(line.rstrip() for line in text.getvalue().strip().splitlines())


def test_the_closing_table(run):
    assert (
        summary(run)
        == """\
cpu · roads · whole scenes (simulated data)
                       Latency         ADE      ADE
   Variant                 p50  validation     test  Verdict
──────────────────────────────────────────────────────────────────
●  constant-velocity   8.12 µs     0.534 m  0.534 m  less accurate
★  tcn depth=2         31.2 µs     0.411 m  0.411 m  recommended
   shipped (baseline)  90.0 µs     0.500 m  0.500 m  less accurate
●  tcn depth=8         1.23 ms     0.300 m  0.300 m  over budget
   big                       –           –        –  failed
Front (●): constant-velocity; tcn depth=2; tcn depth=8
Budget: Latency p50 ≤ 1.00 ms
Recommended: tcn depth=2
  Latency p50: 31.2 µs
  ADE: 0.411 m on validation, 0.411 m ±0.001 on test, ± SD of 2 seeds
  From the baseline: Latency p50 −58.8 µs, ADE −8.90 cm on test
Runner-up: shipped

Notes
Still improving.
  tcn depth=8

Did not run
failed: out of memory
  big-1"""
    )


def test_the_closing_table_owns_up_to_selecting_on_test(tmp_path):
    text = summary(write(tmp_path, [case("a", 1, ade=0.5)], selected_on="test"))
    assert "(selected on test)" in text
    assert "validation" not in text


def test_a_run_in_which_everything_failed(tmp_path):
    text = summary(write(tmp_path, [case("a", status="failed", error="no such board")]))
    assert "Recommended: none" in text
    assert "failed: no such board" in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (show("latency_p50_ms", 0.99996), "1.00 ms"),
        (show("latency_p50_ms", 0.075), "75.0 µs"),
        (show("macs", 1_234_567), "1.23 M"),
        (show("parameter_count", 0), "0"),
        (show("peak_memory_mib", None), "–"),
        (show_change("ade", -0.012), "−1.20 cm"),
    ],
)
def test_three_significant_digits(text, expected):
    assert text == expected


def test_csv_is_exact_by_point_or_by_case(run, tmp_path):
    bench("table", run.folder, "--out", tmp_path / "points.csv")
    points = pd.read_csv(tmp_path / "points.csv").set_index("variant")
    assert points.loc["constant-velocity", "latency_p50_ms"] == 0.0081234
    assert points.index[points["recommended"]].tolist() == ["tcn depth=2"]

    columns = ["--columns", "seed, ade", "--columns", "variant"]
    lines = bench("table", run.folder, "--rows", "cases", "--format", "csv", *columns).splitlines()
    assert [lines[0], *lines[3:5]] == [
        "seed,ade,variant",
        "0,0.41,tcn depth=2",
        "1,0.412,tcn depth=2",
    ]


def test_a_wide_table_loses_no_digits_in_a_narrow_terminal(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    row = bench("table", run.folder, "--rows", "cases").splitlines()[-2]
    assert row.split()[-7:] == ["1.23", "ms", "0.300", "m", "0.300", "m", "ok"]


def test_markdown_marks_simulated_data(run):
    lines = bench("table", run.folder, "--format", "markdown").splitlines()
    assert lines[0].startswith("| Variant | Data source | Latency p50 | ADE (validation) | ADE |")
    assert lines[4] == "| tcn depth=2 | simulated | 31.2 µs | 0.411 m | 0.411 m | 0.00141 m | ok |"


def test_effects_say_which_changes_are_ties(tmp_path):
    rows = [case(f"tcn depth={d}", d, ade=0.5 - d / 1000, axis_depth=d) for d in (1, 2)]
    text = bench("table", write(tmp_path, rows).folder, "--rows", "effects", "--format", "markdown")
    assert "| tcn | depth | 1 | 2 |  | +1.00 ms | ADE | −1.00 mm (tie) | −1.00 mm (tie) |" in text


def test_names_stay_text(odd_names):
    folder = odd_names.folder
    assert summary(odd_names, width=120).count(MARKUP) == 6
    assert MARKUP in bench("table", folder, "--columns", "variant")
    assert bench("table", folder, "--columns", "variant", "--format", "csv").splitlines()[1:] == [
        MARKUP,
        f"'{FORMULA}",
    ]
    markdown = bench("table", folder, "--columns", "variant", "--format", "markdown")
    assert markdown.splitlines()[2] == r"| \[/b\] \<b\>\*x\*\</b\> \| y |"


def test_bad_input_is_named(run, tmp_path):
    with pytest.raises(UserError, match="Did you mean 'latency_p50_ms'"):
        bench("table", run.folder, "--columns", "latency_p50")
    with pytest.raises(UserError, match="not a run folder"):
        bench("report", tmp_path)
    with pytest.raises(UserError, match="cannot write"):
        bench("table", run.folder, "--out", run.folder / "run.json" / "table.csv")


def test_report_goes_beside_one_run_or_under_reports(run, odd_names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench("report", run.folder)
    assert (run.folder / "report.html").is_file()
    printed = bench("report", run.folder, odd_names.folder).strip()
    assert list((tmp_path / "reports").iterdir()) == [tmp_path / printed]


def test_tables_and_pages_import_nothing_heavy():
    code = "import sys, bench.report.page; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "plotly", "scipy.stats", "onnx"} & set(loaded)


def test_simulated_data_and_unpaired_latencies_are_marked(tmp_path):
    rows = [
        case(f"tcn depth={d}", d, ade=0.5, axis_depth=d, timing_group=g, data_source="simulated")
        for d, g in ((1, "x"), (2, "x"), (3, "y"))
    ]
    run = write(tmp_path, rows)
    paired, apart = bench("table", run.folder, "--rows", "effects").splitlines()[-2:]
    assert paired.split()[0] == "simulated"
    assert "timed apart" not in paired
    assert "+1.00 ms (timed apart)" in apart
    assert "(not all timed together)" in summary(run)
