"""Where things are: the checkout, the build, downloads, and files that are built on demand."""

import fcntl
import functools
import hashlib
import os
import subprocess
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("QPROF_BUILD", "build")


@functools.cache
def fetched(script: str, *arguments: str) -> Path:
    """The folder that scripts/SCRIPT prints, once it has downloaded what was missing."""
    output = subprocess.check_output([str(ROOT / "scripts" / script), *arguments], text=True)
    return Path(output.strip())


def built(name: str, inputs: Iterable[Path | str], build: Callable[[Path], object]) -> Path:
    """The file `name` under build/guests, which `build` writes once for these files and strings.

    Parallel callers wait for the first. A failed build leaves nothing that looks finished.
    """
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else item.encode())
        digest.update(b"\0")
    folder = BUILD / "guests" / digest.hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    output = folder / name
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not output.exists():
            partial = folder / "partial"
            build(partial)
            partial.rename(output)
    return output
