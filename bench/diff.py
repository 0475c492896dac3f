"""How often `qprof diff` flags what did not change, and whether it finds what did."""

import itertools
import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.measure import Effort, alternate, print_table, spread
from harness import bare, demo, qemu
from harness.files import ROOT
from harness.qprof import Qprof

VERSION = "10.0"
PAIRS = 20
BOOTS = 7  # The fewest that make 20 different pairs.
SUBJECT = "shares_subject"
DEMO_RUNS = 3
FIXES = {
    "regions=tree": "regions_find_in_list",
    "zones=arithmetic": "zones_find_by_scan",
    "hpet=whole": "hpet_read_halves",
}

Pairs = Sequence[tuple[Path, Path]]


def new_path(qprof: Qprof) -> Path:
    return qprof.folder / f"{len(list(qprof.folder.glob('*.data')))}.data"


def record_shares(qprof: Qprof, option: str, seconds: float) -> Path:
    guest = bare.guest(f"shares {option}")
    path = new_path(qprof)
    window = ("--start-on", guest.ready, "-d", str(seconds))
    qprof.run("record", "-o", path, *window, "--", *qemu.command(guest, VERSION))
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


def compare(qprof: Qprof, pairs: Pairs) -> list[dict[str, Any]]:
    """For each pair, the rows by name."""
    results = (json.loads(qprof.run("diff", "--json", *pair).stdout) for pair in pairs)
    return [{row["name"]: row for row in result["functions"]} for result in results]


def flagged(rows: dict[str, Any]) -> list[str]:
    return [f"{name} {row['verdict']}" for name, row in rows.items() if row["verdict"] != "same"]


def describe(case: str, results: list[dict[str, Any]], expected: str | None) -> list[str]:
    flags = [flagged(rows) for rows in results]
    others = Counter(flag for found in flags for flag in found if flag != expected)
    return [
        case,
        str(len(results)),
        str(sum(map(bool, flags))),
        str(sum(expected in found for found in flags)) if expected else "",
        str(flags.count([expected])) if expected else "",
        ", ".join(f"{flag} ({count})" for flag, count in others.most_common()),
    ]


def shares_rows(qprof: Qprof, effort: Effort) -> list[list[str]]:
    plain, doubled = alternate(
        ("", "subject=doubled"), lambda option: record_shares(qprof, option, effort.seconds), BOOTS
    ).values()
    pairs = list(itertools.combinations(range(BOOTS), 2))[:PAIRS]
    identical = compare(qprof, [(plain[i], plain[j]) for i, j in pairs])
    changed = compare(qprof, [(plain[j], doubled[i]) for i, j in pairs])
    share = spread((rows[SUBJECT]["before"] for rows in changed), ".1%")
    print(f"QEMU {VERSION}, a boot for each recording. The doubled function's share: {share}.\n")
    return [
        describe("Identical runs", identical, None),
        describe("One function doubled", changed, f"{SUBJECT} slower"),
    ]


def demo_rows(qprof: Qprof, effort: Effort) -> list[list[str]]:
    demo.build(qprof.folder / "demo")
    plain = [record_demo(qprof, "") for _ in range(max(effort.rounds, 2))]
    identical = compare(qprof, list(itertools.combinations(plain, 2)))
    rows = [describe("Demo, identical runs", identical, None)]
    for fix, function in FIXES.items():
        fixed = [record_demo(qprof, fix) for _ in range(2)]
        results = compare(qprof, list(itertools.product(plain, fixed)))
        rows.append(describe(f"Demo, `{fix}`", results, f"{function} faster"))
    return rows


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        rows = shares_rows(qprof, effort) + demo_rows(qprof, effort)
    print_table(("Case", "Pairs", "Flag any", "Flag the one", "It alone", "Other flags"), rows)
