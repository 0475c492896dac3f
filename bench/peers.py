"""qprof's four samplers against the usual ways of profiling a guest, which take turns on it."""

import contextlib
import re
import signal
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.baselines import GDB_RUN_SECONDS, GdbLoop, Poller, Profile
from bench.measure import Effort, alternate, print_table, spread
from harness import bare, demo, linux, qemu, sampling, truth
from harness.qprof import Qprof, Stack

VERSION = "11.1"
RATE = 4000
POLLING = "info registers"
GDB_LOOP = "gdb loop"
CONTESTANTS = ("plugin", "direct", "gdb", "qmp", POLLING, GDB_LOOP)
# The parts of --seconds that a run takes, and the unprofiled stretch between two runs.
RUN_LENGTH = 0.19
UNPROFILED_LENGTH = 0.08
TIMING = "^timing:"
DEMO_OFFSET = 0x2000200000
READ_RANDOM = linux.AWAIT_ENTROPY + """
echo ready
while dd if=/dev/urandom of=/dev/null bs=1M count=4 status=none; do echo read; done
"""


@dataclass(frozen=True)
class Subject:
    title: str
    guest: qemu.Guest
    offset: int  # Where it runs, less where it is linked.
    progress: str  # Matches the line that ends a unit of its work.


@dataclass(frozen=True)
class Run:
    profile: Profile
    timing: truth.Timing
    speed: float  # Against the unprofiled stretches before and after.


def subjects(folder: Path) -> Iterator[Subject]:
    for arch in "x86_64", "aarch64", "riscv64":
        yield Subject(arch, bare.guest("phases", "debug", arch), bare.ARCHITECTURES[arch].offset,
                      TIMING)
    yield Subject("demo", demo.guest(folder, "idle=1", "^run 1 ends"), DEMO_OFFSET,
                  r"^run \d+ ends")
    yield Subject("Linux", linux.guest(READ_RANDOM, kernel_options="nokaslr"), 0, "^read$")


def watch(subject: Subject, machine: qemu.Machine, seconds: float) -> truth.Timing:
    """From one of the guest's reports to another. Only `phases` accounts for its cycles."""
    start = machine.serial.wait_for_line(subject.progress, new=True).time
    time.sleep(seconds)
    end = machine.serial.wait_for_line(subject.progress, new=True).time
    if subject.progress == TIMING:
        return truth.timing(machine.serial, start, end)
    lines = (line for line in machine.serial.lines if start < line.time <= end)
    units = sum(bool(re.search(subject.progress, line.text)) for line in lines)
    return truth.Timing(units, {}, end - start)


@contextlib.contextmanager
def recording(qprof: Qprof, machine: qemu.Machine, sampler: str) -> Iterator[Profile]:
    started = time.monotonic()
    with qprof.start("record", "-k", machine.guest.elf, "--qmp", machine.qmp, "--gdb", machine.gdb,
                     "--sampler", sampler, "-F", RATE) as record:
        profile = Profile(start_seconds=record.stderr.wait_for_line("sampling with").time - started)
        yield profile
        interrupted = time.monotonic()
        record.send_signal(signal.SIGINT)
        if record.wait() != 0:
            raise RuntimeError(f"{sampler} failed:\n{record.stderr.text}")
    profile.rate = qprof.report()["rate"]
    profile.naming_seconds = time.monotonic() - interrupted
    profile.stacks.update(qprof.folded())


