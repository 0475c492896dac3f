"""What recording and reporting cost, and how that grows with samples, vCPUs and duration."""

import re
import struct
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from bench import goals
from bench.measure import (
    Effort, Usage, alternate, children_cpu_seconds, print_table, ratios, spread, usage_of,
)
from harness import bare, qemu, sampling, synthetic
from harness.process import Process
from harness.qprof import Qprof

VERSION = "11.1"
FILE_HEADER_BYTES = 12
PIECE_HEADER = struct.Struct("<BBI")
CHECKSUM_BYTES = 4
# For ten times the input, with a margin for the noise of short runs.
MAX_GROWTH = 12
# Strings, images, pages, locations, names and stacks, which grow with the code that has run.
CODE_PIECES = (0, 3, 4, 5, 6, 7)


@dataclass(frozen=True)
class Size:
    samples: int
    stacks: int
    cpus: int


@dataclass(frozen=True)
class Load:
    rate: int
    seconds: float
    cpus: int


@dataclass(frozen=True)
class Recorded:
    usage: Usage
    shared_megabytes: float
    samples: int
    bytes_a_sample: float


def bytes_by_piece(recording: Path) -> Counter[int]:
    data = recording.read_bytes()
    sizes: Counter[int] = Counter()
    offset = FILE_HEADER_BYTES
    while offset < len(data):
        kind, _, body = PIECE_HEADER.unpack_from(data, offset)
        size = PIECE_HEADER.size + body + CHECKSUM_BYTES
        offset += size
        sizes[kind] += size
    return sizes


def bytes_beyond_code(recording: Path) -> int:
    sizes = bytes_by_piece(recording)
    return recording.stat().st_size - sum(sizes[kind] for kind in CODE_PIECES)


def growth(case: str, runs: list[Usage], smaller: list[Usage]) -> tuple[str, ...]:
    """CPU time and peak memory, each followed by its ratio."""
    cells = []
    for field, style in ("cpu_seconds", ".3f"), ("megabytes", ".1f"):
        values, bases = ([getattr(each, field) for each in side] for side in (runs, smaller))
        what = f"{case}, growth in {field.replace('_', ' ')}"
        ratio = goals.at_most(what, ratios(values, bases), MAX_GROWTH, ".1f")
        cells += [spread(values, style), "" if runs == smaller else ratio]
    return tuple(cells)


def print_reports(qprof: Qprof, effort: Effort) -> None:
    small, million = Size(100_000, 5_000, 4), Size(1_000_000, 5_000, 4)
    # Each has a tenth of something in the size that it is compared with.
    cases = (
        ("Base", small, small),
        ("10 × duration", million, small),
        ("10 × vCPUs", replace(million, cpus=40), small),
        ("10 × duration and stacks", replace(million, stacks=50_000), small),
        ("10 × duration again", replace(million, samples=10_000_000), million),
    )
    files = {
        size: synthetic.write_recording(qprof.folder / title, size.samples, size.stacks, size.cpus)
        for title, size, _ in cases
    }
    results = alternate(
        list(files), lambda size: usage_of([qprof.program, "report", "-i", files[size]]),
        effort.rounds,
    )
    usages, case = results[replace(million, stacks=50_000)], "report of a million samples"
    goals.at_most(f"{case}, seconds", (each.seconds for each in usages), 0.5, ".3f")
    goals.at_most(f"{case}, MiB", (each.megabytes for each in usages), 100, ".1f")
    print(f"`report` on made-up recordings; median (range) of {effort.rounds} runs.\n"
          "Goals: a million samples in 0.5 s and 100 MB; ratios of at most about 10.\n")
    print_table(
        ("Case", "Samples", "Stacks", "Seconds", "CPU seconds", "Ratio", "Peak MiB", "Ratio"),
        (
            (title, f"{size.samples:,}", f"{size.stacks:,}",
             spread((each.seconds for each in results[size]), ".3f"),
             *growth(f"report, {title}", results[size], results[smaller]))
            for title, size, smaller in cases
        ),
    )


def resident_megabytes(record: Process) -> dict[str, float]:
    """The peak of each kind of memory, watched until the process ends."""
    peaks = {"Anon": 0.0, "Shmem": 0.0}
    while record.alive:
        status = Path(f"/proc/{record.pid}/status").read_text()
        for kind, kilobytes in re.findall(r"Rss(Anon|Shmem):\s+(\d+)", status):
            peaks[kind] = max(peaks[kind], int(kilobytes) / 1024)
        time.sleep(0.02)
    return peaks


def record(qprof: Qprof, load: Load) -> Recorded:
    guest = bare.guest("calls", "fp")
    flags = sampling.qemu_flags(qprof, "plugin")
    limit = 60 + load.seconds
    with qemu.Machine(guest, VERSION, smp=load.cpus, extra=flags, limit=limit) as machine:
        cpu_before = children_cpu_seconds()
        with qprof.start("record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", "plugin",
                         "-F", load.rate, "-d", load.seconds, limit=limit) as process:
            memory = resident_megabytes(process)
            if process.wait() != 0:
                raise RuntimeError(f"{load} failed:\n{process.stderr.text}")
        usage = Usage(load.seconds, children_cpu_seconds() - cpu_before, memory["Anon"], "")
    samples = qprof.report()["samples"]["total"]
    return Recorded(usage, memory["Shmem"], samples, bytes_beyond_code(qprof.data) / samples)


def print_recordings(qprof: Qprof, effort: Effort) -> None:
    base = Load(5_000, effort.seconds / 4, 1)
    fast = replace(base, rate=50_000)
    cases = (
        ("Base", base, base),
        ("10 × vCPUs", replace(base, cpus=10), base),
        ("10 × rate", fast, base),
        ("Then 10 × duration", replace(fast, seconds=10 * fast.seconds), fast),
    )
    results = alternate([load for _, load, _ in cases], lambda load: record(qprof, load),
                        effort.rounds)
    usages = {load: [each.usage for each in runs] for load, runs in results.items()}
    short, long = ([each.megabytes for each in usages[load]] for _, load, _ in cases[-2:])
    goals.at_most("record, own memory at 10 × duration", ratios(long, short), 1.5, ".1f")
    print(
        f"\n`record` itself, with the plugin on QEMU {VERSION}, from {base.rate:,} Hz for "
        f"{base.seconds:g} s; median (range) of {effort.rounds} runs.\nThe guest has few distinct "
        "stacks. Goals: 8 bytes a sample beyond stacks, names and code;\nratios of at most about "
        "10; no more memory of its own for a longer recording. What it shares\nwith the plugin "
        "has a fixed size, and counts here as far as it has been used.\n"
    )
    print_table(
        ("Case", "Samples", "Bytes a sample", "CPU seconds", "Ratio", "Own MiB", "Ratio",
         "Shared MiB"),
        (
            (title, spread((each.samples for each in results[load]), ",.0f"),
             goals.at_most(f"record, {title}, bytes a sample",
                           (each.bytes_a_sample for each in results[load]), 8, ".2f"),
             *growth(f"record, {title}", usages[load], usages[smaller]),
             spread((each.shared_megabytes for each in results[load]), ".1f"))
            for title, load, smaller in cases
        ),
    )


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        print_reports(qprof, effort)
        print_recordings(qprof, effort.halved())
