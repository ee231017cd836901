"""The page in a real browser. `opened` also fails on any console error or request."""

import base64
import gzip
import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from rich.console import Console

from bench.report import details
from bench.report.decision import decide
from bench.report.noise import Noise
from bench.report.page import write_page
from bench.report.study import Study
from bench.report.table import print_summary
from tests.report import oracle
from tests.report.browser import chromium, find_chromium, opened, settle
from tests.report.runs import case, write
from tests.report.sweep import write_sweep

LATENCY_LIMIT = '[data-limit="latency_p50_ms max"]'


@pytest.fixture(scope="module")
def browser(need):
    need(find_chromium(), "needs Chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def page_of(browser, tmp_path):
    def open_page(*runs):
        write_page(runs, tmp_path / "page.html")
        return opened(browser, tmp_path / "page.html")

    return open_page


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def winner(page):
    return next(iter(texts(page, ".answer h2 .link")), None)


def front(page):
    return set(texts(page, "#ladder [data-front] .link"))


def limit_latency(page, limit_ms):
    unit = page.locator(f"label:has({LATENCY_LIMIT})").inner_text().split()[-1]
    page.fill(LATENCY_LIMIT, str(limit_ms * {"µs": 1000, "ms": 1}[unit]))


def test_front_and_choice_equal_an_independent_calculation(page_of, tmp_path):
    """Figures lie in tight clusters far apart, so that which of them tie is known beforehand."""
    rng = np.random.default_rng(1)
    cost_cluster = rng.integers(0, 6, 30)
    clusters = np.column_stack([6 - cost_cluster // 2 * 2 + rng.integers(0, 3, 30), cost_cluster])
    jitter = 1 + rng.uniform(0, 1e-4, (30, 2))
    values = np.column_stack([0.2 + 0.1 * clusters[:, 0], 1.5 ** clusters[:, 1]]) * jitter
    figures = {f"v{i}": tuple(pair) for i, pair in enumerate(values.tolist())}
    rows = [case(name, ms, val_ade=error, ade=2 - error) for name, (error, ms) in figures.items()]

    def beats(axis, a, b):
        return clusters[int(a[1:]), axis] < clusters[int(b[1:]), axis]

    with page_of(write(tmp_path, rows)) as page:
        assert front(page) == oracle.front(figures, beats)
        chosen = set()
        for limit_ms in (100, 5.5, 2.5, 1.2, 0.5):
            limit_latency(page, limit_ms)
            within = {name: pair for name, pair in figures.items() if pair[1] <= limit_ms}
            assert winner(page) == oracle.choice(within, beats)
            assert texts(page, "#ladder .chosen .link") == texts(page, ".answer h2 .link")
            chosen.add(winner(page))
        assert len(chosen) >= 4
        assert texts(page, ".answer .sentence") == ["No variant has latency p50 ≤ 500 µs."]
        page.click("#reset-budget")
        assert winner(page) == oracle.choice(figures, beats)


def test_the_page_decides_as_python_does_among_tangled_ties(page_of, tmp_path):
    rng = np.random.default_rng(2)
    rows = [
        case(f"v{i}", 1 + 0.006 * i, ade=0.6 - 0.003 * i + rng.normal(0, 0.01), macs=i)
        for i in rng.permutation(20).tolist()
    ]
    rows += [case("broken", status="failed", error="x"), case("untimed", ade=0.6, macs=1)]
    rows += [case("unscored", 1, macs=1), case("uncounted", 1, ade=0.1)]
    run = write(tmp_path, rows, budget={"macs": {"min": 1}})
    stages = set()

    with page_of(run) as page:
        for limit_ms in (None, 1.1, 1.07, 1.04):
            budget = {"macs": {"min": 1}}
            if limit_ms:
                page.select_option("[aria-label=Cost]", "Latency p50")
                limit_latency(page, limit_ms)
                budget["latency_p50_ms"] = {"max": limit_ms}
            study = Study([replace(run, record=run.record | {"budgets": {"cpu": budget}})])
            (expected,) = decide(study, Noise(study))
            name = study.points["label"]
            lost = page.eval_on_selector_all(
                "[data-stage]",
                "rows => rows.map(r => [r.querySelector('.link').innerText, r.dataset.stage])",
            )
            assert winner(page) == name[expected.winner]
            assert texts(page, ".runner-up .link") == [name[expected.runner_up]]
            assert dict(lost) == {name[i]: loss.stage for i, loss in expected.losses.items()}
            stages |= set(dict(lost).values())
        assert front(page) == set(name[expected.front])
    assert stages == {"broken", "unmeasured", "budget", "first", "second", "tie"}


def test_every_view_of_a_sweep(page_of, tmp_path):
    with page_of(write_sweep(tmp_path, depths=3, seeds=2)) as page:
        assert texts(page, ".overview b") == [f"tcn depth=3 width={w} · fp32" for w in (64, 32)]
        card = texts(page, ".answer")[0]
        assert "simulated data" in card
        assert "Against the baseline, tcn depth=2 width=32 · fp32: latency p50 +65.5 µs" in card
        assert re.search(r"bench export \S+ tcn-\d+", card)
        plot = page.text_content("#pareto")
        assert "constant-velocity (one prediction)" in plot
        assert "outside the budget" in plot
        assert "depth 1 → 24 settings+5.24 to +26.2 µs" in texts(page, "#effects")[0].replace(
            "▸ ", ""
        )
        assert "tcn depth=1 width=32 · fp3226.6 µs53.1 µs" in texts(page, "#across")[0]

        page.get_by_label("fp32").uncheck()
        assert texts(page, "#ladder .chosen .link") == ["tcn depth=3 width=64 · int8"]
        page.get_by_label("fp32").check()
        page.select_option("[aria-label=Cost]", "DDR traffic (modelled)")
        page.select_option("[aria-label=Score]", "ADE")
        assert "constant-velocity · fp32" not in front(page), "it has no traffic figure"
        assert "1 not plotted" in page.text_content("#pareto-key")
        page.locator("[type=range]").fill("200")
        assert winner(page) == "tcn depth=3 width=32 · fp32"

        settle(page)
        page.locator("#pareto").scroll_into_view_if_needed()
        ring = page.locator("#pareto .layer-above .shapelayer path").last.bounding_box()
        page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
        page.wait_for_selector("#detail h2")
        assert texts(page, "#detail h2")[0].startswith("tcn depth=3 width=32")
        page.select_option("[aria-label='Compare with']", "tcn depth=1 width=64 · int8")
        page.wait_for_selector("#detail.two")
        settle(page)
        drawer = texts(page, "#detail")[0]
        for shown in ("this machine has no power sensor", "turning yes400", "What INT8 loses"):
            assert shown in drawer
        for shown in ("(model) decode()", "stem: Gemm1x8 -> 1x8"):
            assert shown in drawer
        assert re.search(r"Gemm[\d.]+ µs6\d%5", drawer), "five of its eight kernels"
        assert page.locator("#detail .js-plotly-plot").count() == 12
        assert page.locator("#detail .weight").count() == 8
        page.keyboard.press("Escape")
        assert page.is_hidden("#detail")

        page.click("#results th >> text=Latency p50")
        page.click("#results th >> text=Latency p50")
        assert texts(page, "#results td .link")[0] == "tcn depth=3 width=64"


def test_a_doubtful_winner_comes_with_its_caveats(page_of, tmp_path):
    rows = [
        case("constant-velocity", 0.1, ade=0.5, min_ade=0.5, role="reference"),
        case("net", 1, ade=0.6, min_ade=0.2, k=20),
    ]
    budget = {"latency_p50_ms": {"max": 1.05}}
    with page_of(write(tmp_path, rows, objective="min_ade", budget=budget)) as page:
        assert texts(page, ".answer .caveat") == [
            "On test, its ADE is worse than constant-velocity's: 0.600 m against 0.500 m.",
            "The interval of its latency p50 reaches outside the budget.",
        ]


@pytest.mark.parametrize(("errors", "told"), [((0.6, 0.8, 1.0), True), ((0.8, 1.0, 1.1), False)])
def test_a_tie_that_hides_a_large_gain_is_pointed_out(page_of, tmp_path, errors, told):
    rows = [case("light", 1, ade=1.0)]
    rows += [case("heavy", 2, ade=error, seed=seed) for seed, error in enumerate(errors)]
    run = write(tmp_path, rows)
    console = Console(file=io.StringIO(), width=200)
    print_summary(run, console)
    warning = "heavy may be more accurate (0.800 m against 1.00 m), or lucky."

    assert (warning in console.file.getvalue()) == told == ("Unsettled" in console.file.getvalue())
    with page_of(run) as page:
        assert winner(page) == "light"
        assert [text[: len(warning)] for text in texts(page, ".answer .caveat")] == [warning] * told


def test_the_ring_follows_the_choice_on_a_logarithmic_axis(page_of, tmp_path):
    with page_of(write(tmp_path, [case("a", 1, ade=0.9), case("b", 50, ade=0.5)])) as page:
        for limit_ms, chosen in ((99, -1), (10, -2)):
            limit_latency(page, limit_ms)
            settle(page)
            ring = page.locator("#pareto .layer-above .shapelayer path").last.bounding_box()
            dot = page.locator("#pareto .scatterlayer .point").all()[chosen].bounding_box()
            for start, size in (("x", "width"), ("y", "height")):
                assert ring[size] > dot[size]
                centre = dot[start] + dot[size] / 2
                assert ring[start] + ring[size] / 2 == pytest.approx(centre, abs=1)


@pytest.mark.parametrize(
    ("ade", "told", "dots"),
    [
        (2.66, "↑ constant-velocity: 2.66 m at 5.00 µs", 2),
        (1.3, "constant-velocity: 1.30 m", 3),
        (0.1, "constant-velocity: 0.100 m", 3),
    ],
)
def test_a_reference_far_behind_leaves_the_plot_to_the_models(page_of, tmp_path, ade, told, dots):
    rows = [case("a", 0.1, ade=1.2), case("b", 0.2, ade=1.0)]
    rows.append(case("constant-velocity", 0.005, ade=ade, role="reference"))
    with page_of(write(tmp_path, rows)) as page:
        settle(page)
        assert told in texts(page, "#pareto text")
        assert "constant-velocity" in front(page)
        drawn = page.evaluate("pareto.data.flatMap((trace) => trace.customdata ?? []).length")
        low, high = page.evaluate("pareto.layout.yaxis.range")
        assert drawn == dots
        assert (low < ade < high) == (dots == 3)
        limit_latency(page, 0.01)
        settle(page)
        assert winner(page) == "constant-velocity"
        assert (f"{told} (the choice)" in texts(page, "#pareto text")) == (dots == 2)


def test_names_stay_text(page_of, tmp_path):
    names = ["</script><img src=x onerror=alert(1)>", '<a href="x">a</a>&lt;%{x}', "=1+1"]
    markup = names[0]
    rows = [
        case(name, ms, model=name, ade=1 / ms, notes=name, profile=markup, dataset=markup)
        for ms, name in enumerate(reversed(names), 1)
    ]
    rows.append(case("b", status="failed", error=markup, profile=markup, dataset=markup))
    run = write(tmp_path, rows, name=markup, command=markup, suite={"name": markup})

    with page_of(run) as page:
        assert page.title() == f"{markup} · EdgeBench"
        assert front(page) == set(names)
        assert set(texts(page, "#pareto .legendtext")) == set(names)
        assert texts(page, "#pareto .annotation-text") == [markup]
        page.click(".answer h2 .link")
        page.wait_for_selector("#detail h2")
        settle(page)
        assert page.locator("img, svg a").count() == 0
        page.keyboard.press("Escape")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download CSV", exact=True).click()
        assert pd.read_csv(download.value.path())["variant"].tolist() == [
            "'=1+1",
            *names[1::-1],
            "b",
        ]


def test_lanes_cost_only_and_failed_runs_on_one_page(page_of, tmp_path):
    jpeg = io.BytesIO()
    Image.new("RGB", (16, 8)).save(jpeg, "JPEG")
    image = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
    lane = [[[1, 8], [7, 2]]]
    example = {"kind": "worst", "error": 0.5, "image": image, "width": 16, "height": 8}
    lanes = write(
        tmp_path / "lanes",
        [case("vit", 9, task="lanes", dataset="day", batch="1", lane_f1=0.9, case="vit")],
        objective="lane_f1",
        selected_on="test",
        details={
            "vit": {
                "scores": {"test": {"examples": [example | {"truth": lane, "predicted": lane}]}}
            }
        },
    )
    unscored = {"task": "cost", "dataset": None, "data_source": None, "fold": None, "batch": "1"}
    costs = write(tmp_path / "costs", [case("slow", 2, **unscored), case("quick", 1, **unscored)])
    failed = write(tmp_path / "failed", [case("a", status="failed", error="no such board")])

    with page_of(lanes, costs, failed) as page:
        assert texts(page, ".answer h2") == [
            "Ship vit",
            "On cost alone: quick",
            "Nothing qualifies",
        ]
        assert "selected on test" in texts(page, ".answer")[0]
        assert "failed: no such board" in page.text_content("#problems")
        page.select_option("[aria-label=Profile]", index=1)
        settle(page)
        assert texts(page, "#pareto .ytick") == ["quick", "slow"]
        page.select_option("[aria-label=Profile]", index=2)
        settle(page)
        assert "1 not plotted: no such board" in page.text_content("#pareto-key")
        page.click(".answer h2 .link")
        page.wait_for_selector("#detail image")
        assert page.locator("#detail .drawings polyline").count() == 2


def test_two_runs_of_one_variant_are_told_apart(page_of, tmp_path):
    def rows(ms):
        return [case(f"a depth={d}", ms * d**2, ade=0.5, axis_depth=d) for d in (1, 2)]

    runs = [write(tmp_path / name, rows(ms)) for name, ms in (("x", 1), ("y", 2))]
    with page_of(*runs) as page:
        assert texts(page, ".answer .eyebrow .badge") == ["not all timed together"]
        assert "+1.00 ms (100%, timed apart)" in texts(page, ".losers")[0]
        assert texts(page, "#results td:nth-child(2)") == ["x", "x", "y", "y"]
        page.click("#effects .link")
        assert texts(page, "#effects .inner .link") == ["x", "y"]


def test_a_module_with_an_uncounted_kernel_has_no_macs(page_of, tmp_path):
    kernels = pd.DataFrame(
        {"module": ["front.a", "front.a", "front.b"], "op": ["DFT", "Relu", "Gemm"]}
        | {"macs": [None, 0, 64], "case": "a", "latency_ms": 0.25, "bytes": 8}
    )
    run = write(tmp_path, [case("a", 1, ade=0.5, case="a")], tables={"layers": [kernels]})
    with page_of(run) as page:
        page.click(".answer h2 .link")
        page.click("#detail td.layer .link")
        assert texts(page, "#detail tr:has(.layer) td:nth-child(6)")[:3] == ["–", "–", "64"]


def test_the_page_names_no_home_folder(tmp_path, monkeypatch):
    home = tmp_path / "home" / "someone"
    monkeypatch.setattr(Path, "home", lambda: home)
    rows = [case("a", 1, ade=0.5), case("b", status="failed", error=f"{home}/net.py: no")]
    run = write(home / "my runs", rows, command=f"bench run {home}/s.yaml", suite={"at": str(home)})
    write_page([run], tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    packed = re.findall(r'id="block-[^"]+">([^<]+)', page)
    text = page + "".join(gzip.decompress(base64.b64decode(block)).decode() for block in packed)
    assert str(home) not in text
    assert "bench run ~/s.yaml" in text
    assert "~/'my runs'" in text


def test_drawings_go_to_the_leading_points_first(tmp_path, monkeypatch):
    monkeypatch.setattr(details, "MOST_EXAMPLE_BYTES", 12_000)
    study = Study([write_sweep(tmp_path, folds=1, seeds=1, profiles=["cpu"])])
    found = details.point_details(study, leading=[9])
    assert [point for point, one in enumerate(found) if "examples" in one] == [9]
    assert found[1]["examples_left_out"]
