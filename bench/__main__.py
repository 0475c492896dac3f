"""Runs the benchmarks that are named, or all of them."""

import argparse
import sys
import time
import traceback
from collections.abc import Callable

from bench import (
    accuracy, attached, audit, calls, clocks, cost, diff, growth, instructions, kvm, linux, page,
    peers, plugin, scale, stacks, stripped, symbols, tasks, waits,
)
from bench.goals import conclude, take_missed
from bench.measure import Effort

BENCHMARKS: dict[str, Callable[[Effort], None]] = {
    "peers": peers.run,
    "accuracy": accuracy.run,
    "attached": attached.run,
    "audit": audit.run,
    "calls": calls.run,
    "clocks": clocks.run,
    "cost": cost.run,
    "diff": diff.run,
    "growth": growth.run,
    "instructions": instructions.run,
    "kvm": kvm.run,
    "linux": linux.run,
    "page": page.run,
    "plugin": plugin.run,
    "scale": scale.run,
    "stacks": stacks.run,
    "stripped": stripped.run,
    "symbols": symbols.run,
    "tasks": tasks.run,
    "waits": waits.run,
}


def run_one(name: str, effort: Effort) -> list[str]:
    """Returns the goals that it missed. A failure must not cost the other benchmarks their turn."""
    print(f"## {name}\n", flush=True)
    started = time.monotonic()
    failures = []
    try:
        BENCHMARKS[name](effort)
    except Exception as error:
        traceback.print_exc()
        failures.append(f"did not finish ({type(error).__name__})")
    outcome = "failed after" if failures else "took"
    print(f"\n`{name}` {outcome} {time.monotonic() - started:.0f} s.\n", flush=True)
    return [f"{name}: {problem}" for problem in take_missed() + failures]


def main() -> None:
    if sys.argv[1:3] == ["audit", "--"]:
        audit.run_on(sys.argv[3:])
        conclude(take_missed())
        return
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=5,
                        help="runs of each contestant; long benchmarks make half as many")
    parser.add_argument("--seconds", type=float, default=2, help="scales the length of a run")
    options = parser.parse_args()
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is called {name}; choose from {', '.join(BENCHMARKS)}")
    if options.rounds < 1 or options.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    effort = Effort(options.rounds, options.seconds)
    started = time.monotonic()
    problems = [each for name in options.names or BENCHMARKS for each in run_one(name, effort)]
    print(f"In all, {(time.monotonic() - started) / 60:.1f} minutes.", flush=True)
    conclude(problems)


if __name__ == "__main__":
    main()
