"""The test guest does what harness/truth.py says, as seen by gdb and QEMU rather than by qprof."""

import collections
import re
import time

import pytest

from harness import bare, truth
from harness.process import Process

# Frames that gdb invents for inlined functions and tail calls are not on the stack.
BACKTRACES = """
print("attached", flush=True)
for _ in range({stops}):
    gdb.execute("continue", to_string=True)
    frame, names = gdb.newest_frame(), []
    while frame:
        if frame.type() == gdb.NORMAL_FRAME:
            names.append(str(frame.name()))
        frame = frame.older()
    print("stack:" + ";".join(reversed(names)))
"""


def gdb_stacks(machine, folder, stops):
    script = folder / "backtraces.py"
    script.write_text(BACKTRACES.format(stops=stops))
    offset = bare.ARCHITECTURES[machine.guest.arch].offset
    command = [
        "gdb-multiarch", "-nx", "-batch", "-ex", "set backtrace past-entry on",
        "-ex", f"symbol-file -o {offset:#x} {machine.guest.elf}",
        "-ex", f"target remote {machine.gdb}", "-x", script,
    ]
    with Process(command, limit=30) as gdb:
        gdb.stdout.wait_for("^attached")
        while gdb.alive:
            time.sleep(0.005)
            machine.owner.execute("stop")
        assert gdb.wait() == 0, gdb.stderr.text
    lines = re.findall(r"^stack:(.*)", gdb.stdout.text, re.MULTILINE)
    assert len(lines) == stops, gdb.stderr.text
    return collections.Counter(tuple(line.split(";")) for line in lines)


@pytest.mark.parametrize("compiler, variant", [("clang", "debug-frame"), ("gcc", "cfi")])
@pytest.mark.parametrize("workload, distinct", [("recursion", 1), ("calls", 6)])
def test_gdb_sees_only_true_stacks(boot, tmp_path, workload, distinct, compiler, variant):
    machine = boot(bare.guest(workload, variant, compiler=compiler), gdb=True)
    time.sleep(0.1)
    stacks = gdb_stacks(machine, tmp_path, stops=100)
    assert [stack for stack in stacks if not truth.is_true(workload, stack)] == []
    assert len(stacks) >= distinct


def test_a_stack_with_a_frame_missing_or_doubled_is_false():
    whole = truth.RECURSION_STACK
    assert truth.is_true("recursion", whole)
    for index in range(len(whole) - 1):
        assert not truth.is_true("recursion", whole[:index] + whole[index + 1:])
        assert not truth.is_true("recursion", whole[:index + 1] + whole[index:])


def test_misplaced_is_the_share_charged_to_the_wrong_phase():
    timing = truth.Timing(rounds=1, cycles={"loops": 50, "device": 50}, seconds=1)
    assert truth.misplaced({("phase_loops",): 5, ("device_read",): 5}, timing) == 0
    assert truth.misplaced({("phase_loops",): 2, ("device_read",): 8}, timing) == pytest.approx(0.3)
    assert truth.misplaced({("phase_loops",): 5, ("elsewhere",): 5}, timing) == pytest.approx(0.5)


def test_mixed_keeps_its_shares(boot):
    machine = boot(bare.guest("mixed", "fp"), smp=2)
    machine.serial.wait_for(r"^timing: rounds=100 ")
    assert truth.timing(machine.serial).shares == pytest.approx(truth.MIXED_SHARES, abs=0.1)
