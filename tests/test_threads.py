"""Processes and threads, told apart with no knowledge of the guest's system."""

import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import linux, sampling, small

MARKERS = ("mark_one", "mark_two", "mark_three")


def threads_of(qprof, *flags):
    return Counter({row["name"]: row["self"]
                    for row in qprof.report("--by", "thread", *flags)["threads"]})


@pytest.mark.parametrize("build, sampler", [
    ("x86_64 gcc cfi", "plugin"), ("aarch64 clang fp", "plugin"), ("riscv64 gcc bare", "plugin"),
    ("m3 gcc cfi", "plugin"), ("x86_64 clang bare", "direct"), ("aarch64 gcc cfi", "gdb"),
])
def test_three_threads_that_share_their_code(boot, qprof, build, sampler):
    guest = small.guest("three_threads.c threads.S", build)
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, sampler), wait=False)
    with sampling.recording(qprof, machine, sampler):
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == "leaf" and row["self"] >= 600 for row in report["functions"]))
    owners = {marker: threads_of(qprof, "--focus", marker) for marker in MARKERS}
    own_threads = {counts.most_common(1)[0] for counts in owners.values()}
    assert {name.partition("#")[0] for name, _ in own_threads} == {"thread_stub"}
    assert len({name for name, _ in own_threads}) == 3
    # With the leaves of cut stacks, which show no marker.
    everything = threads_of(qprof, "--focus", "^(leaf|mark_.*)$")
    assert sum(count for _, count in own_threads) >= 0.99 * everything.total(), everything
    processes = qprof.report("--by", "process", "--focus", "thread_stub")["processes"]
    assert [row["name"] for row in processes] == ["[kernel]"]


@pytest.mark.parametrize("build", [
    "x86_64 gcc cfi", "x86_64 clang cfi -mretpoline", "riscv64 gcc cfi", "aarch64 clang fp",
])
def test_a_thread_is_not_named_after_a_tail_call(boot, qprof, build):
    guest = small.guest("entry_function.c", f"{build} -foptimize-sibling-calls")
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, "plugin"), wait=False)
    with sampling.recording(qprof, machine, "plugin"):
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == "work" and row["self"] >= 300 for row in report["functions"]))
    assert ("_start", "guest_main", "entry", "work") in qprof.folded()
    assert threads_of(qprof, "--focus", "^work$").most_common(1)[0][0] == "entry"


LIBRARIES = ("/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2")
# Each turn of the shell's loop frees a page table and a stack, and leaves work for kernel threads.
SCRIPT = linux.AWAIT_ENTROPY + """
/bin/threads & /bin/threads &
while true; do /bin/busybox true; done &
sleep 1
echo ready
wait
"""


def test_two_processes_of_several_threads_on_linux(boot, qprof, tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    source = Path(__file__).parent / "programs" / "threads.c"
    subprocess.check_call(["gcc", "-O1", "-fno-ipa-icf", source, "-o", root / "threads"])
    for file in (*LIBRARIES, linux.folder() / "busybox"):
        shutil.copy(file, root)
    files = {"bin/threads": root / "threads", **{name: Path(name) for name in LIBRARIES}}
    machine = boot(linux.guest(SCRIPT, files), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    with sampling.recording(qprof, machine, "plugin", "--symbol-dir", root, "--task-name", "none"):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["user"] >= 3000)

    def rows(*flags):
        return Counter({(row["process"], row["name"]): row["self"] for row in
                        qprof.report("--by", "thread", "--mode", "user", *flags)["threads"]})

    left, right, brief = (rows("--focus", name) for name in ("mark_left", "mark_right", "brief"))
    for side in left, right:
        assert sorted(process for process, _ in side) == ["threads#1", "threads#2"]
        assert {name.partition("#")[0] for _, name in side} == {"twin"}
    assert not left.keys() & right.keys()
    assert {(process, name.partition("#")[0]) for process, name in brief} == {
        ("threads#1", "brief"), ("threads#2", "brief")}
    # These run on whichever page table was loaded last.
    borrowers = qprof.report("--by", "process", "--focus", "^kthread$", "--idle")["processes"]
    assert {row["name"] for row in borrowers} <= {"[kernel]", "[interrupts]"} and borrowers
    # Until qprof has seen how the interrupt stack leads to the thread's, such stacks are cut.
    timer = ("--by", "process", "--focus", "^hrtimer_interrupt$")
    for start, rows_of_interrupts in ((0, {"[interrupts]", "[unknown]"}),
                                      (qprof.report()["seconds"] / 2, {"[interrupts]"})):
        ticks = qprof.report(*timer, "--time", f"{start},")["processes"]
        apart = sum(row["self"] for row in ticks if row["name"] in rows_of_interrupts)
        assert apart >= 0.98 * sum(row["self"] for row in ticks) > 0, (start, ticks)
