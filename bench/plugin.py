"""The plugin sampler: how true it is, and how fast it can go."""

import tempfile
import time
from pathlib import Path

from bench import goals
from bench.measure import Effort, print_table
from harness import bare, qemu, sampling, truth
from harness.qprof import Qprof

VERSION = "11.1"
ARCHITECTURES = ("x86_64", "aarch64", "riscv64")
RATE = 10_000
TRUTH_SAMPLES = 50_000
RATES = (1_000, 10_000, 50_000, 100_000, 200_000)
HIGHEST_PROMISED_RATE = 50_000


def started(qprof: Qprof, guest: qemu.Guest, sampler: str, effort: Effort) -> qemu.Machine:
    limit = 120 + 20 * effort.rounds * effort.seconds
    return qemu.Machine(guest, VERSION, extra=sampling.qemu_flags(qprof, sampler), limit=limit)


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
        print_rates(qprof, effort)
