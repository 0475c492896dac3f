"""Naming Debian's kernel: against llvm-symbolizer, and what `record` waits for it."""

import os
import signal
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench import goals
from bench.measure import Effort, Usage, alternate, print_table, ratios, spread, usage_of
from harness import linux, qemu, sampling, symbols
from harness.qprof import Qprof

ADDRESS_COUNT = 5000
VERSION = "10.0"
BOOT_FREQUENCY = 10000
READ_RANDOM = "echo ready\ndd if=/dev/urandom of=/dev/null bs=1M"


class Waits(NamedTuple):
    start: float  # From the command's start to that of sampling.
    end: float  # From Ctrl-C to the exit.
    functions: int


def compare_with_llvm(qprof: Qprof, effort: Effort) -> None:
    kernel = linux.folder() / "vmlinux"
    functions = symbols.functions(kernel)
    addresses = symbols.random_addresses(functions, ADDRESS_COUNT)
    commands = {
        "qprof": [str(qprof.program), "symbolize", "--json", "-k", str(kernel)],
        "llvm": symbols.llvm_command(kernel),
    }

    def measure(name: str) -> Usage:
        return usage_of(commands[name], addresses)

    ours, theirs = (symbols.qprof_chains(measure("qprof").output),
                    symbols.llvm_chains(measure("llvm").output))  # These also fill the page cache.
    agreed = 1 - len(symbols.disagreements(ours, theirs, functions)) / ADDRESS_COUNT
    agreement = goals.at_least("agreement with llvm-symbolizer", agreed, 0.99, ".2%")
    print(f"{ADDRESS_COUNT:,} random addresses, on {len(os.sched_getaffinity(0))} cores. "
          f"Inline chains, files and lines agree for {agreement} (target: 99%).\n")
    results = alternate(list(commands), measure, effort.rounds)

    def row(title: str, field: str, style: str) -> list[str]:
        our, their = ([getattr(run, field) for run in results[name]] for name in commands)
        ratio = goals.at_most(f"{title} against llvm-symbolizer", ratios(our, their), 1, ".2f")
        return [title, spread(our, style), spread(their, style), ratio]

    print_table(
        ("", "qprof symbolize", "llvm-symbolizer", "Ratio (target: 1)"),
        (row("Seconds", "seconds", ".2f"), row("CPU seconds", "cpu_seconds", ".2f"),
         row("Peak memory, MiB", "megabytes", ".0f")),
    )


def time_recording(qprof: Qprof, guest: qemu.Guest, target: list[str], seconds: float) -> Waits:
    """Ends it `seconds` after sampling has begun and any guest that it starts is ready."""
    started = time.monotonic()
    with qprof.start("record", "-k", guest.elf, *target, limit=180) as record:
        sampling_from = record.stderr.wait_for_line("sampling with").time
        if "--" in target:
            record.stdout.wait_for(guest.ready, timeout=150)
        time.sleep(seconds)
        interrupted = time.monotonic()
        record.send_signal(signal.SIGINT)
        if record.wait() != 0:
            raise RuntimeError(record.stderr.text)
        ended = time.monotonic()
    return Waits(sampling_from - started, ended - interrupted, len(qprof.report()["functions"]))


def time_recordings(qprof: Qprof, effort: Effort) -> None:
    guest = linux.guest(READ_RANDOM)
    with qemu.Machine(guest, VERSION, extra=sampling.qemu_flags(qprof, "plugin")) as machine:
        attach = ["--qmp", str(machine.qmp)]
        running = [time_recording(qprof, guest, attach, 0.2) for _ in range(effort.rounds)]
    start = ["-F", str(BOOT_FREQUENCY), "--", *qemu.command(guest, VERSION)]
    boots = [time_recording(qprof, guest, start, 0) for _ in range((effort.rounds + 2) // 3)]

    def row(title: str, runs: list[Waits]) -> list[str]:
        starts, ends, functions = zip(*runs)
        to_end = goals.at_most(f"{title}, seconds to end", ends, 2, ".2f")
        return [title, spread(functions, ",.0f"), spread(starts, ".2f"), to_end]

    print(f"\n`record` on QEMU {VERSION}, in seconds:\n")
    print_table(
        ("Recording", "Functions", "To start sampling", "To end (target: 2)"),
        (row("0.2 s of a running guest", running),
         row(f"The whole boot, at {BOOT_FREQUENCY:,} Hz", boots)),
    )


def run(effort: Effort) -> None:
    effort = effort.halved()
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        compare_with_llvm(qprof, effort)
        time_recordings(qprof, effort)
