"""Debian's kernel with two vCPUs: direct against the plugin, and speed while writing to a disk."""

import contextlib
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import linux, qemu, sampling
from harness.files import BUILD
from harness.qprof import Qprof

VERSION = "11.1"
LEADERS = 8
UNPROFILED = "none"
WRITE_MIB = 4
SETTLE_SECONDS = 0.5
MODULES = (
    "virtio/virtio", "virtio/virtio_ring", "virtio/virtio_pci_modern_dev",
    "virtio/virtio_pci_legacy_dev", "virtio/virtio_pci", "block/virtio_blk",
)
# Computes until a line arrives on the console, and then writes.
SCRIPT = f"""
for module in {" ".join(Path(module).name for module in MODULES)}; do insmod /$module.ko; done
{linux.BUSY_ON_TWO_CPUS}
echo ready
read line
kill $busy
while dd if=/dev/zero of=/dev/vda bs=256k count={WRITE_MIB * 4} oflag=direct status=none; do
    echo wrote
done
"""


@contextlib.contextmanager
def booted(qprof: Qprof, sampler: str, effort: Effort) -> Iterator[qemu.Machine]:
    drivers = linux.folder() / "modules/drivers"
    files = {f"{Path(module).name}.ko": drivers / f"{module}.ko" for module in MODULES}
    disk = qprof.folder / f"{sampler}.img"
    disk.write_bytes(bytes(WRITE_MIB << 20))
    drive = f"file={str(disk).replace(',', ',,')},format=raw,if=virtio"
    flags = ["-drive", drive, *sampling.qemu_flags(qprof, sampler)]
    guest = linux.guest(SCRIPT, files)
    limit = 180 + 20 * effort.rounds * effort.seconds
    with qemu.Machine(guest, VERSION, smp=2, extra=flags, limit=limit) as machine:
        machine.owner.execute("stop")
        yield machine


@contextlib.contextmanager
def running(machine: qemu.Machine) -> Iterator[None]:
    """The guests take turns, so that neither takes cores from the other."""
    machine.owner.execute("cont")
    yield
    machine.owner.execute("stop")


def print_leaders(qprof: Qprof, machine: qemu.Machine, effort: Effort) -> None:
    shares, whole = {}, {}
    with running(machine):
        for sampler in "plugin", "direct":
            with sampling.recording(qprof, machine, sampler):
                time.sleep(effort.seconds)
            report = qprof.report()
            shares[sampler] = sampling.self_shares(report)
            whole[sampler] = report["stacks"]["whole"] / report["samples"]["selected"]
    leaders = dict.fromkeys(name for each in shares.values() for name in list(each)[:LEADERS])
    rows = [(name, *(f"{each.get(name, 0):.1%}" for each in shares.values())) for name in leaders]
    rows.append(("Whole stacks", *(f"{share:.1%}" for share in whole.values())))
    print(f"QEMU {VERSION}, x86_64. One vCPU reads /dev/urandom and the other /dev/zero:\n")
    print_table(("Function", *shares), rows)


def write_speed(machine: qemu.Machine, seconds: float) -> float:
    """In MiB a second."""
    first = machine.serial.wait_for_line("^wrote$", new=True).time
    time.sleep(seconds)
    last = machine.serial.wait_for_line("^wrote$", new=True).time
    writes = sum(first < line.time <= last for line in machine.serial.lines if line.text == "wrote")
    return writes * WRITE_MIB / (last - first)


def print_speeds(qprof: Qprof, plain: qemu.Machine, plugged: qemu.Machine, effort: Effort) -> None:
    def measure(sampler: str) -> tuple[float, float]:
        machine = plugged if sampler == "plugin" else plain
        with running(machine):
            if sampler == UNPROFILED:
                return write_speed(machine, effort.seconds), 0
            with qprof.start("record", "--qmp", machine.qmp, "-k", machine.guest.elf,
                             "--sampler", sampler) as record:
                record.stderr.wait_for("sampling with")
                # The first samples make qprof read the kernel's tables, which takes a core.
                time.sleep(SETTLE_SECONDS)
                speed = write_speed(machine, effort.seconds)
                record.send_signal(signal.SIGINT)
                if record.wait() != 0:
                    raise RuntimeError(f"{sampler} failed:\n{record.stderr.text}")
        return speed, qprof.report()["rate"]

    for machine in plain, plugged:
        with running(machine):
            machine.write("\n")
            write_speed(machine, SETTLE_SECONDS)
    results = alternate((UNPROFILED, "direct", "plugin", "gdb", "qmp"), measure, effort.rounds)
    baseline = [speed for speed, _ in results.pop(UNPROFILED)]
    print(
        "\nWriting to a cache=writeback virtio disk, with each sampler's defaults; median (range) "
        f"of {effort.rounds} runs\nof {effort.seconds:g} s. Speed is against the same round's "
        f"unprofiled run; the goal for direct is 0.95.\nUnprofiled: {spread(baseline, '.0f')} MiB "
        "a second.\n"
    )
    print_table(
        ("Sampler", "Rate reached", "Speed"),
        (
            (
                sampler,
                spread((rate for _, rate in runs), ",.0f"),
                spread(ratios((speed for speed, _ in runs), baseline), ".2f"),
            )
            for sampler, runs in results.items()
        ),
    )


def run(effort: Effort) -> None:
    # Not in /tmp, which may be in memory, where a flush costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        qprof = Qprof(Path(folder))
        with booted(qprof, "plugin", effort) as plugged, booted(qprof, "direct", effort) as plain:
            print_leaders(qprof, plugged, effort)
            print_speeds(qprof, plain, plugged, effort)
