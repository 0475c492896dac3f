"""Debian's kernel with tests/programs/waiter.c as /bin/waiter."""

import subprocess
from pathlib import Path

from harness import linux
from harness.files import ROOT, built
from harness.qemu import Guest


def program() -> Path:
    source = ROOT / "tests/programs/waiter.c"
    return built("waiter", [source], lambda output: subprocess.check_call(
        ["gcc", "-O1", "-g", "-static", source, "-o", output]))


def guest(script: str) -> Guest:
    return linux.without_dwarf(linux.guest(script, {"bin/waiter": program()}))
