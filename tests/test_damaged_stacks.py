"""Whatever the registers and the stack hold, no device is read, and the cut has a name."""

import pytest

from harness import bare, firmware
from harness.files import BUILD

WAYS = ("plugin", "gdb", "gdb-alone", "qmp")
UNMAPPED, UNDER_A_DEVICE_TABLE = 1 << 32, 1 << 39
# firmware.S's SP, FP, LINK and RETURN, and how the stack must end.
DAMAGE = {
    "frame in a device": ("RECORD,HPET,0,0", "unreadable"),
    "stack in a device": ("HPET,0,0,0 -DLEAF", "unreadable"),
    "next frame in a device": ("RECORD,RECORD,HPET,ADDRESS(in_recursive)", "unreadable"),
    "return into a device": ("RECORD,RECORD,0,HPET+16", "bad_caller"),
    "page table in a device": (f"RECORD,{UNDER_A_DEVICE_TABLE},0,0", "unreadable"),
    "unmapped frame": (f"RECORD,{UNMAPPED},0,0", "unreadable"),
    "loop": ("RECORD,RECORD,RECORD,ADDRESS(in_recursive)", "loop"),
}


def record(boot, qprof, guest, way, *flags, extra=()):
    plugin = ("-plugin", BUILD / "qprof-plugin.so") if way == "plugin" else ()
    machine = boot(guest, gdb=way == "gdb-alone", extra=(*extra, *plugin))
    target = ("--gdb", machine.gdb) if way == "gdb-alone" else ("--qmp", machine.qmp)
    sampler = way.removesuffix("-alone")
    qprof.run("record", "-k", guest.elf, "--sampler", sampler, *target, "-d", 0.25, *flags)
    return machine


def commonest_end(qprof):
    cuts = qprof.report()["stacks"]["cut"]
    return max(cuts, key=cuts.get)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_cuts_the_stack_and_reads_no_device(boot, qprof, tmp_path, damage, way):
    values, end = DAMAGE[damage]
    guest = firmware.guest(flags=tuple(f"-DDAMAGE={values}".split()))
    trace = tmp_path / "trace"
    extra = ("-D", trace, "-trace", "memory_region_ops_read")
    machine = record(boot, qprof, guest, way, extra=extra)
    assert {(stack[0], stack[-1]) for stack in qprof.folded()} == {("[cut]", "damaged")}
    assert commonest_end(qprof) == end
    assert trace.read_text() == ""
    # A read would have shown.
    machine.owner.monitor("x/1wx 0xfed00000")
    assert "hpet" in trace.read_text()


@pytest.mark.parametrize("way", WAYS)
def test_a_stack_that_is_too_deep_keeps_its_top_and_names_the_cure(boot, qprof, way):
    record(boot, qprof, bare.guest("recursion", "fp"), way, "--max-stack", 8)
    stacks = qprof.folded()
    assert max(stacks, key=stacks.get) == ("[cut]", *["recursion_step"] * 7, "recursion_bottom")
    assert commonest_end(qprof) == "too_deep"
    report = qprof.run("report").stdout
    assert "% whole; cut: " in report
    assert "likely cure: record with a higher --max-stack" in report
