"""The goals of every benchmark. Each figure that has one passes through here on its way to a table.

    cell = goals.at_most("x86_64: misplaced", (run.misplaced for run in runs), 0.02, ".1%")

Several figures are judged by their median. The cell is in bold if it misses the goal.
"""

import statistics
import sys
from collections.abc import Iterable

from bench.measure import spread

Figures = float | Iterable[float]

_missed: list[str] = []


def at_least(what: str, figures: Figures, goal: float, style: str) -> str:
    middle, cell = _summarise(figures, style)
    return require(what, middle >= goal, cell, f"at least {goal:{style}}")


def at_most(what: str, figures: Figures, goal: float, style: str) -> str:
    middle, cell = _summarise(figures, style)
    return require(what, middle <= goal, cell, f"at most {goal:{style}}")


def require(what: str, met: bool, cell: str, goal: str) -> str:
    """For a goal that is no bound on one figure."""
    if met:
        return cell
    _missed.append(f"{what}: {cell}; the goal is {goal}")
    return f"**{cell}**"


def take_missed() -> list[str]:
    """The goals that were missed since the last call."""
    missed = _missed.copy()
    _missed.clear()
    return missed


def conclude(problems: list[str]) -> None:
    """Lists them and exits with 1, if there are any."""
    if problems:
        sys.exit("\n- ".join(["Goals missed:", *problems]))
    print("Every goal was met.")


def _summarise(figures: Figures, style: str) -> tuple[float, str]:
    if not isinstance(figures, Iterable):
        return figures, f"{figures:{style}}"
    values = list(figures)
    return statistics.median(values), spread(values, style)
