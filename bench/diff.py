"""How often `qprof diff` flags what did not change, and whether it finds what did."""

import itertools
import json
import os
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from bench import goals
from bench.measure import Effort, alternate, print_table
from harness import bare, demo, linux, load, qemu, sampling
from harness.files import ROOT
from harness.qprof import Qprof

VERSION = "10.0"
PAIRS = 20
BOOTS = 7  # The fewest that make 20 different pairs.
TRIALS = 10
SIDE = 4  # Recordings on each side of a trial.
# A recording of the shares guest takes --seconds, at this rate.
SHARES_RATE = 10_000
SUBJECT = "shares_subject"
MINOR = "shares_minor"
DEMO_RUNS = 2
FIXES = {
    "regions=tree": "regions_find_in_list",
    "zones=arithmetic": "zones_find_by_scan",
    "hpet=whole": "hpet_read_halves",
}
# Processes, files and pipes, which spread the time over hundreds of functions.
LINUX_SCRIPT = """
echo ready
while true; do
    dd if=/dev/zero of=/tmp/data bs=1k count=500 status=none
    cat /tmp/data | wc -c > /dev/null
    find /sys/kernel /proc/1 > /dev/null 2>&1
    rm /tmp/data
done
"""

Side = Sequence[Path]
Rows = dict[str, Any]  # A comparison's functions, by name.


def new_path(qprof: Qprof) -> Path:
    return qprof.folder / f"{len(list(qprof.folder.glob('*.data')))}.data"


def record_shares(qprof: Qprof, option: str, effort: Effort) -> Path:
    guest = bare.guest(f"shares {option}")
    path = new_path(qprof)
    qprof.run("record", "-o", path, "-F", SHARES_RATE, "--start-on", guest.ready,
              "-d", effort.seconds, "--", *qemu.command(guest, VERSION))
    return path


def record_demo(qprof: Qprof, option: str) -> Path:
    path = new_path(qprof)
    env = {
        "DEMO_DIR": str(qprof.folder / "demo"),
        "PATH": f"{qemu.binary(VERSION).parent}:{os.environ['PATH']}",
    }
    command = [str(ROOT / "demo" / "run"), "idle=1", *option.split()]
    window = ("--start-on", "run 1 begins", "--stop-on", f"run {DEMO_RUNS} ends")
    qprof.run("record", "-o", path, *window, "--", *command, env=env)
    return path


def record_linux_when_busy(qprof: Qprof, effort: Effort) -> Path:
    guest = linux.guest(LINUX_SCRIPT)
    path = new_path(qprof)
    seconds = 2 * effort.seconds
    with qemu.Machine(guest, VERSION, extra=sampling.qemu_flags(qprof, "plugin")) as machine:
        with load.busy_host(60 + seconds):
            qprof.run("record", "-o", path, "-k", guest.elf, "--qmp", machine.qmp, "-d", seconds)
    return path


def compare(qprof: Qprof, sides: Iterable[tuple[Side, Side]]) -> list[Rows]:
    outputs = (qprof.run("diff", "--json", *before, "vs", *after).stdout for before, after in sides)
    return [{row["name"]: row for row in json.loads(text)["functions"]} for text in outputs]


def compare_pairs(qprof: Qprof, pairs: Iterable[tuple[Path, Path]]) -> list[Rows]:
    return compare(qprof, (([before], [after]) for before, after in pairs))


def compare_identical(qprof: Qprof, paths: Side) -> list[Rows]:
    return compare_pairs(qprof, itertools.islice(itertools.combinations(paths, 2), PAIRS))


def flagged(rows: Rows) -> list[str]:
    return [f"{name} {row['verdict']}" for name, row in rows.items() if row["verdict"] != "same"]


def describe(case: str, results: list[Rows], expected: str | None = None) -> list[str]:
    """The goal is to find the expected flag 8 times in 10, or without one, to flag 1 in 20."""
    flags = [flagged(rows) for rows in results]
    others = Counter(flag for found in flags for flag in found if flag != expected)
    alarms, finds = sum(map(bool, flags)), sum(expected in found for found in flags)
    if expected:
        least = 0.8 * len(results)
        counts = [str(alarms), goals.at_least(f"{case}, found", finds, least, "g"),
                  str(flags.count([expected]))]
    else:
        most = max(len(results) // 20, 1)
        counts = [goals.at_most(f"{case}, false alarms", alarms, most, "g"), "", ""]
    unsettled = sum(any("recordings_needed" in row for row in rows.values()) for rows in results)
    return [case, str(len(results)), *counts, str(unsettled),
            ", ".join(f"{flag} ({count})" for flag, count in others.most_common(5))]


def share_of(function: str, results: list[Rows], side: str) -> str:
    return f"{statistics.median(rows[function][side] for rows in results):.2%}"


def shares_rows(qprof: Qprof, effort: Effort) -> list[list[str]]:
    plain, halved = alternate(
        ("", "minor=halved"), lambda option: record_shares(qprof, option, effort), TRIALS * SIDE
    ).values()
    doubled = [record_shares(qprof, "subject=doubled", effort) for _ in range(BOOTS)]
    turns = [slice(start, start + SIDE) for start in range(0, len(plain), SIDE)]
    small = compare(qprof, ((plain[turn], halved[turn]) for turn in turns))
    large = compare_pairs(qprof, zip(plain[-PAIRS:], itertools.cycle(doubled)))
    print(f"QEMU {VERSION}, a boot for each recording. The doubled function has "
          f"{share_of(SUBJECT, large, 'before')} before.\nThe halved one goes from "
          f"{share_of(MINOR, small, 'before')} to {share_of(MINOR, small, 'after')}.\n")
    quartets = [(plain[first], plain[second]) for first, second in itertools.pairwise(turns)]
    return [
        describe("Identical runs", compare_pairs(qprof, zip(plain[::2], plain[1::2]))),
        describe(f"Identical runs, {SIDE} a side", compare(qprof, quartets)),
        describe("A large function doubled", large, f"{SUBJECT} slower"),
        describe(f"A small function halved, {SIDE} a side", small, f"{MINOR} faster"),
    ]


def demo_rows(qprof: Qprof, effort: Effort) -> list[list[str]]:
    plain = [record_demo(qprof, "") for _ in range(max(effort.rounds, 2))]
    rows = [describe("Demo, identical runs", compare_identical(qprof, plain))]
    for fix, function in FIXES.items():
        fixed = [record_demo(qprof, fix) for _ in range(2)]
        results = compare_pairs(qprof, itertools.product(plain, fixed))
        rows.append(describe(f"Demo, `{fix}`", results, f"{function} faster"))
    return rows


def busy_rows(qprof: Qprof, effort: Effort) -> list[list[str]]:
    with load.busy_host(60 * BOOTS):
        demos = [record_demo(qprof, "") for _ in range(BOOTS)]
    kernels = [record_linux_when_busy(qprof, effort) for _ in range(BOOTS)]
    return [
        describe("Busy host, demo, identical runs", compare_identical(qprof, demos)),
        describe("Busy host, Linux, identical runs", compare_identical(qprof, kernels)),
    ]


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        demo.build(qprof.folder / "demo")
        rows = shares_rows(qprof, effort) + demo_rows(qprof, effort) + busy_rows(qprof, effort)
    print_table(
        ("Case", "Trials", "Flag any", "Flag the one", "It alone", "Unsettled", "Other flags"), rows
    )
