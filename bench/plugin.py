"""The plugin sampler: how true it is, what it costs the guest, and how fast it can go."""

import contextlib
import re
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, ratios
from harness import bare, demo, linux, qemu, sampling, truth
from harness.qprof import Qprof

VERSION = "11.1"
ARCHITECTURES = ("x86_64", "aarch64", "riscv64")
RATE = 10_000
TRUTH_SAMPLES = 50_000
RATES = (1_000, 10_000, 50_000, 100_000, 200_000)
HIGHEST_PROMISED_RATE = 50_000
SLICE_SECONDS = 0.1
SETTLE_SECONDS = 1.0
LINUX_SCRIPT = """
echo ready
count=0
while dd if=/dev/zero of=/dev/null bs=4k count=5000 status=none; do
    count=$((count + 1))
    echo "done $count"
done
"""


@dataclass(frozen=True)
class Workload:
    name: str
    guest: qemu.Guest
    progress: str  # Matches a line that tells how much work has been done so far.


class Runner:
    """A guest that runs only in its turns, and how far it got in the time that it had."""

    def __init__(self, machine: qemu.Machine, progress: str) -> None:
        self.machine = machine
        self.progress = progress
        self.turns: list[tuple[float, float]] = []
        machine.serial.wait_for(progress)
        machine.owner.execute("stop")

    def take_turn(self, seconds: float = SLICE_SECONDS) -> None:
        self.machine.owner.execute("cont")
        start = time.monotonic()
        time.sleep(seconds)
        self.turns.append((start, time.monotonic()))
        self.machine.owner.execute("stop")

    def reports(self) -> list[tuple[float, int]]:
        """The seconds that it had run, and the work done by then."""
        return [
            (sum(max(0, min(end, line.time) - start) for start, end in self.turns), int(match[1]))
            for line in self.machine.serial.lines
            if line.time > self.turns[0][0] and (match := re.search(self.progress, line.text))
        ]

    def speed(self) -> float:
        (start, before), *_, (end, after) = self.reports()
        return (after - before) / (end - start)


def relative_speeds(plain: Runner, plugged: Runner, effort: Effort) -> list[float]:
    """One a round. The host's speed drifts within seconds, so the turns are short."""
    speeds: dict[Runner, list[float]] = {plain: [], plugged: []}
    for _ in range(effort.rounds):
        for runner in speeds:
            runner.turns.clear()
        alternate(list(speeds), Runner.take_turn, round(effort.seconds / SLICE_SECONDS / 4))
        while any(len(runner.reports()) < 2 for runner in speeds):
            alternate(list(speeds), Runner.take_turn, 2)
        for runner, found in speeds.items():
            found.append(runner.speed())
    return ratios(speeds[plugged], speeds[plain])


def started(qprof: Qprof, guest: qemu.Guest, sampler: str, effort: Effort) -> qemu.Machine:
    limit = 120 + 20 * effort.rounds * effort.seconds
    return qemu.Machine(guest, VERSION, extra=sampling.qemu_flags(qprof, sampler), limit=limit)


def cost_row(qprof: Qprof, workload: Workload, effort: Effort) -> tuple[str, ...]:
    with contextlib.ExitStack() as stack:
        plain, plugged = (
            Runner(stack.enter_context(started(qprof, workload.guest, sampler, effort)),
                   workload.progress)
            for sampler in ("none", "plugin")
        )
        machine = plugged.machine
        loaded = relative_speeds(plain, plugged, effort)
        machine.owner.execute("cont")
        with sampling.recording(qprof, machine, "plugin", "-F", RATE):
            # The first samples make qprof read the kernel's tables, which takes a core.
            plugged.take_turn(SETTLE_SECONDS)
            recording = relative_speeds(plain, plugged, effort)
    whole = sampling.whole_share(qprof.report())
    return (
        workload.name,
        goals.at_least(f"{workload.name}, speed when loaded", loaded, 0.98, ".2f"),
        goals.at_least(f"{workload.name}, speed when recording", recording, 0.95, ".2f"),
        f"{whole:.1%}",
    )


