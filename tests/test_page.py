"""`qprof html` in a browser: what it shows is what `report` says of the same recording."""

import dataclasses
import json
import subprocess

import page_driver
import pytest
from page_driver import (
    ROWS, assert_functions_match, fragment, numbers, press, record,
    rows, share, visit_every_view, weights,
)

from harness import bare
from harness.firefox import firefox

calls = page_driver.calls
mixed = page_driver.mixed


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


def test_the_header_names_the_filters_and_warnings_follow_the_selection(show, calls):
    page = show(calls, "html", "-C", 0, "--focus", "a|b")
    assert page.call("innerText", "#made-with") == "-C 0 --focus 'a|b'"
    assert "only" not in page.call("textContent", "#warnings")
    page.evaluate("selectRange(...[0, 20].map(i => mainProfile.samples.time["
                  "currentSelection().samples[i]]))")
    assert "has only 20 samples" in page.call("innerText", "#warnings")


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
