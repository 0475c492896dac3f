"""The guest's own names and numbers for its threads."""

import re
from collections import Counter

import pytest

import task_recordings
from harness import exec_loop, linux, processes, sampling, small

NAMES = {11: "sensor", 12: "net rx", 13: "sensor"}
BY_HAND = ("--task-name", "pxCurrentTCB->pcTaskName", "--task-id", "pxCurrentTCB->uxTCBNumber")


def named_guest(build):
    return small.guest("named_threads.c threads.S", build)


def threads_in(qprof, function):
    rows = qprof.report("--by", "thread", "--focus", function)["threads"]
    return Counter({(row["name"], row["tid"]): row["self"] for row in rows})


def record_marks(boot, qprof, guest, sampler, *flags):
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, sampler), wait=False)
    with sampling.recording(qprof, machine, sampler, *flags):
        sampling.wait_for_report(qprof, lambda report: 4 == sum(
            row["name"].startswith("mark_") and row["self"] >= 50 for row in report["functions"]))


@pytest.mark.parametrize("build, sampler, flags", [
    ("m3 gcc cfi", "plugin", ()),
    ("riscv64 gcc cfi -DLIKE_XV6", "gdb", ()),
    ("aarch64 clang cfi", "direct", BY_HAND),
    ("x86_64 gcc cfi", "qmp", BY_HAND),
])
def test_threads_bear_the_guests_names(boot, qprof, build, sampler, flags):
    record_marks(boot, qprof, named_guest(build), sampler, *flags)
    for tid, name in NAMES.items():
        counts = threads_in(qprof, f"mark_{tid}")
        assert counts[name, tid] >= 0.97 * counts.total(), counts
    # A sample from before `_start` had its own stack makes a namesake, and so a number.
    outside = threads_in(qprof, "mark_none")
    (name, tid), count = outside.most_common(1)[0]
    assert name.partition("#")[0] in ("guest_main", "_start") and tid is None, outside
    assert count >= 0.97 * outside.total(), outside


def test_registers_by_number_on_arm(boot, qprof):
    guest = named_guest("m3 gcc cfi")
    machine = boot(guest, "11.1", wait=False)
    machine.owner.execute("stop")
    registers = dict(re.findall(r"R(\d\d)=(\w+)", machine.owner.monitor("info registers")))
    dumped = qprof.run("dump", "-k", guest.elf, "--qmp", machine.qmp, "--task-id", "$r3 & 0xffff")
    assert f"tid {int(registers['03'], 16) & 0xffff})" in dumped.stdout


def test_recognition_can_be_turned_off(boot, qprof):
    record_marks(boot, qprof, named_guest("m3 gcc cfi"), "plugin", "--task-name", "none")
    assert {(name.partition("#")[0], tid) for name, tid in threads_in(qprof, "mark_1")} == {
        ("thread_stub", None)}


def test_a_kernel_that_is_found_while_recording(boot, qprof):
    guest = named_guest("x86_64 gcc cfi")
    machine = boot(guest, "11.1", wait=False)
    (qprof.folder / "tree").mkdir()
    (qprof.folder / "tree/kernel").write_bytes(guest.elf.read_bytes())
    other = small.guest("calls.c", "x86_64 gcc cfi").elf
    with qprof.start("record", "--qmp", machine.qmp, "-k", other, "--symbol-dir", "tree", *BY_HAND):
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == "mark_12" and row["self"] >= 50 for row in report["functions"]
        ) and ("net rx", 12) in threads_in(qprof, "mark_12"))


def test_mistakes_are_explained(boot, qprof):
    guest = named_guest("m3 gcc cfi")
    machine = boot(guest, "11.1", wait=False)
    target = ("--qmp", machine.qmp, "-k", guest.elf)
    for command in "record", "dump":
        failure = qprof.run(command, *target, "--task-name", "pxCurrentTCB->name", status=2).stderr
        assert "task has no member 'name'; it has context, pcTaskName, uxTCBNumber" in failure
    assert not qprof.data.exists()
    failure = qprof.run("record", "-e", "instructions", *target, *BY_HAND, status=2).stderr
    assert "records no threads" in failure
    # This is the UART's data register, which must not be read.
    warning = qprof.run("dump", *target, "--task-id", "*(int *)0x40004000").stderr
    assert "--task-id gave no result for any sample" in warning


