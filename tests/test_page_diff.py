"""`qprof diff --html` in Chromium, against what `diff` prints."""

import json
import re

import page_driver
import pytest
from page_driver import data, numbers, press, rows, share, visit_every_view

from harness import qemu, small

calls = page_driver.calls
mixed = page_driver.mixed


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


@pytest.mark.parametrize("order", ["self", "total"])
def test_a_diff_leads_with_the_result_and_finds_what_vanished(show, calls, mixed, order):
    command = ("diff", calls.data, mixed.data, "--sort", order)
    results = re.findall(r"^(?:Result|Unsettled) +(.*)", calls.run(*command).stdout, re.M)
    page = show(calls, *command, "--html", view="functions")
    assert results and all(result in page.call("innerText", "#result") for result in results)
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
