"""What each sampler delivers and what it costs, on the guest that times its own phases."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import bare, qemu, truth
from harness.process import Argument, Output
from harness.qprof import Qprof

VERSION = "10.0"
# Time for the guest to boot, and for QEMU to translate its workload.
WARM_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Setting:
    sampler: str
    rate: int


@dataclass(frozen=True)
class Run:
    speed: float
    rate: float = 0
    paused: float = 0
    misplaced: float = 0


UNPROFILED = Setting("none", 0)
SETTINGS = (
    Setting("plugin", 1000),
    Setting("plugin", 10000),
    Setting("direct", 10000),
    Setting("gdb", 1000),
    Setting("qmp", 1000),
)


def run_unprofiled(guest: qemu.Guest, seconds: float) -> Run:
    with qemu.Machine(guest, VERSION) as machine:
        time.sleep(WARM_UP_SECONDS + seconds)
        return Run(last_stretch(machine.serial, seconds).speed)


def last_stretch(serial: Output, seconds: float) -> truth.Timing:
    return truth.timing(serial, start=serial.lines[-1].time - seconds)


def run_profiled(guest: qemu.Guest, setting: Setting, seconds: float) -> Run:
    options: list[Argument] = [
        "--sampler", setting.sampler, "-F", setting.rate, "-D", WARM_UP_SECONDS, "-d", seconds,
    ]
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        with qprof.start("record", *options, "--", *qemu.command(guest, VERSION)) as record:
            if record.wait() != 0:
                raise RuntimeError(f"{setting} failed:\n{record.stderr.text}")
        # QEMU ends with the recording, so the guest's last reports are those of the sampled time.
        timing = last_stretch(record.stdout, seconds)
        report = qprof.report()
        return Run(
            speed=timing.speed,
            rate=report["samples"]["total"] / report["seconds"],
            paused=report["paused_seconds"] / report["seconds"],
            misplaced=truth.misplaced(qprof.folded(), timing),
        )


def run(effort: Effort) -> None:
    guest = bare.guest("phases", "fp")

    def measure(setting: Setting) -> Run:
        if setting == UNPROFILED:
            return run_unprofiled(guest, effort.seconds)
        return run_profiled(guest, setting, effort.seconds)

    results = alternate((UNPROFILED, *SETTINGS), measure, effort.rounds)
    baseline = [each.speed for each in results.pop(UNPROFILED)]
    print(
        f"QEMU {VERSION}, {guest.arch}, one vCPU; median (range) of {effort.rounds} runs of "
        f"{effort.seconds:g} s.\nSlowdown is the time that the guest's work takes, against the "
        f"same round's unprofiled run.\nUnprofiled: {spread(baseline, '.0f')} rounds a second.\n"
    )
    print_table(
        ("Sampler", "Rate asked", "Rate reached", "Slowdown", "Paused", "Misplaced"),
        (
            (
                setting.sampler,
                f"{setting.rate:,}",
                spread((each.rate for each in runs), ",.0f"),
                spread(ratios(baseline, (each.speed for each in runs)), ".2f"),
                spread((each.paused for each in runs), ".1%"),
                spread((each.misplaced for each in runs), ".1%"),
            )
            for setting, runs in results.items()
        ),
    )
