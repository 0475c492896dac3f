"""Debian's kernel with two vCPUs: direct against the plugin, and speed while writing to a disk."""

import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

from bench import goals
from bench.attached import SETTLE_SECONDS, VERSION, running, speed_kept, stopped
from bench.measure import Effort, print_table, spread
from harness import linux, qemu, sampling
from harness.files import BUILD
from harness.qprof import Qprof

LEADERS = 8
RATE = 1000  # direct's default
WRITE_MIB = 4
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


def booted(
    qprof: Qprof, name: str, effort: Effort, *flags: str
) -> AbstractContextManager[qemu.Machine]:
    drivers = linux.folder() / "modules/drivers"
    files = {f"{Path(module).name}.ko": drivers / f"{module}.ko" for module in MODULES}
    disk = qprof.folder / f"{name}.img"
    disk.write_bytes(bytes(WRITE_MIB << 20))
    drive = f"file={str(disk).replace(',', ',,')},format=raw,if=virtio"
    return stopped(linux.guest(SCRIPT, files), effort, "-drive", drive, *flags, smp=2)


def print_leaders(qprof: Qprof, machine: qemu.Machine, effort: Effort) -> None:
    shares, whole = {}, {}
    with running(machine):
        for sampler in "plugin", "direct":
            with sampling.recording(qprof, machine, sampler):
                time.sleep(effort.seconds)
            report = qprof.report()
            shares[sampler] = sampling.self_shares(report)
            whole[sampler] = sampling.whole_share(report)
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


def print_speed(qprof: Qprof, twins: tuple[qemu.Machine, qemu.Machine], effort: Effort) -> None:
    for machine in twins:
        with running(machine):
            machine.write("\n")
            write_speed(machine, SETTLE_SECONDS)
    reached, kept = speed_kept(qprof, twins, RATE, write_speed, effort)
    print("\nWriting to a cache=writeback virtio disk; median (range). The goal is 0.95.\n")
    speed = goals.at_least("direct, speed of writing to a disk", kept, 0.95, ".2f")
    print_table(
        ("Sampler", "Rate asked", "Rate reached", "Speed"),
        [("direct", f"{RATE:,}", spread(reached, ",.0f"), speed)],
    )


def run(effort: Effort) -> None:
    # Not in /tmp, which may be in memory, where a flush costs nothing.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        qprof = Qprof(Path(folder))
        flags = sampling.qemu_flags(qprof, "plugin")
        with booted(qprof, "a", effort, *flags) as first:
            with booted(qprof, "b", effort, *flags) as second:
                print_leaders(qprof, first, effort)
                print_speed(qprof, (first, second), effort)
