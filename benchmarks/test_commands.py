"""How long the commands take, from start to exit."""

import statistics
import sys

import pytest
import yaml

from bench.files import remove
from tests.measure import nets
from tests.report.sweep import write_sweep

ROUNDS = 5
NETS = nets.__file__
# For a command that somebody sits and waits for.
MOST_WAIT_S = 10
# "About ten times": fixed costs pull the ratio down, so only worse than linear work passes this.
MOST_FOR_TEN_TIMES = 12


@pytest.fixture
def median_s(benchmark, bench_s, figure):
    def measure(*arguments):
        benchmark.pedantic(bench_s, arguments, rounds=ROUNDS, warmup_rounds=1)
        figure(median_s=benchmark.stats["median"])
        return benchmark.stats["median"]

    return measure


@pytest.fixture
def grid(new_folder):
    """Writes a suite of this many cases, a multiple of 100, and gives its path."""

    def write(cases):
        sweep = {"depth": [1, 2, 3, 4, 5], "width": [8 * (n + 1) for n in range(cases // 100)]}
        suite = {
            "dataset": "eth-ucy",
            "models": [{"model": "edgevtp", "sweep": sweep}],
            "precisions": ["fp32", "int8"],
            "train": {"seeds": [0, 1]},
        }
        path = new_folder().with_suffix(".yaml")
        path.write_text(yaml.safe_dump(suite))
        return path

    return write


@pytest.fixture
def stored(new_folder):
    """Writes a finished run of this many cases, a multiple of 40, and gives its folder."""

    def write(cases):
        folder = new_folder()
        widths = min(5, cases // 40)
        write_sweep(folder, depths=cases // 40 // widths, widths=widths, folds=5)
        return folder

    return write


def test_help(median_s):
    assert median_s("--help") <= 0.3


def test_dry_run_of_1000_cases(median_s, grid):
    assert median_s("run", grid(1000), "--dry-run") <= 1.5


@pytest.mark.parametrize("cases", [40, 2000])
def test_table(median_s, stored, cases):
    assert median_s("table", stored(cases)) <= 1.5


@pytest.mark.parametrize("cases", [40, 2000])
def test_compare(median_s, stored, cases):
    assert median_s("compare", stored(cases), stored(cases)) <= MOST_WAIT_S


@pytest.mark.parametrize("command", ["doctor", "data list", "cache list", "schema"])
def test_other_commands(median_s, command):
    assert median_s(*command.split()) <= MOST_WAIT_S


@pytest.mark.parametrize("interface", ["command", "python"])
def test_measuring_one_model(benchmark, bench_s, command_s, new_folder, figure, interface):
    def run_s():
        if interface == "command":
            return bench_s("measure", f"{NETS}:Tcn", "--input=x=1x8x2", "--out", new_folder())
        suite = {"models": [{"model": f"{NETS}:Tcn", "inputs": {"x": [1, 8, 2]}}]}
        script = f"import bench; bench.run_suite({suite}, out='{new_folder()}')"
        return command_s(sys.executable, "-c", script)

    cold_s, warm_s = benchmark.pedantic(run_s), run_s()
    figure(cold_s=cold_s, warm_s=warm_s)
    assert cold_s <= MOST_WAIT_S


def test_quick(benchmark, bench_s, new_folder, figure):
    cold_s = benchmark.pedantic(bench_s, ("run", "quick", "--out", new_folder()))
    warm_s = bench_s("run", "quick", "--out", new_folder())
    figure(cold_s=cold_s, warm_s=warm_s)
    assert cold_s <= 180 and warm_s <= 40


@pytest.mark.parametrize(
    ("command", "cases", "rounds"), [("dry-run", 1000, 3), ("report", 200, 3), ("run", 10, 1)]
)
def test_ten_times_the_cases(
    benchmark,
    bench_s,
    grid,
    stored,
    tcn_suite,
    new_folder,
    tmp_path,
    figure,
    command,
    cases,
    rounds,
):
    def arguments(count):
        if command == "dry-run":
            return "run", grid(count), "--dry-run"
        if command == "report":
            return "report", stored(count)
        sweep = {"depth": [1, 2], "width": [8 + n for n in range(count // 2)]}
        return "run", tcn_suite(sweep), "--out", new_folder()

    sizes, times_s = [arguments(cases), arguments(10 * cases)], []

    def both():
        for size in sizes:
            remove(tmp_path / "cache")
            times_s.append(bench_s(*size))

    benchmark.pedantic(both, rounds=rounds)
    small_s, large_s = statistics.median(times_s[::2]), statistics.median(times_s[1::2])
    figure(small_s=small_s, large_s=large_s, ratio=large_s / small_s)
    assert large_s / small_s <= MOST_FOR_TEN_TIMES
