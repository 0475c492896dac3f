"""Finding vCPUs in QEMU's process, as tests/programs/watch_cpus.c sees them."""

import json
import re
import socket

import pytest

from harness import bare
from harness.files import BUILD
from harness.process import Process
from harness.qemu import VERSIONS

WATCH_CPUS = BUILD / "watch_cpus"
SUPPORTED = [
    (arch, version)
    for arch in bare.ARCHITECTURES
    for version in VERSIONS
    if arch != "loongarch64" and not (arch.startswith("riscv") and version == "7.2")
]
FAMILIES = [("x86_64", "7.2"), ("aarch64", "7.2"), ("arm", "10.0"), ("riscv64", "11.1")]


def watch(machine, seconds=0.5, once_found=lambda: None):
    with Process([WATCH_CPUS, machine.qmp, str(seconds)], 60) as watcher:
        watcher.stderr.wait_for("found")
        once_found()
        assert watcher.wait() == 0, watcher.stderr.text
        watcher.stdout.wait_for_end(10)
        seen = json.loads(watcher.stdout.text)
    assert machine.owner.status() == "running"
    return seen["cpus"]


def refusal(machine):
    with Process([WATCH_CPUS, machine.qmp, "0"], 60) as watcher:
        assert watcher.wait() == 1
        watcher.stderr.wait_for_end(10)
        assert watcher.stderr.text.startswith("unavailable: ")
        return watcher.stderr.text


def reported_pcs(machine):
    dump = machine.owner.monitor("info registers -a")
    pcs = re.findall(r"(?:[RE]IP=|\bPC=|R15=(?=\w{8}\b)| pc +)(\w+)", dump)
    return [int(pc, 16) for pc in pcs]


def assert_mixed(cpu):
    """Half kernel, a fifth user, the rest halted; a busy host shifts those shares."""
    total = cpu["kernel"] + cpu["user"] + cpu["halted"]
    assert cpu["kernel"] > cpu["user"] > 0.05 * total
    assert cpu["halted"] + cpu["halt_unknown"] > 0.1 * total
    assert cpu["halted"] < 0.7 * total
    assert cpu["mmu_unknown"] + cpu["undecoded"] < 0.2 * total
    assert cpu["root"]


@pytest.mark.parametrize("arch, version", SUPPORTED)
def test_kernel_user_and_halt_are_told_apart(boot, arch, version):
    (cpu,) = watch(boot(bare.guest("mixed", "fp", arch), version))
    assert_mixed(cpu)


@pytest.mark.parametrize("accel", ["tcg", "tcg,thread=single"])
@pytest.mark.parametrize("arch, version", FAMILIES)
def test_idle_vcpus_are_found(boot, arch, version, accel):
    machine = boot(bare.guest("idle", "fp", arch), version, smp=2, accel=accel)
    cpus = watch(machine, 0.2)
    assert all(cpu["user"] == 0 and cpu["undecoded"] == 0 for cpu in cpus)
    machine.owner.execute("stop")
    assert [cpu["pc"] for cpu in cpus] == reported_pcs(machine)


@pytest.mark.parametrize("arch, version", FAMILIES)
def test_vcpus_that_are_alike_at_power_on_are_not_mixed_up(boot, arch, version):
    guest = bare.guest("mixed", "fp", arch, solo=True)
    # On a busy host the guest may not get as far as user mode in the shortest time.
    for seconds in 1.2, 5, 20:
        machine = boot(guest, version, smp=3, extra=["-S"], wait=False, accel="tcg,thread=single")
        first, *parked = watch(machine, seconds, lambda: machine.owner.execute("cont"))
        assert [cpu["user"] for cpu in parked] == [0, 0]
        if first["user"] > 0:
            break
        machine.owner.execute("stop")
    assert first["user"] > 0 and first["root"]
    assert all(cpu["halted"] > cpu["kernel"] for cpu in parked)


def test_an_added_vcpu_is_followed(boot):
    machine = boot(bare.guest("mixed", "fp"), "11.1", extra=["-smp", "1,maxcpus=2"])
    slots = machine.owner.execute("query-hotpluggable-cpus")
    (free,) = [slot for slot in slots if "qom-path" not in slot]
    device = {"driver": free["type"], **free["props"]}
    first, added = watch(machine, 1, lambda: machine.owner.execute("device_add", device))
    assert_mixed(first)
    # QEMU marks a new vCPU as halted only a moment after it has made it.
    assert added["user"] == 0 and added["kernel"] < 0.1 * added["halted"]


@pytest.mark.parametrize("arch", ["riscv32", "riscv64", "loongarch64"])
def test_a_stale_pc_is_refused(boot, arch):
    machine = boot(bare.guest("idle", "fp", arch), "7.2")
    assert "does not keep the pc" in refusal(machine)


def test_a_match_that_cannot_be_proved_is_refused(boot):
    # A CPU that is never switched on has 0 in every register, like much else in QEMU's memory.
    off = ["-global", "cortex-a53-arm-cpu.start-powered-off=on"]
    machine = boot(bare.guest("idle", "fp", "aarch64"), "11.1", extra=off, wait=False)
    assert "did not prove" in refusal(machine)
    assert machine.owner.status() == "running"


def test_a_busy_gdbstub_is_left_alone(boot):
    machine = boot(bare.guest("idle", "fp", "aarch64"), "11.1", gdb=True)
    with socket.socket(socket.AF_UNIX) as debugger:
        debugger.settimeout(30)
        debugger.connect(str(machine.gdb))
        debugger.sendall(b"$qC#b4")
        assert debugger.recv(1)
        assert "gdbstub" in refusal(machine)
        assert machine.owner.status() == "paused"
