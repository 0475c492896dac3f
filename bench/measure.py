"""Measuring on a noisy machine: contestants take turns, and a figure is a median with its range."""

import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Contestant = TypeVar("Contestant")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float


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


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, ready for docs/performance.md."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")
