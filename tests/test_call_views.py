"""diff, merge, the exports and the page, on recordings of -e calls."""

import json
import re

import export_readers
import pytest
from page_driver import assert_functions_match, numbers, rows, visit_every_view

from harness import qemu, small
from harness.qprof import Qprof

CALLS = {"handle": 100_000, "usual_work": 99_999, "rare_work": 1, "poll_device": 50_000}


def record(qprof, name, sources, build, *qemu_flags):
    guest = small.guest(sources, build)
    qprof.run("record", "-e", "calls", "-o", name, "-k", guest.elf, "--start-at", "guest_main",
              "--stop-at", "end", "--", *qemu.command(guest, "11.1"), *qemu_flags)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    qprof = Qprof(tmp_path_factory.mktemp("calls"))
    for name, flags in ("qprof.data", ""), ("slower", "-DDEARER -DMORE_OFTEN"):
        record(qprof, name, "slow_call.c", f"riscv64 gcc cfi {flags}", "-icount", "shift=3")
    return qprof


def changes(qprof, *arguments):
    functions = json.loads(qprof.run("diff", "--json", *arguments).stdout)["functions"]
    return {row["name"]: row for row in functions if row["verdict"] != "same"}


@pytest.mark.parametrize("metric", ["time", "instructions"])
def test_diff_tells_more_calls_from_dearer_ones(recorded, metric):
    arguments = ("--metric", metric, "qprof.data", "slower")
    changed = changes(recorded, *arguments)
    assert (changed["poll_device"]["reason"], changed["log_request"]["reason"]) == ("calls", "cost")
    assert [changed["poll_device"][key] for key in ("before_calls", "after_calls")] == [5e4, 15e4]
    assert changed.keys() <= {"poll_device", "log_request", "guest_main"}
    text = recorded.run("diff", *arguments).stdout
    assert re.search(r"poll_device \(called more often\)", text), text
    assert re.search(r"log_request \(costs more a call\)", text), text


def test_instruction_verdicts_set_interrupts_apart(qprof):
    for name, shift in ("few", 0), ("many", 2):
        record(qprof, name, "slow_call.c timer.c", "riscv64 gcc cfi", "-icount", f"shift={shift}")
    ticks = [qprof.folded("-i", name, "--metric", "calls")["on_tick",] for name in ("few", "many")]
    assert 0 < 2 * ticks[0] < ticks[1]
    arguments = ("--metric", "instructions", "few", "many")
    assert changes(qprof, *arguments) == {}
    assert "Interrupts" in qprof.run("diff", "--fail-above", 0, *arguments).stdout


def test_merge_keeps_counts_and_durations(recorded):
    recorded.run("merge", "-o", "both", "qprof.data", "slower")
    result = json.loads(recorded.run("latency", "--json", "-i", "both", "handle").stdout)
    assert result["calls"] == result["returned"] == 200_000
    first, second = result["slowest"][:2]
    assert first["ns"] == second["ns"] > 1e7 and first["seconds"] != second["seconds"]


def test_pprof_has_calls_time_and_instructions(recorded):
    recorded.run("export", "-f", "pprof", "-o", "out")
    for metric in "calls", "instructions":
        read = export_readers.pprof(recorded.folder / "out", f"-sample_index={metric}")
        functions = recorded.report("--metric", metric)["functions"]
        assert read == {row["name"]: (row["self"], row["total"]) for row in functions}
    assert "Type: time" in export_readers.go_pprof(recorded.folder / "out", "-top")


def test_callgrind_has_real_counts(recorded):
    recorded.run("export", "-f", "callgrind", "-o", "out")
    tree = export_readers.output(
        "callgrind_annotate", "--auto=no", "--threshold=100", "--tree=calling",
        recorded.folder / "out")
    calls = export_readers.summed(
        (name, count, 0) for name, count in re.findall(r"> .*:(\w+) \(([\d,]+)x\)", tree))
    assert {name: calls[name][0] for name in CALLS} == CALLS


@pytest.mark.parametrize("metric", ["calls", "instructions"])
def test_the_page_has_calls(show, recorded, metric):
    page = show(recorded, "html", "--metric", metric, view="functions")
    assert_functions_match(page, recorded.report("--metric", metric))


def test_the_page_has_calls_and_time_per_call(show, recorded):
    page = show(recorded, view="functions")
    cells = {row["name"]: row["cells"] for row in rows(page, "functions")}
    assert {name: numbers(cells[name]["calls"])[0] for name in CALLS} == CALLS
    rare = next(row for row in recorded.report()["functions"] if row["name"] == "rare_work")
    assert cells["rare_work"]["each"] == f"{rare['total'] / 1e6:.1f} ms"
    assert len(list(visit_every_view(page))) >= 4
