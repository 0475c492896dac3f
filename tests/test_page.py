"""`qprof html` in Chromium: what it shows is what `report` and `diff` say of the same recording."""

import contextlib
import dataclasses
import json
import re
import subprocess
from urllib.parse import parse_qsl, urlencode

import pytest

from harness import bare, qemu, sampling, small, synthetic
from harness.firefox import firefox
from harness.qemu import Machine
from harness.qprof import Qprof

ROWS = """[...document.querySelectorAll('[data-list=%s] .list-row')].map(row => ({
    ...row.dataset, depth: row.ariaLevel - 1,
    cells: Object.fromEntries([...row.children].map(c => [c.dataset.column, c.textContent]))
}))"""


def record(folder, guest):
    qprof = Qprof(folder)
    flags = sampling.qemu_flags(qprof, "plugin")
    with Machine(guest, "10.0", smp=2, extra=flags) as machine:
        sampling.record_samples(qprof, machine, "plugin", 3000)
    return qprof


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record(tmp_path_factory.mktemp("calls"), bare.guest("calls"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return record(tmp_path_factory.mktemp("mixed"), bare.guest("mixed"))


@pytest.fixture
def show(browser, tmp_path):
    """Writes a page and opens it. However it is then used, it may neither fetch nor fail."""
    file = tmp_path / "page.html"
    pages = []
    with contextlib.ExitStack() as stack:
        def open_page(qprof, *command, **state):
            qprof.run(*(command or ["html"]), "-o", file)
            pages.append(stack.enter_context(browser.open(file, urlencode(state))))
            pages[-1].call("waitForSelector", "body[data-ready]")
            return pages[-1]

        yield open_page
        for page in pages:
            assert page.errors == []
            assert {url.partition("#")[0] for url in page.requests} == {file.as_uri()}


def rows(page, name):
    page.settle()
    return page.evaluate(ROWS % name)


def fragment(page):
    page.settle()
    return dict(parse_qsl(page.evaluate("location.hash")[1:]))


def data(page, selector):
    return page.evaluate(f"({{...document.querySelector('{selector}').dataset}})")


def press(page, *keys):
    for key in keys:
        page.call("keyboard.press", key)
    page.settle()


def weights(entries, keys=("self", "total")):
    return sorted((entry["name"], *(int(entry[key]) for key in keys)) for entry in entries)


def numbers(text):
    return [float(word.replace(",", "")) for word in re.findall(r"\b\d[\d,]*(?:\.\d+)?", text)]


def share(part, whole):
    """Either way of rounding a half is right."""
    return pytest.approx(100 * part / whole, abs=0.0501)


def assert_functions_match(page, report):
    shown = rows(page, "functions")
    assert shown and weights(shown) == weights(report["functions"])
    for row in shown:
        total = int(row["total"])
        assert numbers(row["cells"]["total"]) == [total]
        assert numbers(row["cells"]["total-share"]) == [share(total, report["samples"]["selected"])]


@pytest.mark.parametrize("flags", [(), ("--idle",), ("--inline",), ("--mode", "user"), ("-C", 1)])
def test_functions_match_the_report(show, mixed, flags):
    page = show(mixed, "html", *flags, view="functions")
    assert_functions_match(page, mixed.report(*flags))


def test_sorting_and_callers(show, calls):
    page = show(calls, view="functions")
    page.call("click", "[data-list=functions] .list-head [data-column=total-share] button")
    shown = rows(page, "functions")
    totals = [int(row["total"]) for row in shown]
    assert totals == sorted(totals, reverse=True) and len(totals) > 5
    page.call("focus", "[data-list=functions]")
    for row in shown:
        [peek] = calls.report("--peek", row["name"])["peek"]
        for side in ("callers", "callees"):
            assert weights(rows(page, side), ["total"]) == weights(peek[side], ["total"]), row
        press(page, "ArrowDown")


@pytest.mark.parametrize("inverted", [0, 1])
def test_trees_match_the_report(show, mixed, inverted):
    page = show(mixed, view="tree", inverted=inverted)
    page.call("setViewportSize", {"width": 1000, "height": 3000})
    roots = [row for row in rows(page, "tree") if row["depth"] == 0]
    for index in reversed(range(len(roots))):
        page.call("click", f'[data-list=tree] [aria-level="1"] >> nth={index}')
        press(page, "*")
    expected = mixed.report("--inverted" if inverted else "--tree")["tree"]
    keys = ("depth", "total") if inverted else ("depth", "self", "total")
    assert weights(rows(page, "tree"), keys) == weights(expected, keys)


def test_samples_are_in_order_with_their_stacks(show, calls):
    page = show(calls, view="samples")
    times = [int(row["time"]) for row in rows(page, "samples")]
    assert times == sorted(times) and len(times) > 10
    page.call("focus", "[data-list=samples]")
    press(page, "End")
    last = rows(page, "samples")[-1]
    assert int(last["index"]) + 1 == calls.report()["samples"]["selected"]
    since = f"{int(last['time']) / 1e6 - 1e-6:f},"
    stack = tuple(row["name"] for row in reversed(rows(page, "stack")))
    assert stack in calls.folded("-C", last["cpu"], "--time", since)


def test_source_holds_the_functions_samples(show, calls):
    page = show(calls, view="source")
    page.call("setViewportSize", {"width": 1000, "height": 3000})
    listing = rows(page, "listing")
    hottest = calls.report()["functions"][0]
    instructions = [row for row in listing if row["kind"] == "instruction"]
    assert sum(int(row["self"]) for row in instructions) == hottest["self"]
    assert any(row["kind"] == "source" and row["cells"]["code"] for row in listing)


@pytest.mark.parametrize("pattern", ["even|odd", "leaf", "absent"])
def test_search_matches_focus(show, calls, pattern):
    page = show(calls)
    press(page, "/")
    page.call("keyboard.type", pattern)
    assert fragment(page) == {"search": pattern}
    matched = calls.report("--focus", pattern)["samples"]["selected"]
    assert (matched == 0) == (pattern == "absent")
    whole = calls.report()["samples"]["selected"]
    assert numbers(page.call("innerText", "#matched")) == [share(matched, whole), matched]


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


def test_the_header_is_the_reports(show, calls):
    page = show(calls, "html", "-k", "/bin/true")
    report = calls.report("-k", "/bin/true")
    cautions = report["warnings"] + report["hints"]
    assert cautions
    assert page.on("#warnings", "boundingBox")["height"] < 32
    page.call("click", "#warnings summary")
    for text in cautions:
        assert " ".join(text.split()) in page.call("innerText", "#warnings")
    page.call("click", "#about-toggle")
    for fact in (report["sampler"], report["arch"], report["qemu_version"]):
        assert fact in page.call("innerText", "#about")


def test_diff_matches_and_keeps_what_vanished(show, calls, mixed):
    command = ("diff", calls.data, mixed.data)
    result = json.loads(calls.run(*command, "--json").stdout)
    expected = {row["name"]: row for row in result["functions"]}
    page = show(calls, *command, "--html", inverted=1)
    page.call("focus", "#flame")
    leaves = {}
    for index in range(5):
        press(page, "Escape", "ArrowDown", *["ArrowRight"] * index, "Enter")
        frame = data(page, "#flame-root")
        leaves[frame["name"]] = frame
        for side in ("before", "after"):
            assert float(frame[side]) == pytest.approx(expected[frame["name"]][side], abs=1e-5)
    assert len(leaves) == 5
    assert any(float(frame["after"]) == 0 for frame in leaves.values())

    page.call("setViewportSize", {"width": 1400, "height": 2000})
    shown = rows(page, "verdicts")
    assert {row["name"]: row["verdict"] for row in shown} == {
        name: row["verdict"] for name, row in expected.items()
    }
    for row in shown:
        for side in ("before", "after"):
            percent = numbers(row["cells"][side]) or [0]
            assert percent == [share(expected[row["name"]][side], 1)]
    assert len(list(visit_every_view(page))) >= 3


def visit_every_view(page):
    for index in range(page.on("[role=tab]", "count")):
        page.call("click", f"[role=tab] >> nth={index}")
        page.settle()
        yield page.on(f"[role=tab] >> nth={index}", "getAttribute", "id")


@pytest.mark.parametrize("state", [
    {"view": "absent", "zoom": "zz.-1.", "fn": 10**9, "range": "x,", "sort": "?", "search": "(["},
    {"range": "900,901", "cpus": "7,99999999999", "theme": "dark", "node": "zz", "sample": 10**9},
])
def test_a_stale_fragment_breaks_no_view(show, mixed, state):
    assert len(list(visit_every_view(show(mixed, **state)))) == 6


def test_a_diff_leads_with_the_result_and_finds_what_vanished(show, calls, mixed):
    command = ("diff", calls.data, mixed.data)
    [result] = re.findall(r"^Result +(.*)", calls.run(*command).stdout, re.M)
    page = show(calls, *command, "--html", view="functions")
    assert result in page.call("innerText", "#result")
    page.call("fill", "#search", "calls_branch ")
    assert "calls_branch" in [row["name"] for row in rows(page, "functions")]
    assert page.call("innerText", "#matched").endswith("before")
    page.call("click", "#tab-flame")
    assert rows(page, "verdicts")[0]["cells"]["name"] == "calls_branchgone"


def test_a_diff_of_marked_workloads_has_their_seconds(show, qprof):
    guest = small.guest("sleepers.c threads.S", "riscv64 gcc cfi")
    qprof.run("record", "-k", guest.elf, "--start-at", "begin", "--stop-at", "end",
              "--", *qemu.command(guest, "11.1"))
    command = ("diff", qprof.data, qprof.data)
    result = json.loads(qprof.run(*command, "--json").stdout)
    page = show(qprof, *command, "--html")
    assert numbers(page.call("innerText", "#result"))[0] == pytest.approx(
        result["workload"]["before_seconds"], abs=0.001)
    first = result["functions"][0]
    assert numbers(rows(page, "verdicts")[0]["cells"]["seconds"]) == pytest.approx(
        [first["before_seconds"], first["after_seconds"]], abs=0.001)


def test_instructions_without_a_line_stand_under_none(show, calls):
    listing = show(calls).evaluate("""listingOf({lines: [{}], places: [], rows: [
        {kind: 'source', text: 'i++', parent: null, lineIndex: 0},
        {kind: 'instruction', text: 'inc', parent: 0, lineIndex: null},
        {kind: 'instruction', text: 'mov', parent: null, lineIndex: null},
        {kind: 'instruction', text: 'jmp', parent: null, lineIndex: null},
    ]}).map(row => row.text)""")
    assert listing == ["i++", "inc", "(no line)", "mov", "jmp"]


def test_the_flame_graphs_root_stays_in_sight_when_the_window_shrinks(show, qprof):
    synthetic.write_recording(qprof.data, 4_000, 500)
    page = show(qprof)
    page.call("setViewportSize", {"width": 900, "height": 450})
    page.settle()
    top, room, whole = page.evaluate(
        "[flameGraph.rowTop(0), flameGraph.scroller.clientHeight, flameGraph.extent.offsetHeight]")
    assert 0 <= top < room < whole


CLIPPED = """[...document.querySelectorAll('.panel:not([hidden]) [data-column=name]')]
    .filter(cell => cell.closest('.panes-aside, [data-list=samples]') === null)
    .flatMap(cell => [cell, ...cell.querySelectorAll('.verdict-name > *')])
    .filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.textContent)"""


@pytest.mark.parametrize("diff", [False, True])
def test_names_and_code_have_room_at_900_pixels(show, calls, mixed, diff):
    command = ("diff", calls.data, mixed.data, "--html") if diff else ()
    page = show(calls, *command, range="0.01,0.2")
    page.call("setViewportSize", {"width": 900, "height": 700})
    for tab in visit_every_view(page):
        assert page.evaluate("document.documentElement.scrollWidth") == 900, tab
        assert page.evaluate(CLIPPED) == [], tab
        box = page.on("#search", "boundingBox")
        page.call("fill", "#search", "c")
        assert page.on("#search", "boundingBox") == box, tab
        page.call("fill", "#search", "")
        if tab == "tab-source":
            assert page.on(".list-head [data-column=code]", "boundingBox")["x"] < 450


def test_a_name_loses_its_scopes_first(show, calls):
    fitted = show(calls).evaluate("""[40, 25, 14, 8].map(room => fitText(
        {measureText: text => ({width: text.length})},
        'Kernel::Memory::Region::map_page', room))""")
    assert fitted == [
        "Kernel::Memory::Region::map_page", "…Memory::Region::map_page", "…map_page", "…map_pa…"]
    parts = show(calls).evaluate("scopesAndName('A::B<C::D>::f(E::F)').map(p => p.textContent)")
    assert parts == ["A::B<C::D>", "::f(E::F)"]


def test_frames_under_a_pixel_are_drawn_together(show, qprof):
    synthetic.write_recording(qprof.data, 20_000, 5_000)
    page = show(qprof, inverted=1)
    whole, boxes = page.evaluate("""flameGraph.rows.slice(0, 2).map(
        row => row.map(({width, narrow}) => [width, narrow?.length ?? 0]))""")
    assert sum(width for width, _ in boxes) == pytest.approx(whole[0][0])
    assert any(count > 1 for _, count in boxes)
    assert all(width >= 1 for width, _ in boxes[:-1])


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


def test_the_header_names_the_filters_and_warnings_follow_the_selection(show, calls):
    page = show(calls, "html", "-C", 0, "--focus", "a|b")
    assert page.call("innerText", "#made-with") == "-C 0 --focus 'a|b'"
    assert "only" not in page.call("textContent", "#warnings")
    page.evaluate("selectRange(...[0, 20].map(i => mainProfile.samples.time["
                  "currentSelection().samples[i]]))")
    assert "has only 20 samples" in page.call("innerText", "#warnings")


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


def test_every_view_works_in_firefox(mixed, tmp_path):
    file = tmp_path / "page.html"
    mixed.run("html", "-o", file)
    with firefox(tmp_path / "profile") as page:
        page.command("Navigate", url=f"{file.as_uri()}#view=functions")
        assert weights(page.evaluate(ROWS % "functions")) == weights(mixed.report()["functions"])
        page.evaluate("(window.failures = [], onerror = message => failures.push(message), 0)")
        for view in page.evaluate("views.map(({id}) => id)"):
            for change in {"search": "", "range": ""}, {"search": "e", "range": "0,0.3"}:
                page.evaluate(f"setState({json.dumps({'view': view, **change})})")
                drawn = f"byId('view-{view}').querySelector('.list-row, canvas').offsetWidth"
                assert page.evaluate(drawn) > 100, view
        assert page.evaluate("failures") == []


def test_names_stay_text(show, tmp_path):
    name = "</script><!--<script>/*DATA*/<img/src=x/onerror=hit=1>&amp\"'\\"
    elf = tmp_path / "<img src=y>.elf"
    guest = bare.guest("calls", "fp")
    rename = ["--redefine-sym", f"calls_leaf={name}"]
    subprocess.run(["objcopy", *rename, guest.elf, elf], check=True)
    qprof = record(tmp_path, dataclasses.replace(guest, elf=elf))
    page = show(qprof, "html", "--full-names", view="functions")
    assert name in [row["cells"]["name"] for row in rows(page, "functions")]
    page.call("fill", "#search", "<img")
    for _ in visit_every_view(page):
        page.call("mouse.move", 300, 400)
        assert page.on("img", "count") == 0
    assert page.evaluate("typeof hit") == "undefined"
