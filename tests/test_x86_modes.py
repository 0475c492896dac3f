"""x86 is followed from power-on through real, protected and long mode."""

import pytest

from harness import firmware, qemu, truth

MODES = {"x86_64": ("real", "protected", "long"), "i386": ("real", "protected")}


@pytest.mark.parametrize(
    "arch, sampler, version",
    [
        ("x86_64", "plugin", "11.1"), ("x86_64", "gdb", "7.2"), ("x86_64", "qmp", "10.0"),
        ("i386", "plugin", "10.0"), ("i386", "gdb", "11.1"), ("i386", "qmp", "7.2"),
    ],
)
def test_each_mode_is_named_and_unwound(qprof, arch, sampler, version):
    guest = firmware.guest(arch)
    pace = () if sampler == "plugin" else ("--max-pause", 50)
    qprof.run(
        "record", "-k", guest.elf, "--sampler", sampler, *pace, "--", *qemu.command(guest, version)
    )
    stacks = qprof.folded()
    expected = {(f"{mode}_main", f"{mode}_outer", f"{mode}_inner") for mode in MODES[arch]}
    assert expected <= set(stacks), stacks
    assert truth.share(stacks, expected.__contains__) > 0.8, stacks
    assert qprof.report()["samples"]["user"] == 0
