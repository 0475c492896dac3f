"""Runs the qprof that `make` built, and reads its results."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.files import BUILD
from harness.process import THIS_MACHINE, Argument, Process, System

Stack = tuple[str, ...]  # Function names, root first.


class Qprof:
    """Commands run in `folder`, so by default they all use its qprof.data."""

    def __init__(self, folder: Path, program: str = "qprof", system: System = THIS_MACHINE) -> None:
        self.system = system
        self.folder = folder
        self.program = BUILD / program
        self.data = folder / "qprof.data"

    def start(
        self, *arguments: Argument, limit: float = 90, env: Mapping[str, str] | None = None
    ) -> Process:
        """For a `with` block, in which the caller watches or interrupts it."""
        return Process([self.program, *arguments], limit, self.folder, env, self.system)

    def run(
        self,
        *arguments: Argument,
        status: int | None = 0,
        stdin: str = "",
        limit: float = 90,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Runs to the end, which must come with that exit status (None: any)."""
        with self.start(*arguments, limit=limit, env=env) as process:
            return process.finish(status, stdin)

    def report(self, *arguments: Argument) -> Any:
        return json.loads(self.run("report", "--json", *arguments).stdout)

    def folded(self, *arguments: Argument) -> dict[Stack, int]:
        """The number of samples of each stack."""
        stacks: dict[Stack, int] = {}
        for line in self.run("export", "-f", "folded", *arguments).stdout.splitlines():
            frames, _, count = line.rpartition(" ")
            stack = tuple(frames.split(";"))
            stacks[stack] = stacks.get(stack, 0) + int(count)
        return stacks
