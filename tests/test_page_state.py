"""Moving about the page: ranges, zooming, searches, the keyboard, and the browser's history."""

import page_driver
import pytest
from page_driver import (
    assert_functions_match, data, fragment, numbers, press, rows, visit_every_view,
)

from harness import synthetic

calls = page_driver.calls
mixed = page_driver.mixed


def test_dragging_a_range_filters_and_the_fragment_restores_it(show, mixed):
    page = show(mixed)
    page.call("click", "#tab-functions")
    box = page.on("#timeline canvas >> nth=0", "boundingBox")
    middle = box["y"] + box["height"] / 2
    page.call("mouse.move", box["x"] + 0.3 * box["width"], middle)
    page.call("mouse.down")
    page.call("mouse.move", box["x"] + 0.8 * box["width"], middle, {"steps": 3})
    page.call("mouse.up")
    state = fragment(page)
    report = mixed.report("--time", state["range"])
    assert 0 < report["samples"]["selected"] < mixed.report()["samples"]["selected"]
    assert_functions_match(page, report)
    counts = data(page, "#selection")
    for kind in ("kernel", "user", "idle"):
        assert int(counts[kind]) == report["samples"][kind]
    page.call("click", "#tab-flame")
    assert int(data(page, "#flame-root")["total"]) == report["samples"]["selected"]

    assert_functions_match(show(mixed, **state), report)
    # The lanes that a page opens with depend on how many threads the samples happen to show.
    narrower = show(mixed, **state, lanes="cpu")
    narrower.call("click", "#track-names [data-cpu='1']")
    assert_functions_match(narrower, mixed.report("--time", state["range"], "-C", 1))


def test_an_edge_of_the_range_can_be_dragged(show, qprof):
    synthetic.write_recording(qprof.data, 4_000, 100)
    page = show(qprof, range="0.2,0.4")
    box = page.on("#range-box", "boundingBox")
    edge, middle = box["x"] + box["width"], box["y"] + box["height"] / 2
    page.call("mouse.move", edge - 1, middle)
    page.call("mouse.down")
    page.call("mouse.move", edge + box["width"], middle, {"steps": 3})
    page.call("mouse.up")
    chosen = fragment(page)["range"]
    assert numbers(chosen.replace(",", " ")) == [0.2, pytest.approx(0.6, abs=0.005)]
    assert f"--time {chosen}" in page.call("innerText", "#selection")
    report = qprof.report("--time", chosen)
    assert int(data(page, "#selection")["total"]) == report["samples"]["selected"]


def zoom_path(page, step):
    """What the flame graph says of each frame that `step` zooms to, until it gets no further."""
    path = []
    while True:
        before = fragment(page)
        step(len(path) + 1)
        if fragment(page) == before:
            return path
        path.append(data(page, "#flame-root"))


def assert_path_matches(path, stacks):
    names = tuple(frame["name"] for frame in path)
    assert len(names) >= 3
    for depth, frame in enumerate(path, 1):
        under = sum(count for stack, count in stacks.items() if stack[:depth] == names[:depth])
        assert int(frame["total"]) == under, names[:depth]


def test_clicks_zoom_and_back_undoes_them(show, calls):
    page = show(calls)

    def click_first_box(depth):
        top = page.evaluate(f"flameGraph.rowTop({depth})")
        page.call("click", "#flame", {"position": {"x": 3, "y": top + 8}})

    path = zoom_path(page, click_first_box)
    assert_path_matches(path, calls.folded())
    assert data(show(calls, **fragment(page)), "#flame-root") == path[-1]
    page.call("evaluate", "history.back()")
    page.call("waitForSelector", f"#flame-root[data-name='{path[-2]['name']}']")
    assert data(page, "#flame-root") == path[-2]


def test_the_keyboard_alone_is_enough(show, calls):
    page = show(calls)
    press(page, "1", "i")
    path = zoom_path(page, lambda _: press(page, "ArrowDown", "Enter"))
    assert_path_matches(path, {stack[::-1]: count for stack, count in calls.folded().items()})
    press(page, "Backspace")
    assert data(page, "#flame-root") == path[-2]
    press(page, "Escape", "i", "3")
    assert fragment(page)["view"] == "functions" and "zoom" not in fragment(page)

    background = "getComputedStyle(document.body).backgroundColor"
    light = sum(numbers(page.evaluate(background).replace(",", " ")))
    press(page, "t")
    assert sum(numbers(page.evaluate(background).replace(",", " "))) < light / 3
    press(page, "?")
    assert page.on("#help", "isVisible")


@pytest.mark.parametrize("state", [
    {"view": "absent", "zoom": "zz.-1.", "fn": 10**9, "range": "x,", "sort": "?", "search": "(["},
    {"range": "900,901", "cpus": "7,99999999999", "theme": "dark", "node": "zz", "sample": 10**9},
])
def test_a_stale_fragment_breaks_no_view(show, mixed, state):
    assert len(list(visit_every_view(show(mixed, **state)))) == 6


def test_source_follows_a_later_search_and_keeps_the_focus(show, calls):
    page = show(calls, view="functions")
    first, second = (row["name"] for row in rows(page, "functions")[:2])
    page.call("focus", "[data-list=functions]")
    press(page, "i", "Enter")
    assert "inverted" not in fragment(page)
    assert page.evaluate("Boolean(document.activeElement.closest('#view-source'))")
    assert page.call("innerText", "#view-source .pane-title .list-name") == first
    page.call("fill", "#search", f"^{second}$")
    assert page.call("innerText", "#view-source .pane-title .list-name") == second


def test_new_rows_start_from_the_top(show, qprof):
    synthetic.write_recording(qprof.data, 4_000, 500)
    page = show(qprof, view="functions")
    table = "document.querySelector('[data-list=functions]')"
    for change in "{sort: 'total'}", "{range: '0.1,0.9'}", "NO_FILTER":
        assert page.evaluate(f"({table}.scrollTop = 600, {table}.scrollTop)") == 600
        page.evaluate(f"setState({change})")
        assert rows(page, "functions")[0]["index"] == "0"


def test_a_search_opens_a_closed_row(show, calls):
    page = show(calls, view="tree")
    page.evaluate("document.querySelector('[data-list=tree]').focus()")
    press(page, "ArrowLeft")
    assert rows(page, "tree")[1:2] == [] or rows(page, "tree")[1]["depth"] == 0
    page.call("fill", "#search", "^calls_branch$")
    assert "calls_branch" in [row["name"] for row in rows(page, "tree")]


def test_back_undoes_a_search_in_one_step_and_leaves_the_theme(show, calls):
    page = show(calls, view="functions")
    page.call("type", "#search", "calls")
    page.call("click", "#theme")
    page.call("evaluate", "history.back()")
    page.call("waitForSelector", "#matched", {"state": "hidden"})
    assert fragment(page) == {"view": "functions", "theme": "dark"}