def workloads(folder: Path) -> Iterator[Workload]:
    yield Workload("phases", bare.guest("phases", "fp"), r"^timing: rounds=(\d+) ")
    yield Workload("demo", demo.guest(folder / "demo", "idle=0", "run 1 begins"),
                   r"^run (\d+) ends")
    # Twins must have their code at the same addresses, by which QEMU's caches are indexed.
    debian = linux.guest(LINUX_SCRIPT, kernel_options="nokaslr norandmaps")
    yield Workload("Debian's kernel, ORC", debian, r"^done (\d+)$")


def truth_row(qprof: Qprof, arch: str, effort: Effort) -> tuple[str, ...]:
    with started(qprof, bare.guest("phases", "fp", arch), "plugin", effort) as machine:
        machine.serial.wait_for("^timing:")
        with sampling.recording(qprof, machine, "plugin", "-F", RATE):
            start = machine.serial.wait_for_line("^timing:", new=True).time
            time.sleep(TRUTH_SAMPLES / RATE)
            end = machine.serial.wait_for_line("^timing:", new=True).time
    stacks, timing = qprof.folded(), truth.timing(machine.serial, start, end)
    return (
        arch,
        f"{sum(stacks.values()):,}",
        goals.at_most(f"{arch}, misplaced", truth.misplaced(stacks, timing), 0.015, ".1%"),
        f"{timing.shares['device']:.1%}",
        f"{truth.share(stacks, lambda stack: stack[-1] == 'device_read'):.1%}",
        f"{truth.share(stacks, lambda stack: stack[-1] == 'phase_device'):.1%}",
    )


def rate_row(qprof: Qprof, machine: qemu.Machine, rate: int, effort: Effort) -> tuple[str, ...]:
    with sampling.recording(qprof, machine, "plugin", "-F", rate):
        time.sleep(effort.seconds)
    report = qprof.report()
    off = report["rate"] / rate - 1
    met = abs(off) <= 0.02 or rate > HIGHEST_PROMISED_RATE
    return (
        f"{rate:,}",
        f"{report['rate']:,.0f}",
        goals.require(f"rate reached against {rate:,}", met, f"{off:+.1%}", "within 2%"),
        f"{report['samples']['lost']:,}",
        f"{truth.true_share('recursion', qprof.folded()):.1%}",
    )


def print_truth(qprof: Qprof, effort: Effort) -> None:
    print(f"QEMU {VERSION}, one vCPU. The phases guest at {RATE:,} a second; the goal is at most "
          "1.5% misplaced.\nThe device phase's time belongs to device_read, not to its caller.\n")
    print_table(
        ("Guest", "Samples", "Misplaced", "Device phase", "device_read", "Its caller"),
        [truth_row(qprof, arch, effort) for arch in ARCHITECTURES],
    )


def print_costs(qprof: Qprof, effort: Effort) -> None:
    print(f"\nSpeed against a twin without the plugin; median (range) of {effort.rounds} rounds. "
          "The goals are 0.98 and 0.95.\n")
    print_table(
        ("Guest", "Loaded", f"{RATE:,} a second", "Whole stacks"),
        [cost_row(qprof, workload, effort) for workload in workloads(qprof.folder)],
    )


def print_rates(qprof: Qprof, effort: Effort) -> None:
    print(f"\nStacks of {len(truth.RECURSION_STACK)} frames. The goal is within 2% of the rate "
          f"asked, up to {HIGHEST_PROMISED_RATE:,} at least.\n")
    with started(qprof, bare.guest("recursion", "fp"), "plugin", effort) as machine:
        print_table(
            ("Rate asked", "Rate reached", "Off by", "Lost", "True stacks"),
            [rate_row(qprof, machine, rate, effort) for rate in RATES],
        )


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        print_truth(qprof, effort)
        print_costs(qprof, effort)
        print_rates(qprof, effort)
