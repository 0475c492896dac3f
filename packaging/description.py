"""The programs' commands and options, as `qprof --describe` prints them from its own tables."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any


@dataclass
class Option:
    name: str
    letter: str  # Empty if there is no short form.
    placeholder: str | None
    help: str
    kind: str  # Of its value: text, file, folder or choice. A switch has none.
    choices: list[str]
    repeatable: bool

    @property
    def flags(self) -> list[str]:
        """The long one is last."""
        return [f"-{self.letter}", f"--{self.name}"] if self.letter else [f"--{self.name}"]


@dataclass
class Page:
    name: str  # As it is typed: "qprof record".
    summary: str
    usage: list[str]
    examples: list[list[str]]  # Each is a command line, and perhaps a remark.
    groups: dict[str, list[Option]]  # By heading.
    commands: dict[str, "Page"]

    @property
    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group]


def page_from(fields: dict[str, Any]) -> Page:
    groups = {heading: [Option(**option) for option in options]
              for heading, options in fields.pop("groups", {}).items()}
    commands = {name: page_from(page) for name, page in fields.pop("commands", {}).items()}
    return Page(**fields, groups=groups, commands=commands)


def read(program: str) -> tuple[str, Page, Page]:
    """The version, qprof's page and qprofiler's."""
    root = json.loads(subprocess.check_output([program, "--describe"], timeout=60))
    return root["version"], page_from(root["qprof"]), page_from(root["qprofiler"])
