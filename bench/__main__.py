"""Runs the benchmarks that are named, or all of them."""

import argparse
from collections.abc import Callable

from bench import accuracy, diff, instructions, linux, page, plugin, samplers, stacks, symbols
from bench.measure import Effort

BENCHMARKS: dict[str, Callable[[Effort], None]] = {
    "samplers": samplers.run,
    "accuracy": accuracy.run,
    "diff": diff.run,
    "instructions": instructions.run,
    "linux": linux.run,
    "page": page.run,
    "plugin": plugin.run,
    "stacks": stacks.run,
    "symbols": symbols.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--rounds", type=int, default=5, help="runs of each contestant")
    parser.add_argument("--seconds", type=float, default=2, help="the length of a run")
    options = parser.parse_args()
    for name in options.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark is called {name}; choose from {', '.join(BENCHMARKS)}")
    if options.rounds < 1 or options.seconds < 1:
        parser.error("--rounds and --seconds must be at least 1")
    for name in options.names or BENCHMARKS:
        print(f"## {name}\n")
        BENCHMARKS[name](Effort(options.rounds, options.seconds))
        print(flush=True)


if __name__ == "__main__":
    main()
