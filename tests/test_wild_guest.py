"""Random registers, looping stacks and looping page tables crash nothing, and reach no device."""

import pytest

from harness import bare, faults, sampling

NARROW = {"i386": "direct", "arm": "qmp", "riscv32": "gdb", "loongarch64": "gdb"}
CELLS = [
    (arch, sampler) for arch in bare.ARCHITECTURES for sampler in faults.SAMPLERS
    if sampler == "plugin" or NARROW.get(arch, sampler) == sampler
]


def is_enough(report):
    kinds_of_cut = sum(count > 0 for count in report["stacks"]["cut"].values())
    return report["samples"]["total"] >= 200 and kinds_of_cut > 1


@pytest.mark.parametrize("arch, sampler", CELLS)
def test_a_wild_guest(qprof, tmp_path, arch, sampler):
    # There QEMU walks the page tables for qprof, and would follow them into a device.
    wildness = 1 if sampler == "qmp" and arch in ("aarch64", "arm") else 2
    guest = bare.guest("wild", "debug" if arch in NARROW else "fp", arch,
                       flags=(f"-DGUEST_WILD={wildness}",))
    trace = tmp_path / "trace"
    # QEMU 7.2 is too old for `direct` on RISC-V.
    turn = 1 + CELLS.index((arch, sampler)) % 2
    with faults.Subject(qprof, sampler, turn=turn, guest=guest, extra=("-D", trace)) as subject:
        machine = subject.machine
        device = machine.serial.wait_for(r"^wild: device=(\d+)")[1]
        machine.owner.monitor("trace-event memory_region_ops_read on")
        with subject.start("-k", guest.elf) as record:
            sampling.wait_for_report(qprof, is_enough)
            faults.finish(record)
        assert subject.settle() == []
        assert trace.read_text() == ""
        # A read would have shown.
        machine.owner.monitor(f"x/1wx {device}")
        assert "memory_region_ops_read" in trace.read_text()
    assert next(iter(sampling.self_shares(qprof.report()))) == "wild_spin"
