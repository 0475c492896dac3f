"""Reads the programs' own --help, from which the man pages and completions are made."""

import os
import re
import subprocess
from dataclasses import dataclass

OPTION = re.compile(r"(?:(-\w), )?(--[\w-]+)(?:=(\S+))?\s+(\S.*)")
PATH_VALUE = re.compile(r"FILE|DIR|PATH|SOCKET|ELF|RECORDING|ADDR")


@dataclass
class Option:
    flags: list[str]  # The long one is last.
    value: str
    text: str

    @property
    def takes_path(self) -> bool:
        return PATH_VALUE.match(self.value) is not None

    @property
    def choices(self) -> list[str]:
        """The words of a description that ends in a list, such as "Order: self or total"."""
        listed = re.sub(r" \(.*?\)", "", self.text).rpartition(": ")[2]
        is_list = self.value and re.fullmatch(r"\w+((, | or )\w+)+", listed)
        return re.split(", | or ", listed) if is_list else []


@dataclass
class Help:
    name: str  # As it is typed: "qprof record".
    summary: str
    usage: list[str]
    examples: list[str]
    groups: dict[str, list[Option]]
    commands: dict[str, str]  # Their summaries, by name.

    @property
    def options(self) -> list[Option]:
        return [option for group in self.groups.values() for option in group]


def output(program: str, name: str, flag: str) -> str:
    english = {**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "C"}
    return subprocess.check_output(
        [*name.split(), flag], executable=program, env=english, encoding="utf-8", timeout=60
    )


def parse_option(name: str, line: str) -> Option:
    match = OPTION.fullmatch(line)
    if not match:
        raise ValueError(f"`{name} --help` has a line that is not an option: {line}")
    return Option([flag for flag in match.group(1, 2) if flag], match[3] or "", match[4])


def read(program: str, name: str) -> Help:
    """Fails on a layout that it does not know, so that nothing is silently left out."""
    summaries = []
    sections = {}
    for paragraph in output(program, name, "--help").replace("…", "...").strip().split("\n\n"):
        heading, *lines = (line.strip() for line in paragraph.splitlines())
        if lines:
            sections[heading.removesuffix(":")] = lines
        else:
            summaries.append(heading)
    examples = sections.pop("Example", []) + sections.pop("Examples", [])
    if len(summaries) != 1 or not examples or "Usage" not in sections:
        raise ValueError(f"`{name} --help` needs a usage, a summary of one line and an example")
    usage = sections.pop("Usage")
    commands = dict(line.split(maxsplit=1) for line in sections.pop("Commands", []))
    groups = {
        heading: [parse_option(name, line) for line in lines] for heading, lines in sections.items()
    }
    return Help(name, summaries[0], usage, examples, groups, commands)
