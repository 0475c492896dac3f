"""The HTML page of a large recording, in headless Chromium: opening it, and redrawing each view."""

import json
import tempfile
import time
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, usage_of
from harness import synthetic
from harness.browser import Browser, Page
from harness.qprof import Qprof

SAMPLES = 1_000_000
STACKS = 50_000
VIEWS = ("flame", "tree", "functions", "samples")
# Each is applied on top of those before, so that nothing it needs has been worked out yet.
CHANGES: dict[str, dict[str, object]] = {
    "Range": {"range": "5,240"},
    "Search": {"search": "1"},
    "Invert": {"inverted": True},
    "Inverted range": {"range": "10,245"},
}
# Milliseconds until the frame that shows the change has been painted.
REDRAW = """new Promise(done => {
    const start = performance.now();
    setState(%s);
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
})"""
ZOOM = "{zoom: nodePath(flameTree().children[0])}"


def redraw(page: Page, change: str) -> float:
    return float(page.evaluate(REDRAW % change))


def measure(browser: Browser, file: Path, view: str) -> dict[str, float]:
    with browser.open(file, f"view={view}") as page:
        page.settle()
        times = {"Open": float(page.evaluate("performance.now()"))}
        if view == "flame":
            times["Zoom"] = redraw(page, ZOOM)
            redraw(page, "{zoom: ''}")
        for title, change in CHANGES.items():
            if view in ("flame", "tree") or not title.startswith("Invert"):
                times[title] = redraw(page, json.dumps(change))
        if page.errors:
            raise RuntimeError(f"the page failed: {page.errors}")
    return times


def print_huge(qprof: Qprof, browser: Browser, effort: Effort) -> None:
    synthetic.write_recording(qprof.data, 10 * SAMPLES, STACKS)
    file = qprof.folder / "huge.html"
    usage = usage_of([qprof.program, "html", "-i", qprof.data, "-o", file])
    size = goals.at_most("huge page, MB", file.stat().st_size / 1e6, 30, ".1f")
    times = [measure(browser, file, "flame")["Open"] for _ in range(effort.rounds)]
    print(f"{10 * SAMPLES:,} samples: a page of {size} MB, written in {usage.seconds:.1f} s and "
          f"{usage.megabytes:.0f} MiB. It opens in "
          f"{goals.at_most('huge page, open, ms', times, 3000, ',.0f')} ms.")


def run(effort: Effort) -> None:
    effort = effort.halved()
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        qprof = Qprof(Path(folder))
        synthetic.write_recording(qprof.data, SAMPLES, STACKS)
        file = qprof.folder / "page.html"
        started = time.monotonic()
        qprof.run("html", "-o", file)
        print(f"{SAMPLES:,} samples with {STACKS:,} distinct stacks: a page of "
              f"{file.stat().st_size / 1e6:.1f} MB, written in {time.monotonic() - started:.1f} s.")
        results = alternate(VIEWS, lambda view: measure(browser, file, view), effort.rounds)
        print_huge(qprof, browser, effort)

    def cell(view: str, title: str) -> str:
        times = [each[title] for each in results[view] if title in each]
        goal = 2000 if title == "Open" else 100
        return goals.at_most(f"{view}, {title.lower()}, ms", times, goal, ",.0f") if times else ""

    print("Milliseconds until painted (targets: 2,000 to open, 100 to redraw).\n")
    titles = ("Open", "Zoom", *CHANGES)
    print_table(("View", *titles), ([v, *(cell(v, title) for title in titles)] for v in VIEWS))
