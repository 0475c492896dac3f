"""Made-up recordings, for measuring the views at sizes that would take long to record."""

import subprocess
from pathlib import Path

from harness.files import BUILD


def write_recording(path: Path, samples: int, stacks: int, cpus: int = 4) -> Path:
    """At 1000 Hz, up to a tenth idle, with exactly `stacks` distinct stacks."""
    sizes = map(str, (samples, stacks, cpus))
    subprocess.run([BUILD / "synthesize", path, *sizes], check=True, timeout=120)
    return path
