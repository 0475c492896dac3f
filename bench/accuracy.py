"""How true a profile is without the plugin, attached to a guest that times its own phases."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, spread
from harness import bare, qemu, sampling, truth
from harness.qprof import Qprof

RATE = 5000
GUESTS = (
    ("7.2", "x86_64"),
    ("7.2", "aarch64"),
    ("11.1", "x86_64"),
    ("11.1", "aarch64"),
    ("11.1", "riscv64"),
)
PAUSING = ("gdb", "qmp")
# The part of --seconds that a run takes.
LENGTHS = {"direct": 1.0, "gdb": 0.3, "qmp": 0.3}


@dataclass(frozen=True)
class Run:
    misplaced: float
    true_stacks: float
    rate: float
    paused_ms: float


def paused_ms(machine: qemu.Machine) -> float:
    """Since the last call, by the times that QEMU gives its own events."""
    machine.owner.status()
    signs = {"STOP": -1, "RESUME": 1}
    microseconds: int = sum(
        signs.get(event["event"], 0)
        * (event["timestamp"]["seconds"] * 10**6 + event["timestamp"]["microseconds"])
        for event in machine.owner.events
    )
    machine.owner.events.clear()
    return microseconds / 1000


def record(qprof: Qprof, machine: qemu.Machine, sampler: str, effort: Effort) -> Run:
    paused_ms(machine)
    with sampling.recording(qprof, machine, sampler, "-F", RATE):
        # From one of the guest's reports to another, so that its account covers the samples.
        start = machine.serial.wait_for_line("^timing:", new=True).time
        time.sleep(LENGTHS[sampler] * effort.seconds)
        end = machine.serial.wait_for_line("^timing:", new=True).time
    stacks = qprof.folded()
    return Run(
        misplaced=truth.misplaced(stacks, truth.timing(machine.serial, start, end)),
        true_stacks=truth.true_share("phases", stacks),
        rate=qprof.report()["rate"],
        paused_ms=paused_ms(machine),
    )


def compare(
    qprof: Qprof, version: str, arch: str, samplers: tuple[str, ...], effort: Effort
) -> list[tuple[str, ...]]:
    """A row for each of the samplers, which take turns on one guest."""
    limit = 60 + 10 * effort.rounds * effort.seconds
    with qemu.Machine(bare.guest("phases", "fp", arch), version, limit=limit) as guest:
        guest.serial.wait_for("^timing:")
        results = alternate(
            samplers, lambda sampler: record(qprof, guest, sampler, effort), effort.rounds
        )
    direct, case = results.pop("direct"), f"direct, QEMU {version}, {arch}"
    judged: tuple[str, ...] = (
        version,
        arch,
        "direct",
        goals.at_most(f"{case}, misplaced", (each.misplaced for each in direct), 0.02, ".1%"),
        goals.at_least(f"{case}, true stacks", (each.true_stacks for each in direct), 0.98, ".1%"),
        spread((each.rate for each in direct), ",.0f"),
        goals.at_most(f"{case}, ms paused", (each.paused_ms for each in direct), 100, ".0f"),
    )
    return [judged] + [
        (
            version,
            arch,
            sampler,
            spread((each.misplaced for each in runs), ".1%"),
            spread((each.true_stacks for each in runs), ".1%"),
            spread((each.rate for each in runs), ",.0f"),
            "-",
        )
        for sampler, runs in results.items()
    ]


def run(effort: Effort) -> None:
    effort = effort.halved()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        for version, arch in GUESTS:
            # `peers` has the other samplers on the newest QEMU.
            pausing = PAUSING if version == "7.2" else ()
            rows += compare(qprof, version, arch, ("direct", *pausing), effort)
    print(
        f"{RATE:,} samples a second asked; median (range) of {effort.rounds} runs. Chance alone "
        "misplaces about 1% of\n5,000 samples and 3% of 500. gdb and qmp may pause the guest for "
        "half of the time.\nGoals for direct: at most 2% misplaced, at least 98% true stacks, "
        "under 100 ms of set-up pauses.\n"
    )
    print_table(
        ("QEMU", "Guest", "Sampler", "Misplaced", "True stacks", "Rate reached", "Set-up, ms"),
        rows,
    )
