"""Build time, size and click time of a page of 2,000 cases. Needs Chromium on PATH.

python -m benchmarks.large_report
"""

import statistics
import tempfile
import time
from pathlib import Path

from bench.report.page import write_page
from bench.results.run import Run
from tests.report.browser import chromium, opened, settle
from tests.report.sweep import write_sweep

LIMITS = {"build_s": 10, "size_mb": 15, "click_ms": 200}
REPEATS = 5
SHAPES = {
    "5 folds x 2 seeds x 2 profiles": {"depths": 10, "widths": 5, "folds": 5, "seeds": 2},
    "all on one front": {"depths": 50, "widths": 20, "folds": 1, "seeds": 1, "profiles": ["cpu"]},
}
# Each action runs in the page. It is timed until its text is painted, and until every chart is.
ACTIONS = {
    "open a point": """
        const links = document.querySelectorAll("#ladder .link");
        links[repeat % links.length].click();
        const drawer = document.getElementById("detail");
        await new Promise((r) => new MutationObserver(r).observe(drawer, { childList: true }));
    """,
    "move the budget": """
        const slider = document.querySelector("[type=range]");
        slider.value = slider.max * (1 - repeat / 10);
        slider.dispatchEvent(new Event("input"));
    """,
    "filter": 'document.querySelector("#controls [type=checkbox]").click();',
    "sort the table": 'document.querySelectorAll("#results th button")[repeat].click();',
}
TIMED = """async (repeat) => {
    const start = performance.now();
    %s
    await new Promise(requestAnimationFrame);
    await scheduler.postTask(() => {}, { priority: "user-blocking" });
    const text = performance.now() - start;
    do await new Promise((r) => requestAnimationFrame(() => setTimeout(r)));
    while (document.querySelector(".chart:not(.js-plotly-plot)"));
    return [text, performance.now() - start];
}"""


def measure(browser, folder, shape):
    cases = len(write_sweep(folder, budget={}, **shape).results)
    path = folder / "report.html"
    start = time.perf_counter()
    write_page([Run.open(folder)], path)
    figures = {"build_s": time.perf_counter() - start, "size_mb": path.stat().st_size / 1e6}
    print(f"  {cases} cases: built in {figures['build_s']:.1f} s, {figures['size_mb']:.1f} MB")
    medians = []
    with opened(browser, path) as page:
        for name, action in ACTIONS.items():
            times = []
            for repeat in range(REPEATS):
                page.keyboard.press("Escape")
                settle(page)
                times.append(page.evaluate(TIMED % action, repeat))
            text_ms, charts_ms = zip(*times, strict=True)
            medians.append(statistics.median(charts_ms))
            print(
                f"  {name}: text in a median of {statistics.median(text_ms):.0f} ms; "
                f"with every chart drawn, {medians[-1]:.0f} ms, and {max(charts_ms):.0f} at most"
            )
    return figures | {"click_ms": max(medians)}


def main():
    missed = []
    with chromium() as browser:
        for name, shape in SHAPES.items():
            print(name)
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(browser, Path(folder), shape)
            missed += [f"{name}: {key}" for key, limit in LIMITS.items() if figures[key] >= limit]
    if missed:
        raise SystemExit(f"Over the limit: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
