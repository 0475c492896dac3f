"""The guest's own names on Debian's kernel: how right they are, and what reading them costs."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench import goals
from bench.attached import SETTLE_SECONDS, running, stopped
from bench.measure import Effort, alternate, print_table, spread
from harness import exec_loop, linux, made_up, processes, qemu, sampling
from harness.files import ROOT, built
from harness.qprof import Qprof

ON: tuple[str, ...] = ()
OFF = ("--task-name", "none")
DEFAULT_RATES = {"plugin": 4000, "direct": 1000}
SAMPLERS = tuple(DEFAULT_RATES)
GAPS_RATE = 5000  # What tests/programs/gaps.c expects.
FILE_HEADER_BYTES = 12
PIECE_FRAME_BYTES = 10


def print_shares(qprof: Qprof, machine: qemu.Machine, effort: Effort) -> None:
    rows = []
    for sampler in SAMPLERS:
        with sampling.recording(qprof, machine, sampler):
            before = processes.run_times(machine)
            time.sleep(4 * effort.seconds)
            truth = processes.run_times(machine) - before
        counts = processes.sampled(qprof)
        for (name, pid), ns in truth.items():
            true, seen = ns / truth.total(), counts[name, pid] / counts.total()
            error = goals.at_most(f"{sampler}, error of {pid}", abs(seen - true), 0.02, ".1%")
            rows.append((sampler, name, str(pid), f"{true:.1%}", f"{seen:.1%}", error))
    print("Two copies of one program and a stripped gzip, against the guest's scheduler:\n")
    print_table(("Sampler", "Process", "pid", "True share", "Sampled", "Error"), rows)


def print_short_processes(qprof: Qprof, machine: qemu.Machine, effort: Effort) -> None:
    root = processes.write_sysroot(qprof.folder / "root")
    rows = []
    for sampler in SAMPLERS:
        with sampling.recording(qprof, machine, sampler, "--symbol-dir", root):
            time.sleep(4 * effort.seconds)
        share, judged = processes.share_named_rightly(qprof, exec_loop.PROGRAMS)
        counts = processes.sampled(qprof)
        named = sum(count for (_, pid), count in counts.items() if pid is not None) / counts.total()
        rows.append((
            sampler, goals.at_least(f"{sampler}, samples with a pid", named, 0.98, ".2%"),
            f"{judged:,}", goals.at_least(f"{sampler}, named rightly", share, 0.98, ".2%"),
        ))
    print("\nA loop of short processes:\n")
    print_table(("Sampler", "With a name and pid", "Showing their program", "Named after it"), rows)


def bytes_per_sample(qprof: Qprof) -> float:
    """Of the samples with their labels, and of the tasks' names and ids as if uncompressed.

    Code pages, stacks and the names of functions would only add noise.
    """
    data, at, total = qprof.data.read_bytes(), FILE_HEADER_BYTES, 0
    while at < len(data):
        size = int.from_bytes(data[at + 2:at + 6], "little") + PIECE_FRAME_BYTES
        total += size if data[at] == made_up.SAMPLES else 0
        at += size
    report = qprof.report("--by", "thread", "--idle")
    texts = {str(row[key]) for row in report["threads"] if row["tid"] for key in ("name", "tid")}
    return (total + sum(len(text) + 1 for text in texts)) / sampling.total_of(report)


def size_cells(qprof: Qprof, machine: qemu.Machine, sampler: str, effort: Effort) -> list[str]:
    def record(flags: tuple[str, ...]) -> float:
        with sampling.recording(qprof, machine, sampler, *flags):
            time.sleep(2 * effort.seconds)
        return bytes_per_sample(qprof)

    sizes = alternate((ON, OFF), record, effort.halved().rounds)
    growths = [named - plain for named, plain in zip(sizes[ON], sizes[OFF])]
    return [spread(sizes[ON], ".2f"), goals.at_most(f"{sampler}, more bytes", growths, 2, ".2f")]


def gaps_guest() -> qemu.Guest:
    source = ROOT / "tests/programs/gaps.c"
    program = built("gaps", [source], lambda output: subprocess.check_call(
        ["gcc", "-O1", "-static", source, "-o", output]))
    return linux.guest(linux.AWAIT_ENTROPY + "echo ready\n/bin/gaps\n", {"bin/gaps": program})


def gap_seconds(qprof: Qprof, machine: qemu.Machine, sampler: str, *flags: str) -> float:
    """For how long a sample keeps the guest from running, by the guest's own cycle counter."""
    with sampling.recording(qprof, machine, sampler, "-F", GAPS_RATE, *flags):
        time.sleep(2 * SETTLE_SECONDS)
        gaps = [int(machine.serial.wait_for(r"^gap (\d+)$", new=True)[1]) for _ in range(6)]
    return statistics.median(gaps) / 1e9


def cost_cells(qprof: Qprof, machine: qemu.Machine, sampler: str, effort: Effort) -> list[str]:
    gaps = alternate((ON, OFF), lambda flags: gap_seconds(qprof, machine, sampler, *flags),
                     effort.rounds)
    shares = [(named - plain) * DEFAULT_RATES[sampler] for named, plain in zip(gaps[ON], gaps[OFF])]
    return [*(spread((gap * 1e6 for gap in gaps[flags]), ".1f") for flags in (OFF, ON)),
            goals.at_most(f"{sampler}, the guest's time", shares, 0.01, ".2%")]


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        flags = sampling.qemu_flags(qprof, "plugin")
        with stopped(processes.guest(), effort, *flags) as machine, running(machine):
            print_shares(qprof, machine, effort)
            processes.start_short_processes(machine)
            print_short_processes(qprof, machine, effort)
            sizes = [size_cells(qprof, machine, sampler, effort) for sampler in SAMPLERS]
        with stopped(gaps_guest(), effort, *flags) as machine, running(machine):
            costs = [cost_cells(qprof, machine, sampler, effort) for sampler in SAMPLERS]
    print("\nWith names against `--task-name none`; median (range). Sizes are from that loop:\n")
    print_table(("Sampler", "µs a sample, without", "With", "More time at the default rate",
                 "Bytes a sample", "More bytes"),
                [(sampler, *cost, *size) for sampler, cost, size in zip(SAMPLERS, costs, sizes)])
