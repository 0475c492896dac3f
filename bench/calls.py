"""What -e calls costs and how true its times are; and the shadow sampler's rate."""

import contextlib
import json
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import bare, linux, qemu, sampling, small, truth
from harness.qprof import Qprof

BLOCKS = 200_000
COPY = f"dd if=/dev/zero of=/dev/null count={BLOCKS} status=none"
SCRIPT = f"echo ready; while read line; do {COPY}; echo copied; done"


@contextlib.contextmanager
def recorded_from_reset(
    qprof: Qprof, guest: qemu.Guest, version: str, flag: str = "--event=calls"
) -> Iterator[qemu.Machine]:
    """Its workload has begun."""
    flags = [*sampling.qemu_flags(qprof, "plugin"), "-S"]
    with qemu.Machine(guest, version, extra=flags, wait=False, limit=900) as machine, qprof.start(
        "record", flag, "-k", guest.elf, "--qmp", machine.qmp, limit=900
    ) as record:
        record.stderr.wait_for("the guest is paused")
        machine.owner.execute("cont")
        machine.serial.wait_for(guest.ready)
        yield machine
        record.send_signal(signal.SIGINT)
        if record.wait() != 0:
            raise RuntimeError(f"recording failed:\n{record.stderr.text}")


def copy_seconds(machine: qemu.Machine) -> float:
    started = time.monotonic()
    machine.write("\n")
    return machine.serial.wait_for_line("^copied$", new=True).time - started


def measure_linux(qprof: Qprof, arch: str, version: str, effort: Effort) -> list[str]:
    guest = linux.guest(SCRIPT, arch=arch)
    with qemu.Machine(guest, version, limit=900) as plain, \
            recorded_from_reset(qprof, guest, version) as traced:
        time.sleep(1)  # For the last of the boot to reach the file.
        megabytes = qprof.data.stat().st_size / 1e6
        seconds = alternate((plain, traced), copy_seconds, effort.rounds)
    calls = qprof.report("--focus", "^read_zero$")["functions"]
    count = next(row["calls"] for row in calls if row["name"] == "read_zero") / effort.rounds
    case = f"{arch}, QEMU {version}"
    return [
        arch, version, spread(seconds[plain], ".2f"),
        goals.at_most(f"{case}, time", ratios(seconds[traced], seconds[plain]), 1.25, ".2f"),
        goals.require(f"{case}, calls", count == BLOCKS, f"{count:,.0f}", f"{BLOCKS:,}"),
        goals.at_most(f"{case}, MB of a boot", megabytes, 50, ".1f"),
    ]


def measure_phases(qprof: Qprof, arch: str, effort: Effort) -> list[str]:
    with recorded_from_reset(qprof, bare.guest("phases", arch=arch), "11.1") as machine:
        time.sleep(effort.seconds)
        timing = truth.timing(machine.serial)
    misplaced = truth.misplaced(qprof.folded("--focus", "phases_run"), timing)
    return [arch, goals.at_most(f"{arch}, misplaced", misplaced, 0.03, ".1%")]


def measure_planted_call(qprof: Qprof, effort: Effort) -> str:
    guest = small.guest("slow_call.c", "x86_64 gcc bare")
    found = 0
    for _ in range(effort.rounds):
        qprof.run("record", "-e", "calls", "-k", guest.elf, "--start-at", "guest_main",
                  "--stop-at", "end", "--", *qemu.command(guest, "11.1"))
        first, planted = (json.loads(qprof.run("latency", "--json", name).stdout)["slowest"][0]
                          for name in ("handle", "rare_work"))
        found += 0 <= planted["seconds"] - first["seconds"] <= first["elapsed_ns"] / 1e9
    return goals.require("planted call", found == effort.rounds, str(found), str(effort.rounds))


def measure_old_qemu(qprof: Qprof, cpu: str, effort: Effort) -> list[str]:
    guest = small.guest("calls.c", f"{cpu} gcc bare")
    qprof.run("record", "-k", guest.elf, "--start-at", "guest_main", "-d", effort.seconds,
              "--", *qemu.command(guest, "7.2"))
    true = small.paths("_start guest_main outer middle leaf")
    rate = sum(n for stack, n in qprof.folded().items() if stack in true) / effort.seconds
    return [cpu, goals.at_least(f"{cpu}, true stacks a second", rate, 1000, ",.0f")]


def run(effort: Effort) -> None:
    cases = (("x86_64", "11.1"), ("x86_64", "7.2"), ("aarch64", "11.1"))
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        print(f"`{COPY}`, against a twin without the plugin; median (range).\n")
        print_table(
            ("Guest", "QEMU", "Seconds without", "Times as long", "read_zero", "MB of the boot"),
            [measure_linux(qprof, arch, version, effort) for arch, version in cases],
        )
        print("\nThe phases guest's time, against its own clock in the same run.\n")
        print_table(
            ("Guest", "Misplaced"),
            [measure_phases(qprof, arch, effort) for arch in ("x86_64", "aarch64", "riscv64")],
        )
        print(f"\nThe planted call is the first that `latency` lists in "
              f"{measure_planted_call(qprof, effort)} of {effort.rounds} runs.")
        print("\n`record --` on QEMU 7.2.\n")
        print_table(("Guest", "True stacks a second"),
                    [measure_old_qemu(qprof, cpu, effort) for cpu in ("riscv64", "m3")])
