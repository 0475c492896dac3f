"""Made-up recordings, for measuring the views at sizes that would take long to record."""

import subprocess
from pathlib import Path

from harness.files import BUILD


def write_recording(path: Path, samples: int, stacks: int) -> Path:
    """Four vCPUs at 1000 Hz, up to a tenth idle, with exactly `stacks` distinct stacks."""
    subprocess.run([BUILD / "synthesize", path, str(samples), str(stacks)], check=True, timeout=120)
    return path
