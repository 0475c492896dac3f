"""Each export is opened by its real reader, which must come to the totals of `report`."""

import os
import pty
import re
import subprocess
from collections import Counter

import export_readers as readers
import pytest
from test_instructions import COUNT

from harness import bare, qemu, sampling
from harness.counted import MARKS, guest as counted_guest
from harness.qprof import Qprof

AWKWARD = '(1) <b>&"x\\é</b>'
FORMATS = ("folded", "pprof", "firefox", "speedscope", "callgrind", "perf", "svg", "chrome")
RECURSIVE = {"calls_even", "calls_odd"}


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    """Two vCPUs, with recursion, inlined code, and a function named in markup."""
    qprof = Qprof(tmp_path_factory.mktemp("timed"))
    guest = bare.guest("calls")
    renamed = qprof.folder / "renamed"
    rename = f"--redefine-sym=calls_leaf={AWKWARD}"
    subprocess.run(["llvm-objcopy", "--strip-debug", rename, guest.elf, renamed], check=True)
    flags = sampling.qemu_flags(qprof, "plugin")
    with qemu.Machine(guest, "11.1", smp=2, extra=flags) as machine:
        sampling.record_samples(qprof, machine, "plugin", 800)
        qprof.run("record", "-k", renamed, "--qmp", machine.qmp, "-d0.3", "-o", "renamed.data")
    return qprof


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    qprof = Qprof(tmp_path_factory.mktemp("counted"))
    qprof.run(*COUNT, *MARKS, "--", *qemu.command(counted_guest(), "11.1"))
    return qprof


def export(qprof, form, *flags):
    path = qprof.folder / f"export.{form}"
    qprof.run("export", "-f", form, "-o", path, *flags)
    return path


def reported(qprof, *flags):
    rows = qprof.report(*flags)["functions"]
    assert rows
    return readers.summed((row["name"], row["self"], row["total"]) for row in rows)


def agree(found, qprof, *flags):
    found.pop("[cut]", None)
    assert found == reported(qprof, *flags)


def own(functions):
    return {name: weights[0] for name, weights in functions.items() if weights[0]}


@pytest.mark.parametrize(
    "flags",
    [(), ("--inline",), ("--inline", "--hide", "calls_leaf", "-C1"), ("-i", "renamed.data")],
)
def test_pprof(timed, flags):
    agree(readers.pprof(export(timed, "pprof", *flags)), timed, *flags)


def test_pprof_has_vcpus_lines_and_inlined_frames(timed):
    path = export(timed, "pprof", "--inline")
    agree(readers.pprof(path, "-tagfocus=vcpu=^0$"), timed, "--inline", "-C0")
    text = readers.go_pprof(path, "-top", "-lines")
    line = timed.report("--inline", "--by", "line")["lines"][0]
    assert re.search(rf"^ *{line['self']} .*:{line['line']}\b", text, re.MULTILINE)
    assert "(inline)" in text


@pytest.mark.parametrize("flags", [(), ("-i", "renamed.data", "-C0")])
def test_callgrind(timed, flags):
    found, wanted = readers.callgrind(export(timed, "callgrind", *flags)), reported(timed, *flags)
    assert own(found) == own(wanted)
    # This reader adds up the calls into a function, and so overstates one in a cycle.
    for name in wanted.keys() - RECURSIVE:
        assert found[name] == wanted[name], name


def test_callgrind_with_inlined_frames(timed):
    found = readers.callgrind(export(timed, "callgrind", "--inline"))
    assert own(found) == own(reported(timed, "--inline"))


@pytest.mark.parametrize("form", ["firefox", "perf"])
def test_firefox_profiler(timed, form):
    with readers.firefox_profiler(export(timed, form, "--inline", "--by=cpu")) as run:
        agree(readers.firefox_functions(run, "t-0,t-1"), timed, "--inline")
        assert re.search(r"vCPU ?1", run("profile", "info"))


def test_firefox_has_marks_and_awkward_names(timed):
    marks = ("--start-at", "guest_main", "-k", "renamed", "-d0.5", "-o", "marked.data")
    timed.run("record", *marks, "--", *qemu.command(bare.guest("calls"), "11.1"))
    with readers.firefox_profiler(export(timed, "firefox", "-imarked.data", "--by=cpu")) as run:
        agree(readers.firefox_functions(run, "t-0"), timed, "-i", "marked.data")
        assert "start" in run("thread", "markers", "--thread", "t-0")


def test_perf_hides_no_name_behind_a_bracket(timed):
    assert " {1}" + AWKWARD[3:] + "+0x" in export(timed, "perf", "-i", "renamed.data").read_text()


def test_speedscope(timed, browser):
    flags = ("-i", "renamed.data")
    found = readers.speedscope(browser, export(timed, "speedscope", "--by=cpu", *flags))
    assert AWKWARD in found
    agree(found, timed, *flags, "-C0")


def test_svg_has_the_boxes_that_flamegraph_pl_draws_of_the_folded_stacks(timed):
    theirs = readers.output("perl", readers.FLAMEGRAPH, "--minwidth=0", export(timed, "folded"))
    wanted = Counter()
    for title, _ in readers.svg_boxes(theirs):
        name, count = re.match(r"(.*) \(([\d,]+) samples", title).groups()
        wanted[name, int(count.replace(",", ""))] += 1
    whole = timed.report()["samples"]["selected"]
    assert wanted.pop(("all", whole)) == 1

    found = Counter()
    for title, box in readers.svg_boxes(export(timed, "svg").read_text()):
        name, count = re.match(r"(.*): (\d+) samples", title).groups()
        found[name, int(count)] += 1
        assert float(box["width"]) == pytest.approx(960 * int(count) / whole, abs=1.1)
        assert float(box["x"]) + float(box["width"]) <= 960
    assert found == {box: times for box, times in wanted.items() if box[1] * 1920 >= whole}


def test_svg_keeps_names_as_text(timed):
    text = export(timed, "svg", "-i", "renamed.data").read_text()
    assert any(title.startswith(AWKWARD) for title, _ in readers.svg_boxes(text))
    assert "<b>" not in text and "<script" not in text


def test_instruction_counts_are_weights(counted, browser):
    wanted = reported(counted)
    agree(readers.pprof(export(counted, "pprof")), counted)
    agree(readers.speedscope(browser, export(counted, "speedscope", "--by=cpu")), counted)
    assert own(readers.callgrind(export(counted, "callgrind"))) == own(wanted)
    periods = re.findall(r": (\d+) instructions:", export(counted, "perf").read_text())
    assert sum(map(int, periods)) == sum(own(wanted).values()) > len(periods)
    assert "choose pprof" in counted.run("export", "-f", "firefox", status=2).stderr


@pytest.mark.parametrize("form", FORMATS)
def test_an_empty_export_and_a_full_disk_are_reported(timed, form):
    nothing = ("--focus", "no_such_function", "-o", "empty")
    assert "is empty" in timed.run("export", "-f", form, *nothing).stderr
    assert "No space left" in timed.run("export", "-f", form, "-o/dev/full", status=1).stderr


def test_binary_output_is_kept_from_a_terminal(timed):
    master, terminal = pty.openpty()
    with open(master), open(terminal):
        for flags in ([], ["-o", os.ttyname(terminal)]):
            result = subprocess.run(
                [timed.program, "export", "-fpprof", timed.data, *flags],
                stdout=terminal, stderr=subprocess.PIPE, text=True, timeout=30,
            )
            assert result.returncode == 2 and "give -o FILE" in result.stderr
