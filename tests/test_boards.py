"""Boards whose RAM is not on the system bus."""

import re

import pytest

from harness import bare, boards, sampling
from harness.boards import Board

BOARDS = {
    "in-the-cpus-view": Board("microbit", "thumbv6m", 0, 0x20000000),
    "behind-a-controller": Board("mps2-an505", "thumbv8m.main", 0x10000000, 0x38000000),
    "tcm-and-controller": Board("mps3-an547", "thumbv8m.main", 0, 0x70000000),
    "secure": Board("virt,secure=on", "armv7a", 0x40200000, 0x0E000000),
}
FIRST = ("reset", "board_main", "board_first", "board_leaf")
SECOND = ("reset", "board_main", "board_second", "board_leaf")
# Over TCP qprof cannot tell QEMU's process, and so reads memory through the socket.
TCP_QMP = ("-qmp", "tcp:127.0.0.1:0,server=on,wait=off,nodelay=on")


def share(stacks, wanted):
    return stacks.get(wanted, 0) / sum(stacks.values())


def record(boot, qprof, guest, way, version, smp=1):
    sampler = way.removesuffix("-tcp")
    extra = (*sampling.qemu_flags(qprof, sampler), *TCP_QMP)
    machine = boot(guest, version, smp=smp, extra=extra, wait=False)
    tcp = re.search(r"127\.0\.0\.1:\d+", machine.owner.monitor("info chardev"))[0]
    with sampling.recording(qprof, machine, sampler, qmp=tcp if way != sampler else None):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 40 * smp)


@pytest.mark.parametrize("board, way, version", [
    ("in-the-cpus-view", "plugin", "10.0"),
    ("in-the-cpus-view", "gdb", "7.2"),
    ("in-the-cpus-view", "gdb-tcp", "11.1"),
    ("behind-a-controller", "plugin", "11.1"),
    ("behind-a-controller", "direct", "7.2"),
    ("behind-a-controller", "qmp", "7.2"),
    ("behind-a-controller", "qmp-tcp", "10.0"),
    ("tcm-and-controller", "plugin", "11.1"),
    ("tcm-and-controller", "direct", "11.1"),
    ("tcm-and-controller", "gdb", "10.0"),
    ("secure", "plugin", "11.1"),
    ("secure", "direct", "7.2"),
])
def test_names_and_stacks(boot, qprof, board, way, version):
    record(boot, qprof, boards.guest(BOARDS[board]), way, version)
    assert share(qprof.folded(), FIRST) > 0.9


@pytest.mark.parametrize("way", ["plugin", "direct", "qmp"])
def test_cpus_with_different_ram_at_one_address(boot, qprof, way):
    guest = boards.guest(Board("mps3-an536", "armv8r", 0, 0xE7C01000))
    record(boot, qprof, guest, way, "11.1", smp=2)
    assert share(qprof.folded("--cpu", 0), FIRST) > 0.9
    assert share(qprof.folded("--cpu", 1), SECOND) > 0.9


@pytest.mark.parametrize("way, version", [("gdb", "7.2"), ("gdb", "11.1"), ("direct", "10.0")])
def test_cpus_in_two_clusters(boot, qprof, way, version):
    guest = boards.guest(Board("mps2-an521", "thumbv8m.main", 0x10000000, 0x38000000))
    record(boot, qprof, guest, way, version, smp=2)
    assert share(qprof.folded("--cpu", 0), FIRST) > 0.9


def test_more_pieces_of_ram_than_the_map_holds(boot, qprof):
    dimms = ["-m", "32,slots=70,maxmem=1G"]
    for slot in range(70):
        dimms += ["-object", f"memory-backend-ram,id=m{slot},size=2M"]
        dimms += ["-device", f"pc-dimm,memdev=m{slot}"]
    machine = boot(bare.guest("recursion"), "11.1", extra=dimms)
    sampling.record_samples(qprof, machine, "qmp", 1)
    assert any("reads only the largest 64" in warning for warning in qprof.report()["warnings"])
