"""Kills qprof at random moments, and counts the guests that stay frozen."""

import argparse
import random
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import faults
from harness.qprof import Qprof

KILLS_PER_GUEST = 20
COLUMNS = ("kills", "in set-up", "frozen", "left something", "unreadable")


def kill_repeatedly(subject: faults.Subject, count: int, dice: random.Random) -> Counter[str]:
    """Stops at the first kill that spoils the guest."""
    tally: Counter[str] = Counter()
    setup_seconds = subject.time_setup()
    for _ in range(count):
        number = signal.SIGKILL if dice.random() < 0.75 else dice.choice(faults.ENDING_SIGNALS)
        subject.qprof.data.unlink(missing_ok=True)
        sampled = subject.signal_at_random(number, setup_seconds, dice)
        amiss = subject.settle()
        tally["kills"] += 1
        tally["in set-up"] += not sampled
        if subject.qprof.data.exists():
            tally["unreadable"] += subject.qprof.run("report", status=None).returncode != 0
        if amiss:
            print(f"{subject.sampler}, {number.name}: {', '.join(amiss)}", file=sys.stderr)
            tally["frozen"] += subject.machine.owner.status() != "running"
            tally["left something"] += bool(subject.leftovers())
            break
    return tally


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.kills", description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="kills in all (default 1,000)")
    count = parser.parse_args().count
    if count < 1:
        parser.error("--count must be at least 1")
    dice = random.Random()
    total: Counter[str] = Counter()
    print_row("sampler", *COLUMNS)
    print_row(*["---"] * (len(COLUMNS) + 1))
    for index, (sampler, arch) in enumerate(faults.TARGETS):
        share = len(range(index, count, len(faults.TARGETS)))
        tally: Counter[str] = Counter()
        while (left := share - tally["kills"]) > 0:
            with tempfile.TemporaryDirectory() as folder:
                turn = tally["kills"] // KILLS_PER_GUEST
                subject = faults.Subject(Qprof(Path(folder)), sampler, arch, turn)
                with subject.machine:
                    tally += kill_repeatedly(subject, min(left, KILLS_PER_GUEST), dice)
        print_row(f"{sampler}, {arch}", *(tally[column] for column in COLUMNS))
        total += tally
    print_row("all", *(total[column] for column in COLUMNS))
    if total["frozen"] or total["left something"] or total["unreadable"]:
        sys.exit("some kills did harm")


if __name__ == "__main__":
    main()