def test_a_known_system_without_types_says_so(boot, qprof):
    guest = named_guest("m3 gcc fp")
    machine = boot(guest, "11.1", wait=False)
    note = qprof.run("dump", "--qmp", machine.qmp, "-k", guest.elf).stderr
    assert "the names that FreeRTOS gives them" in note and "-g" in note


def test_processes_on_linux_under_page_table_isolation(boot, qprof, tmp_path):
    machine = boot(linux.without_dwarf(processes.guest("pti=on")), "11.1",
                   extra=sampling.qemu_flags(qprof, "plugin"))
    root = ("--symbol-dir", processes.write_sysroot(tmp_path / "root"))
    left, right, gzip = processes.run_times(machine)
    assert [name for name, _ in (left, right, gzip)] == ["spinner", "spinner", "gzip"]
    for sampler in "plugin", "direct", "gdb":
        with sampling.recording(qprof, machine, sampler, *root):
            sampling.wait_for_report(qprof, lambda report: any(
                row["name"] == "mark_right" and row["self"] >= 100 for row in report["functions"]))
        for process, function in (left, "mark_left"), (right, "mark_right"):
            counts = processes.sampled(qprof, "--focus", function)
            assert counts[process] >= 0.98 * counts.total() > 0, (sampler, counts)
        assert processes.share_named_rightly(qprof, ["gzip"])[0] >= 0.98
        assert [each for each in processes.sampled(qprof) if each[0] == "gzip"] == [gzip]
        # A program's twin of a root is the odd page after the kernel's, and is never recorded.
        spaces = qprof.report("--by-label", "space")["by_label"]
        assert {int(row["text"], 16) & 0x1000 for row in spaces if row["text"]} == {0}, sampler

    # From outside, a stripped program's main thread is not named after its made-up entry.
    with sampling.recording(qprof, machine, "plugin", *root, "--task-name", "none"):
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"].startswith("gzip+0x") and row["self"] >= 20 for row in report["functions"]))
    threads = qprof.report("--by", "thread", "--process", "gzip")["threads"]
    assert threads[0]["name"] == "gzip"

    processes.start_short_processes(machine)
    with sampling.recording(qprof, machine, "plugin", *root):
        sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 3000)
    share, count = processes.share_named_rightly(qprof, exec_loop.PROGRAMS)
    assert share >= 0.98 and count >= 200


SCRIPT = linux.AWAIT_ENTROPY + """
sha256sum /dev/zero & echo "sha256sum $!"
dd if=/dev/urandom of=/dev/null bs=1M & echo "dd $!"
until grep -q dd /proc/$!/comm; do :; done
echo ready
wait
"""


@pytest.mark.parametrize("arch, newest", [("x86_64", True), ("aarch64", False)])
def test_other_linux_kernels(boot, qprof, arch, newest):
    guest = linux.guest(SCRIPT, arch=arch, newest=newest, kernel_options="cryptomgr.notests")
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    hasher, reader = (
        (name, int(machine.serial.wait_for(rf"^{name} (\d+)$")[1])) for name in ("sha256sum", "dd"))
    for sampler in "plugin", "direct":
        with sampling.recording(qprof, machine, sampler):
            sampling.wait_for_report(qprof, lambda report: min(
                report["samples"]["user"], report["samples"]["kernel"]) >= 200)
        for process, flags in (hasher, ("--mode", "user")), (reader, ("--focus", "chacha")):
            counts = processes.sampled(qprof, *flags)
            assert counts[process] >= 0.95 * counts.total() > 0, (sampler, counts)


A, B, C = ("a", 1), ("b", 2), ("c", 3)


@pytest.mark.parametrize("runs, wanted", [
    # In a switch the guest names b on a's stack: once before it has named a at all, and once later.
    ([(16, None, 20), (16, B, 1), (16, A, 5), (16, B, 1), (16, None, 20), (32, B, 5)],
     {A: 45, B: 7}),
    # Tasks that take turns on one stack, and one that has two stacks.
    ([(16, A, 5), (16, None, 20), (16, C, 1), (16, None, 10)], {A: 25, C: 11}),
    ([(16, A, 5), (32, A, 1), (32, None, 10)], {A: 16}),
])
def test_a_sample_without_a_name_goes_to_the_owner_of_its_stack(qprof, runs, wanted):
    qprof.data.write_bytes(task_recordings.on_stacks(runs))
    rows = qprof.report("--by", "thread")["threads"]
    assert {(row["name"], row["tid"]): row["self"] for row in rows} == wanted
