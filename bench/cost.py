"""The speed that a guest keeps under each sampler that does not pause it, with intervals.

Twins run in turns so short that the host's changes of speed hit both. Two starts of one QEMU differ
by more than chance within a run explains, so each start gives one figure, and the interval is
across starts.
"""

import contextlib
import re
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, interval, print_table
from harness import demo, linux, qemu, sampling
from harness.qprof import Qprof

VERSION = "11.1"
TURN_SECONDS = 0.04
SETTLE_SECONDS = 0.8
# A line on the console ends the first loop and starts the second.
LINUX_SCRIPT = """
repeat() { count=0; while $1; do count=$((count + 1)); echo "$1 $count"; done; }
copied() { dd if=/dev/zero of=/dev/null bs=4k count=5000 status=none; }
forked() { for each in 1 2 3 4 5; do /bin/busybox true; done; }
echo ready
repeat copied &
read line
kill $!
repeat forked
"""


@dataclass(frozen=True)
class Mode:
    title: str
    sampler: str | None
    flags: tuple[str, ...]
    goal: float


MODES = (
    Mode("Plugin, loaded", None, (), 0.99),
    Mode("Plugin, default rate", "plugin", (), 0.96),
    Mode("Plugin, 10,000 a second", "plugin", ("-F", "10000"), 0.93),
    Mode("Direct, 1,000 a second", "direct", ("-F", "1000"), 0.97),
)


class Runner:
    """A guest that runs only in its turns, and how far it got in the time that it had."""

    def __init__(self, machine: qemu.Machine, progress: str) -> None:
        self.machine = machine
        self.progress = progress
        self.turns: list[tuple[float, float]] = []
        machine.serial.wait_for(progress)
        machine.owner.execute("stop")

    def take_turn(self, seconds: float = TURN_SECONDS) -> None:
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


def relative_speed(plain: Runner, plugged: Runner, seconds: float) -> float:
    twins = (plain, plugged)
    for runner in twins:
        runner.turns.clear()
    alternate(twins, Runner.take_turn, round(seconds / TURN_SECONDS / 2))
    while any(len(runner.reports()) < 2 for runner in twins):
        alternate(twins, Runner.take_turn, 2)
    return plugged.speed() / plain.speed()


def speed_kept(qprof: Qprof, plain: Runner, plugged: Runner, mode: Mode, seconds: float) -> float:
    with contextlib.ExitStack() as stack:
        if mode.sampler:
            plugged.machine.owner.execute("cont")
            stack.enter_context(
                sampling.recording(qprof, plugged.machine, mode.sampler, *mode.flags))
        # QEMU translates anew when qprof comes or goes, and qprof reads the kernel's tables.
        plugged.take_turn(SETTLE_SECONDS)
        speed = relative_speed(plain, plugged, seconds)
    return speed


def measure_start(
    qprof: Qprof, guest: qemu.Guest, loops: dict[str, str], seconds: float
) -> dict[tuple[str, Mode], float]:
    """`loops` gives, by name, what matches the lines that tell how much work is done so far."""
    speeds = {}
    with contextlib.ExitStack() as stack:
        machines = [
            stack.enter_context(qemu.Machine(
                guest, VERSION, extra=sampling.qemu_flags(qprof, sampler), wait=False,
                limit=120 + 40 * seconds))
            for sampler in ("none", "plugin")
        ]
        for index, (name, progress) in enumerate(loops.items()):
            for machine in machines if index else ():
                machine.owner.execute("cont")
                machine.write("\n")
            plain, plugged = (Runner(machine, progress) for machine in machines)
            for mode in MODES:
                speeds[name, mode] = speed_kept(qprof, plain, plugged, mode, seconds)
    return speeds


def cell(case: str, speeds: list[float], goal: float) -> str:
    met = statistics.geometric_mean(speeds) >= goal
    return goals.require(case, met, interval(speeds, ".2f"), f"at least {goal}")


def run(effort: Effort) -> None:
    speeds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        # Twins must have their code at the same addresses, by which QEMU's caches are indexed.
        debian = linux.guest(LINUX_SCRIPT, kernel_options="nokaslr norandmaps")
        guests = (
            (demo.guest(qprof.folder / "demo", "idle=0", "run 1 begins"),
             {"Demo": r"^run (\d+) ends"}),
            (debian, {"System calls": r"^copied (\d+)$", "Forks": r"^forked (\d+)$"}),
        )
        for guest, loops in guests * effort.rounds:
            for case, speed in measure_start(qprof, guest, loops, effort.seconds).items():
                speeds[case].append(speed)
    names = [name for _, loops in guests for name in loops]
    print(f"Speed against a twin without the plugin, on QEMU {VERSION} with one vCPU: the mean of "
          f"{effort.rounds} starts\n(95% interval). Direct's guest has the plugin loaded too.\n")
    print_table(("Sampler", "Goal", *names), (
        (mode.title, str(mode.goal),
         *(cell(f"{mode.title}, {name}", speeds[name, mode], mode.goal) for name in names))
        for mode in MODES
    ))
