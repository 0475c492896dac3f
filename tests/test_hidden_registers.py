"""The registers of 32-bit Arm that qprof reads out of QEMU's own state."""

import dataclasses
import json
import subprocess

import pytest

from harness import boards, qemu, sampling
from harness.boards import Board
from harness.files import BUILD

CORTEX_A = Board("virt", "armv7a", 0x40200000, 0x40300000)
CORTEX_M = {
    "m0": Board("microbit", "thumbv6m", 0, 0x20000000),
    "m4": Board("mps2-an386", "thumbv7em", 0, 0x20000000),
    "m33": Board("mps2-an505", "thumbv8m.main", 0x10000000, 0x38000000),
}


def last_seen(machine):
    seen = subprocess.check_output([BUILD / "watch_cpus", machine.qmp, "0.2"], timeout=60)
    return json.loads(seen)["cpus"][0]


@pytest.mark.parametrize("arch, version", [
    *(("arm", version) for version in qemu.VERSIONS), ("aarch64", "7.2")])
def test_banks(boot, arch, version):
    guest = dataclasses.replace(boards.guest(CORTEX_A, "modes"), arch=arch)
    cpu = last_seen(boot(guest, version, extra=("-cpu", "cortex-a15"), wait=False))
    assert cpu["trap_status"] == 0x600001D2
    system, _, *others = zip(cpu["banks"][::2], cpu["banks"][1::2])
    assert [system, *others] == [(n << 8, n << 8 | 4) for n in (0x1F, 0x17, 0x1B, 0x12, 0x11)]


@pytest.mark.parametrize("board, version", zip(CORTEX_M, qemu.VERSIONS))
def test_the_process_stack_pointer(boot, board, version):
    cpu = last_seen(boot(boards.guest(CORTEX_M[board], "modes"), version, wait=False))
    top = CORTEX_M[board].data + 16 + 1024
    # The thread's own frame lies on it, and in the handler an exception's too.
    assert top - 64 <= cpu["trap_sp"] <= top


@pytest.mark.parametrize("board, arch, sampler, version", [
    ("m4", "arm", "direct", "11.1"),
    ("m4", "aarch64", "direct", "10.0"),
    ("m33", "arm", "direct", "7.2"),
    ("m4", "arm", "gdb", "7.2"),
    ("m33", "aarch64", "qmp", "11.1"),
])
def test_an_unprivileged_thread_is_user_time(boot, qprof, board, arch, sampler, version):
    guest = dataclasses.replace(boards.guest(CORTEX_M[board], "modes"), arch=arch)
    count = 1500 if sampler == "direct" else 100
    sampling.record_samples(qprof, boot(guest, version, wait=False), sampler, count)
    samples = qprof.report()["samples"]
    assert min(samples["user"], samples["kernel"]) > 0.2 * samples["total"]
    for mode, function in ("user", "modes_thread"), ("kernel", "modes_handler"):
        assert sampling.self_shares(qprof.report("--mode", mode))[function] > 0.9
