"""What the samplers that need no plugin cost a running guest: direct's speed, gdb's pauses."""

import contextlib
import math
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table
from harness import bare, linux, qemu, truth
from harness.qprof import Qprof

VERSION = "11.1"
DIRECT_RATE = 10000
GDB_RATE = 1000
SLICE_SECONDS = 0.33
# The first samples make qprof read the kernel's tables, which takes a core.
SETTLE_SECONDS = 0.5
# Short system calls, so that hardly two samples find the same stack.
LINUX_SCRIPT = """
taskset 1 dd if=/dev/zero of=/dev/null bs=64 &
echo ready
while read line; do read up rest < /proc/uptime; echo "up $up"; done
"""

Gauge = Callable[[qemu.Machine, float], float]


@contextlib.contextmanager
def running(machine: qemu.Machine) -> Iterator[None]:
    """Guests take turns, so that neither takes cores from the other."""
    machine.owner.execute("cont")
    yield
    machine.owner.execute("stop")


@contextlib.contextmanager
def sampled(qprof: Qprof, machine: qemu.Machine, sampler: str, rate: int) -> Iterator[None]:
    """The guest must be running at the start."""
    target = ("--qmp", machine.qmp, "-k", machine.guest.elf)
    # The limit on pauses is lifted, as it would hide their cost in a lower rate.
    with qprof.start("record", *target, "--sampler", sampler, "-F", rate, "--max-pause", 90) as run:
        run.stderr.wait_for("sampling with")
        time.sleep(SETTLE_SECONDS)
        yield
        run.send_signal(signal.SIGINT)
        if run.wait() != 0:
            raise RuntimeError(f"{sampler} failed:\n{run.stderr.text}")


def speed_kept(
    qprof: Qprof, twins: Sequence[qemu.Machine], rate: int, speed: Gauge, effort: Effort
) -> tuple[list[float], list[float]]:
    """The rates that direct reaches, and the speeds that it leaves, on two equal, stopped guests.

    They run in short turns, one of them sampled. Then they swap roles, since two runs of QEMU
    differ in speed; each figure is the mean of a pair of turns from either half.
    """
    def take_turn(machine: qemu.Machine) -> float:
        with running(machine):
            return speed(machine, SLICE_SECONDS)

    halves, rates = [], []
    for subject, control in twins, twins[::-1]:
        subject.owner.execute("cont")
        with sampled(qprof, subject, "direct", rate):
            subject.owner.execute("stop")
            turns = alternate((subject, control), take_turn, round(effort.rounds * effort.seconds))
        halves.append([a / b for a, b in zip(turns[subject], turns[control])])
        rates.append(qprof.report()["rate"])
    return rates, [math.sqrt(first * second) for first, second in zip(*halves)]


def timing(machine: qemu.Machine, seconds: float) -> truth.Timing:
    start = machine.serial.wait_for_line("^timing:", new=True).time
    time.sleep(max(seconds - 0.15, 0))  # A report comes every 0.1 s.
    machine.serial.wait_for_line("^timing:", new=True)
    return truth.timing(machine.serial, start)


def bare_speed(machine: qemu.Machine, seconds: float) -> float:
    return timing(machine, seconds).speed


def bare_clock(machine: qemu.Machine, seconds: float) -> float:
    """How far the guest's clock moves in a second of the host's."""
    stretch = timing(machine, seconds)
    return sum(stretch.cycles.values()) / stretch.seconds


def linux_clock(machine: qemu.Machine, seconds: float) -> float:
    def read() -> tuple[float, float]:
        seen = len(machine.serial.lines)
        machine.write("\n")
        while not (new := [line for line in machine.serial.lines[seen:] if "up " in line.text]):
            time.sleep(0.005)
        return float(new[0].text.split()[1]), new[0].time

    first = read()
    time.sleep(seconds)
    last = read()
    return (last[0] - first[0]) / (last[1] - first[1])


def rate_cell(case: str, reached: goals.Figures, asked: int) -> str:
    return goals.at_least(f"{case}, samples a second", reached, 0.98 * asked, ",.0f")


def time_paused(
    qprof: Qprof, case: str, machine: qemu.Machine, clock: Gauge, goal: float, effort: Effort
) -> tuple[str, str]:
    """The rate that gdb reaches, and the share of time in which the guest's clock stands still."""
    seconds = effort.seconds / 2
    with running(machine):
        free = clock(machine, effort.seconds)
        with sampled(qprof, machine, "gdb", GDB_RATE):
            paused = [1 - clock(machine, seconds) / free for _ in range(effort.rounds)]
    return (rate_cell(case, qprof.report()["rate"], GDB_RATE),
            goals.at_most(f"{case}, time paused", paused, goal, ".1%"))


@contextlib.contextmanager
def stopped(guest: qemu.Guest, effort: Effort, *flags: str, smp: int = 1) -> Iterator[qemu.Machine]:
    limit = 180 + 20 * effort.rounds * effort.seconds
    with qemu.Machine(guest, VERSION, smp=smp, extra=flags, limit=limit) as machine:
        machine.owner.execute("stop")
        yield machine


def run(effort: Effort) -> None:
    phases = bare.guest("phases", "fp")
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        with stopped(phases, effort) as first, stopped(phases, effort) as second:
            rates, kept = speed_kept(qprof, (first, second), DIRECT_RATE, bare_speed, effort)
            direct = (rate_cell("direct", rates, DIRECT_RATE),
                      goals.at_least("direct, speed", kept, 0.97, ".2f"))
            on_bare = time_paused(qprof, "gdb on phases", first, bare_clock, 0.10, effort)
        with stopped(linux.guest(LINUX_SCRIPT), effort) as machine:
            on_linux = time_paused(qprof, "gdb on Linux", machine, linux_clock, 0.10, effort)
    print(f"QEMU {VERSION}, x86_64, one vCPU; median (range). Pauses are by the guest's clock.\n")
    print_table(
        ("Sampler", "Guest", "Measure", "Goal", "Rate asked", "Rate reached", "Result"),
        (
            ("direct", "phases", "Speed", "at least 0.97", f"{DIRECT_RATE:,}", *direct),
            ("gdb", "phases", "Paused", "at most 10%", f"{GDB_RATE:,}", *on_bare),
            ("gdb", "Debian's kernel", "Paused", "at most 10%", f"{GDB_RATE:,}", *on_linux),
        ),
    )
