"""Measuring on a noisy machine: contestants take turns, and a figure is a median with its range."""

import math
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

Contestant = TypeVar("Contestant")
Result = TypeVar("Result")

# Student's t for 95%, by degrees of freedom from 1. The last stands for more, and errs wide.
STUDENT_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float

    def halved(self) -> "Effort":
        """For a benchmark whose rounds are long."""
        return Effort((self.rounds + 1) // 2, self.seconds)


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float  # At the peak.
    output: str


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def usage_of(command: Sequence[str | Path], stdin: str = "") -> Usage:
    # A child of this process would start with this process's peak memory; one of time's does not.
    with tempfile.NamedTemporaryFile("r") as peak:
        started, cpu_before = time.monotonic(), children_cpu_seconds()
        result = subprocess.run(["/usr/bin/time", "-o", peak.name, "-f", "%M", *command],
                                input=stdin, capture_output=True, text=True)
        seconds, cpu_seconds = time.monotonic() - started, children_cpu_seconds() - cpu_before
        if result.returncode != 0:
            raise RuntimeError(f"{command} failed:\n{result.stderr}")
        return Usage(seconds, cpu_seconds, int(peak.read()) / 1024, result.stdout)


def alternate(
    contestants: Sequence[Contestant], measure: Callable[[Contestant], Result], rounds: int
) -> dict[Contestant, list[Result]]:
    """Each contestant's results, one a round. Every other round runs backwards, to cancel drift."""
    results: dict[Contestant, list[Result]] = {contestant: [] for contestant in contestants}
    for index in range(rounds):
        if sys.stderr.isatty():
            print(f"round {index + 1} of {rounds}", end="\r", file=sys.stderr)
        for contestant in reversed(contestants) if index % 2 else contestants:
            results[contestant].append(measure(contestant))
    return results


def ratios(values: Iterable[float], baselines: Iterable[float]) -> list[float]:
    """Each value against the baseline of its own round."""
    return [value / baseline for value, baseline in zip(values, baselines, strict=True)]


def spread(values: Iterable[float], style: str) -> str:
    """As "median (lowest to highest)", each in that format."""
    ordered = sorted(values)
    return f"{statistics.median(ordered):{style}} ({ordered[0]:{style}} to {ordered[-1]:{style}})"


def interval(values: Sequence[float], style: str) -> str:
    """The geometric mean of independent ratios, with its 95% interval."""
    logs = [math.log(value) for value in values]
    mean = statistics.fmean(logs)
    if len(logs) < 2:
        return f"{math.exp(mean):{style}} (one run)"
    factor = STUDENT_T[min(len(logs) - 1, len(STUDENT_T)) - 1]
    reach = factor * statistics.stdev(logs) / math.sqrt(len(logs))
    middle, low, high = (math.exp(mean + step) for step in (0, -reach, reach))
    return f"{middle:{style}} ({low:{style}} to {high:{style}})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, ready for docs/reference/performance.md."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")
