"""How well functions are told apart in stripped files, with and without unwind tables."""

import tempfile
from pathlib import Path

from bench import goals
from bench.measure import Effort, print_table
from harness import bounds
from harness.files import ROOT
from harness.qprof import Qprof

CPUS = ("x86_64", "aarch64", "riscv64", "arm", "thumb", "m0")
SOURCES = ("arch/*/*decode.c", "base/*.c", "unwind/rules/*.c", "unwind/tables/*.c")


def run(effort: Effort) -> None:
    sources = sorted(path for pattern in SOURCES for path in (ROOT / "src").glob(pattern))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for cpu in CPUS:
            for with_tables in True, False:
                score = bounds.score(Qprof(Path(folder)), bounds.library(cpu, sources), with_tables)
                wrong = goals.at_most(f"{cpu}: in the wrong function", score.wrong, 0.02, ".1%")
                rows.append([cpu, "kept" if with_tables else "removed", f"{score.right:.1%}",
                             f"{score.unknown:.1%}", wrong])
    print_table(["CPU", "Unwind tables", "Right", "No start", "Wrong"], rows)
