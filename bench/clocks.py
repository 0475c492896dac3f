"""Whether shares stay true when the host is busy, and when the guest keeps its own time."""

import contextlib
import statistics
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, spread
from harness import bare, load, qemu, sampling, small, truth
from harness.qprof import Qprof

VERSION = "11.1"
SAMPLERS = ("plugin", "direct")
SECONDS = {"plugin": 3, "direct": 5}  # For each of --seconds.
Shares = Mapping[str, float]


def distance(first: Shares, second: Shares) -> float:
    """The share that would have to move to make the two alike."""
    return sum(abs(first.get(key, 0) - second.get(key, 0)) for key in {*first, *second}) / 2


def spinner_rows(qprof: Qprof, kernel_options: str, effort: Effort) -> list[list[str]]:
    flags = sampling.qemu_flags(qprof, "plugin")

    def measure(sampler: str) -> tuple[float, float]:
        qprof.run("record", "--qmp", machine.qmp, "--sampler", sampler, "-d", 3 * effort.seconds)
        samples = qprof.report()["samples"]
        return samples["user"] / samples["total"], sampling.stolen_share(qprof.report())

    guest = load.spinning_guest(kernel_options)
    with qemu.Machine(guest, VERSION, smp=4, extra=flags, limit=600) as machine:
        load.confine(machine.pid, load.CORES[:2])
        results = alternate(SAMPLERS, measure, effort.halved().rounds)
    return [
        [f"Four spinning vCPUs on two cores: user time {kernel_options}", sampler,
         goals.at_least(f"{sampler}, user time {kernel_options}", (user for user, _ in runs), 0.95,
                        ".1%"),
         spread((stolen for _, stolen in runs), ".0%")]
        for sampler, runs in results.items()
    ]


def phase_shares(qprof: Qprof) -> Shares:
    shares = dict.fromkeys((*truth.PHASES, "other"), 0.0)
    for name, share in sampling.self_shares(qprof.report()).items():
        shares[truth.PHASE_OF_FUNCTION.get(name, "other")] += share
    return shares


def phases_alone(shares: Shares) -> Shares:
    """Between its phases the guest prints. On a busy host the reader of its console then takes the
    vCPU's core for each byte, and those switches are real work for QEMU's thread.
    """
    return {phase: shares[phase] / (1 - shares["other"]) for phase in truth.PHASES}


def busy_rows(qprof: Qprof, sampler: str, effort: Effort) -> list[list[str]]:
    def measure(busy: bool) -> tuple[Shares, float]:
        with load.busy_host() if busy else contextlib.nullcontext():
            # At the default rate. Twice as long on the busy host, where most of it is stolen.
            qprof.run("record", "-k", machine.guest.elf, "--qmp", machine.qmp, "--sampler", sampler,
                      "-d", effort.seconds * SECONDS[sampler] * (1 + busy))
        return phase_shares(qprof), sampling.stolen_share(qprof.report())

    flags = sampling.qemu_flags(qprof, sampler)
    with qemu.Machine(bare.guest("phases"), VERSION, extra=flags, limit=900) as machine:
        quiet, busy = alternate((False, True), measure, effort.halved().rounds).values()
    pairs = [(first, second) for (first, _), (second, _) in zip(quiet, busy)]
    misplaced = (distance(*pair) for pair in pairs)
    return [
        ["Phases on a busy host: misplaced against a quiet one", sampler,
         goals.at_most(f"{sampler}, misplaced on a busy host", misplaced, 0.02, ".1%"),
         f"{statistics.median(stolen for _, stolen in busy):.0%}"],
        ["The same without the guest's printing", sampler,
         spread((distance(*map(phases_alone, pair)) for pair in pairs), ".1%"), ""],
    ]


def icount_row(qprof: Qprof, name: str, guest: qemu.Guest, effort: Effort) -> list[str]:
    flags = [*sampling.qemu_flags(qprof, "plugin"), "-icount", "shift=0"]
    with qemu.Machine(guest, VERSION, extra=flags, wait=bool(guest.ready)) as machine:
        with sampling.recording(qprof, machine, "plugin", "-F", 100_000):
            sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 30_000)
        sampled = sampling.self_shares(qprof.report())
        qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "-e", "instructions",
                  "-d", effort.seconds)
    misplaced = distance(sampled, sampling.self_shares(qprof.report()))
    return [f"Under `-icount`, {name}: misplaced against instruction counts", "plugin",
            goals.at_most(f"-icount, {name}", misplaced, 0.02, ".1%"), ""]


def run(effort: Effort) -> None:
    guests = {
        "Cortex-M3 with a timer": small.guest("calls.c timer.c", "m3 gcc cfi"),
        "riscv64 with a timer": small.guest("calls.c timer.c", "riscv64 clang cfi"),
        "phases on x86-64": bare.guest("phases"),
    }
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        # With the HPET for its clock, the kernel spins while another vCPU reads that.
        # With nohz_full, three of the four vCPUs take next to no timer interrupts.
        rows = [row for options in ("", "tsc=reliable", "tsc=reliable nohz_full=1-3")
                for row in spinner_rows(qprof, options, effort)]
        rows += [row for sampler in SAMPLERS for row in busy_rows(qprof, sampler, effort)]
        rows += [icount_row(qprof, name, guest, effort) for name, guest in guests.items()]
    print("A busy host runs twice as many spinning threads as it has cores.\n")
    print_table(("Case", "Sampler", "Result", "Stolen"), rows)
