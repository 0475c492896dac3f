"""At random stops, qprof finds the same return addresses as gdb's backtrace."""

import json
import re
import time

import pytest

from harness import bare, truth
from harness.process import Process

# Each stop costs a run of qprof, and yields a stack for every vCPU.
STOPS = 16
CPUS = 8

# An interrupt lands between translated blocks, so a step or two lead on into prologues and
# epilogues. gdb holds the gdbstub, which makes qprof read the same stop through QMP.
SCRIPT = """
import json, random, subprocess
print("attached", flush=True)
for _ in range({stops}):
    gdb.execute("set scheduler-locking off")
    gdb.execute("continue", to_string=True)
    gdb.execute("set scheduler-locking on")
    stacks = []
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.num):
        thread.switch()
        for _ in range(random.randrange(3)):
            gdb.execute("stepi", to_string=True)
        frame = gdb.newest_frame()
        stacks.append([])
        while frame:
            if frame.type() == gdb.NORMAL_FRAME:
                stacks[-1].append((str(frame.name()), frame.pc(), frame.find_sal().line))
            frame = frame.older()
    for pair in zip(stacks, json.loads(subprocess.check_output({command}))["cpus"]):
        print("stop:" + json.dumps(pair))
"""


def compare_stops(machine, qprof, method):
    """gdb's frames and qprof's vCPU, for each vCPU at each stop."""
    dump = [qprof.program, "dump", "--json", "--qmp", machine.qmp, "--call-graph", method]
    script = qprof.folder / "stops.py"
    script.write_text(SCRIPT.format(stops=STOPS, command=[str(word) for word in dump]))
    offset = bare.ARCHITECTURES[machine.guest.arch].offset
    command = [
        "gdb-multiarch", "-nx", "-batch", "-ex", "set backtrace past-entry on",
        "-ex", "set trust-readonly-sections on", "-ex", "set osabi none",
        "-ex", f"symbol-file -o {offset:#x} {machine.guest.elf}",
        "-ex", f"target remote {machine.gdb}", "-x", script,
    ]
    with Process(command, limit=100) as gdb:
        gdb.stdout.wait_for("^attached")
        while gdb.alive:
            time.sleep(0.005)
            machine.owner.execute("stop")
        assert gdb.wait() == 0, gdb.stderr.text
    stops = [json.loads(line) for line in re.findall(r"^stop:(.*)", gdb.stdout.text, re.MULTILINE)]
    assert len(stops) == STOPS * CPUS, gdb.stderr.text
    return stops


def is_sound(frames):
    """gdb skips a frame in an epilogue that has no rules, which may leave another true stack."""
    source = (bare.SOURCES / "calls.c").read_text().splitlines()
    return truth.is_true("calls", tuple(name for name, _, _ in reversed(frames))) and all(
        callee in source[line - 1]
        for (callee, _, _), (caller, _, line) in zip(frames, frames[1:]) if caller == "calls_branch"
    )


# gdb has the unwind rules either way. With "fp", qprof may not use them.
@pytest.mark.parametrize("variant, method", [("cfi", "auto"), ("debug", "fp")])
# Debian 12's gdb does not know what QEMU calls LoongArch.
@pytest.mark.parametrize("arch", [arch for arch in bare.ARCHITECTURES if arch != "loongarch64"])
def test_the_unwinder_agrees_with_gdb(boot, qprof, arch, variant, method):
    machine = boot(bare.guest("calls", variant, arch), smp=CPUS, gdb=True)
    sound = [stop for stop in compare_stops(machine, qprof, method) if is_sound(stop[0])]
    assert len(sound) >= STOPS * CPUS / 2
    assert len({frames[0][1] for frames, _ in sound}) >= 15
    disagreements = []
    for frames, cpu in sound:
        theirs = [(name, hex(address)) for name, address, _ in frames]
        ours = [(frame["name"], frame["address"]) for frame in cpu["frames"]]
        if ours != theirs or cpu["end"] != "whole":
            disagreements.append(f"gdb {theirs}\nqprof {ours}, {cpu['end']}")
    assert not disagreements, "\n".join(disagreements[:3])
