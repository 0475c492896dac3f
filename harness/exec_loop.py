"""Debian's kernel, starting the host's dynamically linked tools over and over."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness import linux
from harness.qemu import Guest

PROGRAMS = ("ls", "sort", "grep", "date", "sha256sum")
# By whole paths, since the shell would otherwise run its own applets.
LOOP = """
while true; do
    /usr/bin/ls -l /bin /dev | /usr/bin/sort | /usr/bin/grep -c root
    /usr/bin/date
    /usr/bin/sha256sum /init
done > /dev/null
"""


def host_files(names: Sequence[str] = PROGRAMS) -> dict[str, Path]:
    """Those of the host's programs, and their libraries."""
    programs = [f"/usr/bin/{name}" for name in names]
    listing = subprocess.check_output(["ldd", *programs], text=True)
    return {name: Path(name) for name in (*programs, *re.findall(r"(/\S+) \(", listing))}


def guest() -> Guest:
    return linux.guest(f"{linux.AWAIT_ENTROPY}echo ready{LOOP}", host_files())


def write_sysroot(folder: Path, files: Mapping[str, Path] | None = None) -> Path:
    """Every program and library that the guest runs, for --symbol-dir; or those of another."""
    folder.mkdir()
    for source in (*(files or host_files()).values(), linux.folder() / "busybox"):
        shutil.copy(source, folder)
    return folder


def share_with_file(report: Any) -> float:
    """Of the samples in a report that was made with `--by image`."""
    files = {image["path"] for image in report["images"]}
    names = files | {Path(path).name for path in files}
    placed = sum(row["self"] for row in report["by_image"] if row["name"] in names)
    return float(placed / report["samples"]["selected"])
