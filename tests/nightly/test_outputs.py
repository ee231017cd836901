import csv
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from bench.nightly.summary import MOST_LINES
from tests.nightly.stage import failed, model, write
from tests.report.browser import chromium, find_chromium, opened

MARKUP = "</script><img src=x onerror=alert(1)> [bold]a|b[/x] *c* &lt;"
FORMULA = "=1+1"
DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def compared(tmp_path, command, device):
    write(tmp_path / "old", [model(name) for name in (MARKUP, FORMULA, "broken", "gone")])
    new = [model(MARKUP, extra_ms=0.2), model(FORMULA), failed("broken", error="\x1b[31m<b>\nno")]
    write(tmp_path / "new", new)
    return command("compare", tmp_path / "old", tmp_path / "new", "--confirm", "--out", tmp_path)


def test_the_terminal(compared):
    status, printed = compared
    assert status == 1
    assert f"regressed: {MARKUP}" in printed
    assert "Module encoder.1 moved most" in printed
    assert "Alarm: 1 failed, 1 regressed, 1 vanished" in printed


def test_markdown_keeps_names_as_text(compared, tmp_path):
    tokens = MarkdownIt("commonmark").enable("table").parse((tmp_path / "summary.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert MARKUP in [child.content for child in inline]


def test_junit(compared, tmp_path):
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    found = {
        test.get("name").partition("[roads")[0]: [child.tag for child in test]
        for test in suite.iter("testcase")
    }
    assert found == {MARKUP: ["failure"], FORMULA: [], "broken": ["error"], "gone": ["skipped"]}
    assert [suite.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("4111")


def test_pytest_benchmark_loads_the_timings(compared, tmp_path):
    arguments = ["compare", "benchmark.json", "--csv", "table"]
    subprocess.run([sys.executable, "-m", "pytest_benchmark", *arguments], cwd=tmp_path, check=True)
    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))
    assert sorted(float(row["median"]) for row in rows) == pytest.approx([1e-3, 1.2e-3], rel=0.05)
    assert any(FORMULA in row["name"] for row in rows)
    assert not any(row["name"].startswith("=") for row in rows)


def test_a_long_summary_fits_in_a_comment(tmp_path, command):
    names = [f"net{index}" for index in range(MOST_LINES + 7)]
    write(tmp_path / "run", [failed(name, error=name * 2000) for name in names])
    command("compare", tmp_path / "run", tmp_path / "run", "--out", tmp_path)
    text = (tmp_path / "summary.md").read_text()
    assert len(text) < 65536
    assert "7 more are in junit.xml" in text


@pytest.mark.parametrize(
    ("new", "options", "status", "told"),
    [
        (model(), [], 0, "No regression"),
        (model(extra_ms=0.2), [], 0, "Needs a look: 1 unconfirmed"),
        (model(weights=1), [], 0, "--confirm"),
        (model(extra_ms=0.2), ["--confirm"], 1, "Alarm: 1 regressed"),
        (model(extra_ms=0.2), ["--confirm", "--threshold", 30], 0, "No regression"),
        (model(extra_ms=0.2), ["--confirm", "--accept", "net"], 0, "1 accepted"),
        (failed(), ["--accept", "net"], 1, "It ran, and now fails"),
        (model(), ["--threshold", "nan"], 2, "a percentage above 0"),
        (model("other"), [], 2, "no case in common"),
    ],
)
def test_exit_status(tmp_path, command, device, new, options, status, told):
    write(tmp_path / "old", [model()])
    write(tmp_path / "new", [new])
    found, printed = command("compare", tmp_path / "old", tmp_path / "new", *options)
    assert (found, told in printed) == (status, True)


def test_the_history_page(need, tonight, history):
    need(find_chromium(), "needs Chromium")
    for extra_ms in (0, 0.01, 0.2):
        tonight([model(FORMULA), model(MARKUP, extra_ms=extra_ms)], name=MARKUP)
    path = history.folder / "history.html"
    with chromium() as browser, opened(browser, path, "#trend .main-svg") as page:
        assert page.inner_text("h1") == f"{MARKUP} nightly"
        assert page.locator("#night td").all_inner_texts()[:2] == ["regressed", MARKUP]
        assert page.inner_text("#chosen") == MARKUP
        assert page.evaluate("document.getElementById('trend').data[0].y") == [1, 1.01, 1.2]
        assert page.locator("#points tr.chosen td").all_inner_texts()[4:] == ["+20.0%", "regressed"]
        page.locator("#strip button").nth(1).click()
        assert page.inner_text("#night h2").startswith("No regression")
        page.locator("#trend").scroll_into_view_if_needed()
        dot = page.locator("#trend .scatterlayer .point").last.bounding_box()
        page.mouse.click(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
        page.wait_for_selector("#night h2.alarm")
        page.get_by_label("Figure").select_option(label="MACs")
        page.get_by_label("Filter").fill("=1")
        page.locator("#points .link").click()
        assert page.inner_text("#chosen") == FORMULA
        assert page.locator("img").count() == 0


def test_scores_on_simulated_data_or_on_test_are_marked(need, tonight, history):
    for ade in (1.0, 1.2):
        tonight([model(ade=ade, weights=ade, data_source="simulated")], selected_on="test")
    summary = (history.folder / "summary.md").read_text()
    assert "ADE (test) 1.00 m → 1.20 m" in summary
    assert "Scores are from simulated data in: roads." in summary
    need(find_chromium(), "needs Chromium")
    path = history.folder / "history.html"
    with chromium() as browser, opened(browser, path, "#trend .main-svg") as page:
        assert page.locator("#chosen .badge").count() == 0
        page.get_by_label("Figure").select_option(label="ADE (test)")
        assert page.inner_text("#chosen .badge") == "simulated data"


def test_the_systemd_units_are_valid():
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd")
    units = sorted(DEPLOY.glob("edgebench-nightly.*"))
    checked = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), checked.returncode) == (2, 0)
    assert "edgebench" not in checked.stderr
