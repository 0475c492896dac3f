"""What 32-bit Arm alone has: Thumb, calls between the two encodings, and .ARM.exidx."""

import shlex

import pytest

from harness import bare, truth

ARM, THUMB = ("-marm",), ("-mthumb",)
QEMUS = {"plugin": "11.1", "gdb": "7.2"}


def record(boot, qprof, guest, sampler, *options):
    extra = shlex.split(qprof.run("qemu-args").stdout)[2:] if sampler == "plugin" else []
    machine = boot(guest, QEMUS[sampler], extra=extra)
    qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", sampler, "-d", 0.5,
              *options)
    return qprof.folded()


@pytest.mark.parametrize("sampler", QEMUS)
@pytest.mark.parametrize("flags, variant, method", [
    (THUMB, "fp", "fp"),
    (THUMB, "cfi", "dwarf"),
    (THUMB, "exidx", "dwarf"),
    (ARM, "exidx", "dwarf"),
])
def test_stacks_are_true(boot, qprof, flags, variant, method, sampler):
    guest = bare.guest("calls", variant, "arm", flags=flags)
    stacks = record(boot, qprof, guest, sampler, "--call-graph", method)
    assert truth.true_share("calls", stacks) >= 0.99


@pytest.mark.parametrize("flags, variant", [(THUMB, "fp"), (THUMB, "exidx"), (ARM, "exidx")])
def test_stacks_go_through_the_fault_stub(boot, qprof, flags, variant):
    stacks = record(boot, qprof, bare.guest("phases", variant, "arm", flags=flags), "plugin")
    handling = {stack: count for stack, count in stacks.items() if "fault_handle" in stack}
    assert truth.true_share("phases", handling) >= 0.97
