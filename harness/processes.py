"""Debian's kernel with processes whose names, pids and shares the guest tells.

It runs two copies of one program and the host's stripped gzip, and on request short processes.
"""

import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from harness import exec_loop, linux
from harness.files import ROOT, built
from harness.qemu import Guest, Machine
from harness.qprof import Qprof
from harness.waiting import wait_until

Process = tuple[str, int | None]  # A name and a pid.

SCRIPT = linux.AWAIT_ENTROPY + """
/bin/spinner & left=$!
/bin/spinner right & right=$!
/usr/bin/gzip < /dev/zero > /dev/null & gzip=$!
renice -n 5 -p $right
renice -n 2 -p $gzip
for pid in $left $right $gzip; do
    until grep -qE 'spinner|gzip' /proc/$pid/comm; do :; done
done
echo ready
while read request && [ $request = times ]; do
    answer=times:
    for pid in $left $right $gzip; do
        read name < /proc/$pid/comm
        read ns rest < /proc/$pid/schedstat
        answer="$answer $name,$pid,$ns"
    done
    echo $answer
done
kill $left $right $gzip
wait
echo looping
""" + exec_loop.LOOP


def _files() -> dict[str, Path]:
    source = ROOT / "tests/programs/spinner.c"
    spinner = built("spinner", [source], lambda output: subprocess.check_call(
        ["gcc", "-O1", source, "-o", output]))
    return {"bin/spinner": spinner, **exec_loop.host_files(("gzip", *exec_loop.PROGRAMS))}


def guest(kernel_options: str = "") -> Guest:
    return linux.guest(SCRIPT, _files(), kernel_options=kernel_options)


def write_sysroot(folder: Path) -> Path:
    return exec_loop.write_sysroot(folder, _files())


def _ask(machine: Machine, request: str, answer: str) -> str:
    seen = len(machine.serial.lines)
    machine.write(f"{request}\n")

    def answers() -> list[str]:
        return [line.text for line in machine.serial.lines[seen:] if line.text.startswith(answer)]

    wait_until(answers)
    return answers()[0]


def run_times(machine: Machine) -> Counter[Process]:
    """In ns, by the guest's scheduler: the copy in `mark_left`, that in `mark_right`, and gzip."""
    words = (word.split(",") for word in _ask(machine, "times", "times:").split()[1:])
    return Counter({(name, int(pid)): int(ns) for name, pid, ns in words})


def start_short_processes(machine: Machine) -> None:
    _ask(machine, "loop", "looping")


def sampled(qprof: Qprof, *flags: str) -> Counter[Process]:
    """Without interrupts, which are no process's."""
    counts: Counter[Process] = Counter()
    for row in qprof.report("--by", "process", *flags)["processes"]:
        if row["name"] != "[interrupts]":
            counts[row["name"], row["pid"]] += row["self"]
    return counts


def _samples_in_files(qprof: Qprof, *flags: str) -> Counter[str]:
    """By a file's name, the samples that have a frame in it."""
    rows = qprof.report("--by", "image", *flags)["by_image"]
    return Counter({Path(row["name"]).name: row["total"] for row in rows})


def share_named_rightly(qprof: Qprof, programs: Iterable[str]) -> tuple[float, int]:
    """Of the samples with a frame in one of these programs, and how many those are."""
    shown = _samples_in_files(qprof) - _samples_in_files(qprof, "--process", "[interrupts]")
    counts = {name: shown[name] for name in programs if shown[name]}
    right = sum(_samples_in_files(qprof, "--process", name)[name] for name in counts)
    return right / sum(counts.values()), sum(counts.values())
