"""Waits and the trace over time in the views, on a recording whose every span is known."""

import json
from collections import Counter

import export_readers as readers
import pytest
from page_driver import fragment, press, record, rows, visit_every_view, weights

from harness import bare, stored

MS = 10**6
HOSTILE = '<b>&"\\x1b[2J</script>'
READING = ("main", "read_block", "schedule")
PREEMPTED = ("main", "compress", "on_tick", "schedule")
BOXES = """flameChart.lines.map(({boxes, exact}) => boxes.map(({from, to, item}) =>
    [exact ? spanLabel(item) : functions[mainProfile.frames.fn[item]].name, from, to]))"""


@pytest.fixture
def waits(qprof):
    qprof.data.write_bytes(stored.recording("2-waits"))
    return qprof


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    return record(tmp_path_factory.mktemp("sampled"), bare.guest("calls"))


def export(qprof, form, *flags):
    path = qprof.folder / f"export-{form}.json"
    qprof.run("export", "-f", form, "-o", path, *flags)
    return path


def test_waits_in_format_2_are_as_recorded(waits):
    assert waits.folded("--off-cpu") == {READING: 13 * MS, PREEMPTED: 7 * MS}
    assert waits.folded("--off-cpu", "--idle")["main", "nap", "schedule"] == 20 * MS
    assert waits.folded("--off-cpu", "--time", "0.005,0.012") == {
        READING: 5 * MS, PREEMPTED: 2 * MS}
    assert waits.folded("--wall", "--thread", "writer") == {
        ("main", "compress"): 13 * MS, (*PREEMPTED, "[preempted]"): 7 * MS}
    assert [(line["seconds"], line["text"]) for line in waits.report("--console")["console"]] == [
        (0.001, "loading"), (0.004, HOSTILE), (0.019, "done")]


def test_merge_keeps_waits_and_lines(waits):
    waits.run("merge", "-o", "twice.data", "qprof.data", "qprof.data")
    assert waits.folded("-itwice.data", "--off-cpu") == {READING: 26 * MS, PREEMPTED: 14 * MS}
    assert len(waits.report("-itwice.data", "--console")["console"]) == 6


def test_exports_of_waits(waits):
    wanted = readers.summed((row["name"], row["self"], row["total"])
                            for row in waits.report("--off-cpu")["functions"])
    assert wanted["read_block"] == (0, 13 * MS)
    assert readers.callgrind(export(waits, "callgrind", "--off-cpu")) == wanted
    top = readers.go_pprof(export(waits, "pprof", "--off-cpu"), "-top")
    assert "13ms 65.00%  read_block" in top
    with readers.firefox_profiler(export(waits, "firefox", "--off-cpu")) as run:
        found = readers.firefox_functions(run, "t-0,t-1")
    assert found["read_block"][1] / found["main"][1] == pytest.approx(0.65)


@pytest.mark.parametrize("form", ["chrome", "firefox"])
def test_the_firefox_profiler_reads_waits_and_lines(waits, form):
    with readers.firefox_profiler(export(waits, form)) as run:
        threads = ",".join(thread["threadHandle"] for thread in readers.firefox_threads(run))
        markers = run("thread", "markers", "--list", "--limit=0", "--json", "--thread", threads)
    lengths = Counter()
    for marker in json.loads(markers)["flatMarkers"]:
        lengths[marker["name"]] += marker.get("duration") or 0
    if form == "chrome":
        assert (lengths["blocked"], lengths["preempted"]) == pytest.approx((13, 7))
    assert "loading" in markers
    assert "loading" not in export(waits, form, "--no-console").read_text()


def test_chromes_slices_have_the_reports_totals(sampled, browser):
    found = readers.speedscope_times(browser, export(sampled, "chrome", "-C0", "--by=cpu"))
    found.pop("[cut]", None)
    totals = {row["name"]: row["total"] for row in sampled.report("-C0")["functions"]}
    period = 1 / sampled.report()["rate"]
    assert found == pytest.approx({name: n * period for name, n in totals.items()}, rel=0.02)


def boxes(page):
    page.settle()
    return [[tuple(box) for box in line] for line in page.evaluate(BOXES)]


def test_the_chart_is_exact_and_zooms_to_microseconds(show, waits):
    page = show(waits, view="chart", lanes="thread")
    assert [("running", 0, 4000), ("blocked", 4000, 10000), ("running", 10000, 13000),
            ("blocked", 13000, 20000)] in boxes(page)
    assert [("compress", 4000, 10000), ("compress", 13000, 20000)] in boxes(page)
    x, y = page.evaluate("""flameChart.lines.flatMap(({top, boxes}) => boxes
        .filter(({from}) => from === 9900).map(({left}) => [left + 1, top + 5]))[0]""")
    page.call("click", "#chart", {"position": {"x": x, "y": y}})
    assert fragment(page)["range"] == "0.0099,0.01"
    press(page, *"wwww")
    start, end = map(float, fragment(page)["range"].split(","))
    assert 2e-6 <= end - start < 1e-5
    assert any(name == "interrupt: on_tick" for line in boxes(page) for name, *_ in line)


def test_the_chart_of_samples_alone(show, sampled):
    page = show(sampled, view="chart")
    names = {name for line in boxes(page) for name, *_ in line}
    assert {"guest_main", "calls_leaf"} <= names


def test_a_console_line_selects_its_time(show, waits):
    page = show(waits, view="console")
    assert [row["cells"]["text"] for row in rows(page, "console")] == ["loading", HOSTILE, "done"]
    page.call("click", "[data-list=console] .list-row >> nth=0")
    assert fragment(page)["range"] == "0.001,0.004"
    assert "loading" not in waits.run("html", "--no-console", "-o", "/dev/stdout").stdout


@pytest.mark.parametrize("flag", ["--off-cpu", "--wall"])
def test_a_page_of_waits(show, waits, flag):
    page = show(waits, "html", flag, view="functions")
    shown = weights(rows(page, "functions"))
    assert shown == weights(waits.report(flag)["functions"])
    visit_every_view(page)
