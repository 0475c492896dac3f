"""Compares `qprof symbolize` with llvm-symbolizer."""

import json
import os
import random
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Frame(NamedTuple):
    name: str
    file: str
    line: int


Chain = list[Frame]  # Innermost first.


class Function(NamedTuple):
    start: int
    size: int
    name: str


def functions(elf: Path) -> list[Function]:
    """Those with a size, by address."""
    rows = map(str.split, subprocess.check_output(["nm", "-Sp", elf], text=True).splitlines())
    return sorted(
        Function(int(row[0], 16), int(row[1], 16), row[3])
        for row in rows
        if len(row) == 4 and row[2] in "tTwW"
    )


def random_addresses(among: Sequence[Function], count: int) -> str:
    """One a line. Every byte of those functions is as likely as another."""
    chance = random.Random(1)
    chosen = chance.choices(among, [function.size for function in among], k=count)
    return "".join(f"{start + chance.randrange(size):#x}\n" for start, size, _ in chosen)


def llvm_command(elf: Path) -> list[str]:
    return ["llvm-symbolizer", f"--obj={elf}", "--output-style=JSON"]


def _frame(name: str, file: str | None, line: int) -> Frame:
    return Frame(name, os.path.normpath(file) if file else "", line)


def llvm_chains(output: str) -> list[Chain]:
    return [
        [_frame(frame["FunctionName"], frame["FileName"], frame["Line"]) for frame in row["Symbol"]]
        for row in map(json.loads, output.splitlines())
    ]


def qprof_chains(output: str) -> list[Chain]:
    return [
        [_frame(**frame) for frame in row["frames"]] for row in map(json.loads, output.splitlines())
    ]


def disagreements(
    ours: Iterable[Chain], theirs: Iterable[Chain], known: Iterable[Function]
) -> list[tuple[Chain, Chain]]:
    """The chains that differ in any name, file or line.

    The outermost function may go by an alias, and a clone such as f.cold by its original's name.
    """
    starts: dict[str, set[int]] = {}
    for function in known:
        starts.setdefault(function.name, set()).add(function.start)

    def is_same_function(our: str, their: str) -> bool:
        return any(
            our == name or starts.get(our, set()) & starts.get(name, set())
            for name in (their, their.partition(".")[0])
        )

    def agree(our: Chain, their: Chain) -> bool:
        return (
            len(our) == len(their)
            and our[:-1] == their[:-1]
            and our[-1][1:] == their[-1][1:]
            and is_same_function(our[-1].name, their[-1].name)
        )

    return [pair for pair in zip(ours, theirs, strict=True) if not agree(*pair)]
