"""The share of true stacks, for each architecture, way of building and sampler."""

import itertools
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.measure import Effort, print_table
from harness import bare, qemu, sampling, truth
from harness.qprof import Qprof, Stack

VERSION = "10.0"
ARCHES = ("x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32", "loongarch64")
BUILDS = {"fp": "Frame pointers", "cfi": "CFI"}
COLUMNS = tuple(itertools.product(BUILDS, ("plugin", "gdb")))
# The part of --seconds that a cell takes. A share is no speed, so one run of each will do.
LENGTHS = {"plugin": 0.15, "gdb": 0.3}


def record(guest: qemu.Guest, sampler: str, effort: Effort) -> dict[Stack, int]:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        with qemu.Machine(guest, VERSION, extra=sampling.qemu_flags(qprof, sampler)) as machine:
            with sampling.recording(qprof, machine, sampler):
                time.sleep(LENGTHS[sampler] * effort.seconds)
        return qprof.folded()


def describe(workload: str, stacks: Mapping[Stack, int]) -> str:
    if not stacks:
        return "no samples"
    return f"{truth.true_share(workload, stacks):.2%} of {sum(stacks.values()):,}"


def print_shares(workload: str, counts: Callable[[Stack], bool], effort: Effort) -> None:
    def cell(arch: str, variant: str, sampler: str) -> str:
        stacks = record(bare.guest(workload, variant, arch), sampler, effort)
        return describe(workload, {stack: n for stack, n in stacks.items() if counts(stack)})

    print_table(
        ("Guest", *(f"{BUILDS[variant]}, {sampler}" for variant, sampler in COLUMNS)),
        ((arch, *(cell(arch, *column) for column in COLUMNS)) for arch in ARCHES),
    )


def run(effort: Effort) -> None:
    print(f"QEMU {VERSION}. Stacks that are exactly true, in the `calls` workload:\n")
    print_shares("calls", lambda stack: True, effort)
    print("\nStacks in a page-fault handler that go truly through the faults to the root:\n")
    print_shares("nested", lambda stack: stack[-1] in ("fault_handle", "fault_resolve"), effort)
