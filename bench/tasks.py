"""The guest's own names on Debian's kernel: how right they are, and what reading them costs."""

import contextlib
import math
import tempfile
import time
from pathlib import Path

from bench import goals
from bench.attached import SETTLE_SECONDS, SLICE_SECONDS, running, stopped
from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import exec_loop, linux, made_up, processes, qemu, sampling
from harness.qprof import Qprof

ON: tuple[str, ...] = ()
OFF = ("--task-name", "none")
DEFAULT_RATES = {"plugin": 4000, "direct": 1000}
SAMPLERS = tuple(DEFAULT_RATES)
HIGH_RATE = 40000
FILE_HEADER_BYTES = 12
PIECE_FRAME_BYTES = 10
# In both modes, and with no new process, since those make QEMU's speed drift as it translates them.
STEADY_SCRIPT = linux.AWAIT_ENTROPY + """
echo ready
while true; do
    i=0
    while [ $i -lt 20 ]; do read up < /proc/uptime; i=$((i + 1)); done
    echo turn
done
"""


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


def speed(machine: qemu.Machine) -> float:
    """Turns of the guest's loop in a second."""
    with running(machine):
        first = machine.serial.wait_for_line("^turn$", new=True).time
        time.sleep(SLICE_SECONDS)
        last = machine.serial.wait_for_line("^turn$", new=True).time
    return sum(first < line.time <= last for line in machine.serial.lines) / (last - first)


def plugin_costs(qprofs: list[Qprof], twins: list[qemu.Machine], effort: Effort) -> list[float]:
    """Seconds a sample. Both guests are recorded, one with names, and run in turns; then they swap.

    The rate is far above the default, so that the cost stands out from the noise.
    """
    halves, rates = [], []
    for named, plain in twins, twins[::-1]:
        with contextlib.ExitStack() as recordings:
            for qprof, machine, flags in zip(qprofs, (named, plain), (ON, OFF)):
                with running(machine):
                    recordings.enter_context(
                        sampling.recording(qprof, machine, "plugin", "-F", HIGH_RATE, *flags))
                    time.sleep(4 * SETTLE_SECONDS)
            speeds = alternate((named, plain), speed, round(2 * effort.rounds * effort.seconds))
        halves.append(ratios(speeds[named], speeds[plain]))
        rates.append(qprofs[0].report()["rate"])
    return [(1 - math.sqrt(first * second)) / min(rates) for first, second in zip(*halves)]


def direct_costs(qprof: Qprof, machine: qemu.Machine, effort: Effort) -> list[float]:
    """Seconds a sample, by how much longer the vCPU is held."""
    def hold(flags: tuple[str, ...]) -> float:
        with sampling.recording(qprof, machine, "direct", *flags):
            time.sleep(effort.seconds)
        report = qprof.report()
        return float(report["paused_seconds"] / sampling.total_of(report))

    with running(machine):
        holds = alternate((ON, OFF), hold, effort.rounds)
    return [named - plain for named, plain in zip(holds[ON], holds[OFF])]


def cost_cells(sampler: str, costs: list[float]) -> list[str]:
    shares = [cost * DEFAULT_RATES[sampler] for cost in costs]
    return [spread((cost * 1e6 for cost in costs), ".2f"),
            goals.at_most(f"{sampler}, the guest's time", shares, 0.01, ".2%")]


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        qprof = Qprof(Path(first))
        flags = sampling.qemu_flags(qprof, "plugin")
        with stopped(processes.guest(), effort, *flags) as machine, running(machine):
            print_shares(qprof, machine, effort)
            processes.start_short_processes(machine)
            print_short_processes(qprof, machine, effort)
            sizes = [size_cells(qprof, machine, sampler, effort) for sampler in SAMPLERS]
        steady = linux.guest(STEADY_SCRIPT)
        with stopped(steady, effort, *flags) as one, stopped(steady, effort, *flags) as other:
            costs = (plugin_costs([qprof, Qprof(Path(second))], [one, other], effort),
                     direct_costs(qprof, one, effort))
    print("\nWith names against `--task-name none`; median (range). Sizes are from that loop:\n")
    print_table(("Sampler", "More µs a sample", "At the default rate", "Bytes a sample",
                 "More bytes"),
                [(sampler, *cost_cells(sampler, cost), *size)
                 for sampler, cost, size in zip(SAMPLERS, costs, sizes)])
