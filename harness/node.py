"""The tools of package.json, which scripts/fetch-node keeps in the cache."""

import os
from pathlib import Path

from harness.files import fetched


def package(name: str) -> Path:
    """The folder of an npm package."""
    return fetched("fetch-node") / name


def tool(name: str) -> Path:
    """A package's program, or `node` itself. Run it with environment()."""
    return package(".bin") / name


def environment() -> dict[str, str]:
    """The variables with which a tool finds its Node, and a script the packages."""
    return {
        "PATH": f"{package('.bin')}:{os.environ['PATH']}",
        "NODE_PATH": str(fetched("fetch-node")),
    }