def compete(qprof: Qprof, subject: Subject, effort: Effort) -> dict[str, list[Run]]:
    """Only the plugin's QEMU has it loaded. One of the two runs at a time."""
    limit = 180 + 30 * effort.rounds * effort.seconds
    elf = subject.guest.elf
    with contextlib.ExitStack() as stack:
        plain, plugged = (
            stack.enter_context(
                qemu.Machine(subject.guest, VERSION, gdb=True, extra=flags, wait=False, limit=limit)
            )
            for flags in (sampling.qemu_flags(qprof, each) for each in ("direct", "plugin"))
        )
        for each in plain, plugged:
            each.serial.wait_for(subject.guest.ready, timeout=120)
            each.owner.execute("stop")
        baselines: dict[str, Poller | GdbLoop] = {
            POLLING: Poller(elf, subject.offset, RATE),
            GDB_LOOP: stack.enter_context(contextlib.closing(GdbLoop(elf, subject.offset, limit))),
        }

        def unprofiled_speed() -> float:
            plain.owner.execute("cont")
            speed = watch(subject, plain, UNPROFILED_LENGTH * effort.seconds).speed
            plain.owner.execute("stop")
            return speed

        unprofiled = [unprofiled_speed()]

        def measure(name: str) -> Run:
            machine = plugged if name == "plugin" else plain
            machine.owner.execute("cont")
            baseline = baselines.get(name)
            with (baseline.recording(machine) if baseline
                  else recording(qprof, machine, name)) as profile:
                timing = watch(subject, machine, RUN_LENGTH * effort.seconds)
            machine.owner.execute("stop")
            unprofiled.append(unprofiled_speed())
            return Run(profile, timing, timing.speed / statistics.mean(unprofiled[-2:]))

        results = alternate(CONTESTANTS, measure, effort.rounds)
    return results


def all_stacks(runs: Sequence[Run]) -> Counter[Stack]:
    return sum((each.profile.stacks for each in runs), Counter())


def leader(runs: Sequence[Run]) -> tuple[str, float]:
    """The function with the most samples of its own, and its share."""
    leaves: Counter[str] = Counter()
    for stack, count in all_stacks(runs).items():
        leaves[stack[-1]] += count
    name, count = leaves.most_common(1)[0]
    return name, count / leaves.total()


def against_truth(name: str, runs: Sequence[Run]) -> tuple[str, str]:
    stacks = all_stacks(runs)
    cycles = {phase: sum(each.timing.cycles[phase] for each in runs)
              for phase in runs[0].timing.cycles}
    return (
        f"{truth.misplaced(stacks, truth.Timing(0, cycles, 0)):.1%}",
        "no stacks" if name == POLLING else f"{truth.true_share('phases', stacks):.1%}",
    )


def against_plugin(runs: Sequence[Run], plugin: Sequence[Run]) -> tuple[str, str]:
    function, share = leader(runs)
    return f"{function} {share:.0%}", "yes" if function == leader(plugin)[0] else "no"


def costs(name: str, runs: Sequence[Run]) -> tuple[str, ...]:
    profiles = [each.profile for each in runs]
    return (
        name if name in (POLLING, GDB_LOOP) else f"qprof {name}",
        spread((each.rate for each in profiles), ",.0f"),
        spread((each.speed for each in runs), ".2f"),
        spread((each.start_seconds for each in profiles), ".2f"),
        "in its pauses" if name == GDB_LOOP
        else spread((each.naming_seconds for each in profiles), ".2f"),
        f"{all_stacks(runs).total():,}",
    )


def run(effort: Effort) -> None:
    effort = effort.halved()
    timed, untimed = [], []
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        for subject in subjects(qprof.folder / "demo"):
            results = compete(qprof, subject, effort)
            for name, runs in results.items():
                row = (subject.title, *costs(name, runs))
                if subject.progress == TIMING:
                    timed.append((*row, *against_truth(name, runs)))
                else:
                    untimed.append((*row, *against_plugin(runs, results["plugin"])))
    print(
        f"QEMU {VERSION}, one vCPU, {RATE:,} samples a second asked; median (range) of "
        f"{effort.rounds} runs.\nqprof keeps its default limit on pauses; the gdb loop lets the "
        f"guest run for {GDB_RUN_SECONDS * 1000:g} ms at a time.\nSpeed is against the unprofiled "
        "stretches around each run. Naming lasts from the end of sampling\nto the report; that of "
        "addr2line is scaled up from its first addresses. The last three columns\npool the runs. "
        "Chance alone misplaces about 1% of 5,000 samples, 3% of 500 and 10% of 50.\n"
    )
    header = ("Guest", "Profiler", "Samples a second", "Guest speed", "Start, s", "Naming, s",
              "Samples")
    print_table((*header, "Misplaced", "True stacks"), timed)
    print()
    print_table((*header, "Leading function", "As the plugin"), untimed)
