"""The demo kernel of demo/."""

import subprocess
from pathlib import Path

from harness.files import ROOT
from harness.qemu import Guest


def build(folder: Path) -> None:
    subprocess.check_call(["make", "-s", "-C", ROOT / "demo", f"OUT={folder}"])


def guest(folder: Path, options: str, ready: str) -> Guest:
    """Built in `folder`, and booted with that command line."""
    build(folder)
    arguments = (
        "-m", "512", "-kernel", f"{folder}/loader", "-initrd", f"{folder}/kernel",
        "-append", options,
    )
    return Guest("x86_64", folder / "kernel", arguments, ready)
