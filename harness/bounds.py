"""Compares the functions that qprof finds in a stripped file with the symbols that it had."""

import bisect
import json
import random
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness import small
from harness.files import ROOT, built
from harness.qprof import Qprof

TABLES = (".eh_frame", ".eh_frame_hdr", ".debug_frame", ".ARM.exidx")
MOST_ADDRESSES = 20000


class Score(NamedTuple):
    """Shares of the instructions, which add up to 1."""

    right: float  # Named by the start of their own function.
    unknown: float  # Not named.
    wrong: float


def library(cpu_name: str, sources: Sequence[Path]) -> Path:
    """Some of qprof's own files, compiled by GCC for one of small.CPUS. It exports nothing.

    They are preprocessed with this machine's headers, so the result cannot run.
    """
    cpu = small.CPUS[cpu_name]
    flags = [*cpu.flags.replace("-mgeneral-regs-only", "").split(), "-O2", "-w", "-fPIC",
             "-fvisibility=hidden", "-fasynchronous-unwind-tables", "-funwind-tables"]

    def build(output: Path) -> None:
        glib = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True).split()
        objects = [f"{output}.{i}.o" for i in range(len(sources))]
        for source, target in zip(sources, objects):
            text = subprocess.check_output(
                ["clang", "-E", "-P", "-D_GNU_SOURCE", "-D_Static_assert(...)=",
                 f"-I{ROOT / 'src'}", *glib, source])
            # What clang's headers define as types, GCC takes for keywords.
            text = re.sub(rb"\b_Float", b"Float", text)
            subprocess.run([cpu.gcc, *flags, "-xcpp-output", "-c", "-", "-o", target],
                           input=text, check=True)
        exports = Path(f"{output}.exports")
        exports.write_text("{ local: *; };")
        subprocess.check_call(["ld.lld", "-shared", f"--version-script={exports}", "-o", output,
                               *objects])
        for path in (str(exports), *objects):
            Path(path).unlink()

    return built(f"bounds-{cpu_name}.so", [*flags, *sources], build)


def _instructions(elf: Path) -> list[int]:
    listing = subprocess.check_output(
        ["llvm-objdump", "-d", "--no-show-raw-insn", "--mattr=+m,+a,+c", elf], text=True,
        stderr=subprocess.DEVNULL)
    lines = re.findall(r"^ *([0-9a-f]+):\s+(.*)", listing, re.M)
    return [int(address, 16) for address, text in lines
            if not re.search(r"\.(word|short|byte)|nop|int3|unknown", text)]


def _functions(elf: Path) -> list[tuple[int, int]]:
    listing = subprocess.check_output(["llvm-nm", "-S", "--defined-only", elf], text=True)
    rows = re.findall(r"^(\w+) (\w+) [tTwWi] ", listing, re.M)
    return sorted((int(start, 16), int(size, 16)) for start, size in rows if int(size, 16))


def score(qprof: Qprof, elf: Path, with_tables: bool) -> Score:
    stripped = qprof.folder / "stripped"
    keep = [f"--keep-section={name}" if with_tables else f"--remove-section={name}"
            for name in TABLES]
    subprocess.check_call(["llvm-objcopy", "--strip-all", "--remove-section=.note.gnu.build-id",
                           "--allow-broken-links", *keep, elf, stripped])
    functions = _functions(elf)
    truth = {}
    for address in _instructions(elf):
        start, size = functions[bisect.bisect(functions, (address + 1, 0)) - 1]
        if 0 <= address - start < size:
            truth[address] = f"stripped+{start:#x}"
    asked = random.Random(1).sample(sorted(truth), min(len(truth), MOST_ADDRESSES))
    output = qprof.run("symbolize", "--json", "-k", stripped,
                       stdin="".join(f"{address:#x}\n" for address in asked)).stdout
    answers = [json.loads(line)["frames"] for line in output.splitlines()]
    assert len(answers) == len(asked) > 0
    right = sum(bool(frames) and frames[0]["name"] == truth[address]
                for address, frames in zip(asked, answers))
    unknown = answers.count([])
    return Score(*(count / len(asked) for count in (right, unknown, len(asked) - right - unknown)))
