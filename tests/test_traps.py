"""Stacks lead from a fault handler, through its entry stub, to the root of the faulting code."""

import pytest

from harness import bare, truth
from harness.files import BUILD

STUBS = {
    "bare": (),
    "false-cfi": ("-DGUEST_FALSE_CFI",),
    "opaque": ("-DGUEST_OPAQUE_STUB",),
    "opaque-false-cfi": ("-DGUEST_OPAQUE_STUB", "-DGUEST_FALSE_CFI"),
}
BUILDS = (("fp", "bare"), ("cfi", "bare"), ("cfi", "false-cfi"))
X86_BUILDS = (*BUILDS, ("fp", "opaque"), ("cfi", "opaque-false-cfi"), ("debug", "opaque-false-cfi"))
CASES = [
    *((arch, *build, "plugin") for arch in ("x86_64", "i386") for build in X86_BUILDS),
    *((arch, *build, "plugin") for arch in ("aarch64", "riscv64") for build in BUILDS),
    *((arch, "cfi", "false-cfi", "gdb") for arch in ("x86_64", "i386", "aarch64", "riscv64")),
    ("x86_64", "fp", "opaque", "qmp"),
]


@pytest.mark.parametrize("arch, variant, stub, sampler", CASES)
def test_nested_faults_reach_the_root(boot, qprof, arch, variant, stub, sampler):
    guest = bare.guest("nested", variant, arch, flags=STUBS[stub])
    if sampler == "plugin":
        machine = boot(guest, extra=("-plugin", BUILD / "qprof-plugin.so"))
        pace = ("-d", 0.4)
    else:
        machine = boot(guest)
        pace = ("-d", 0.8, "--max-pause", 70)
    qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", sampler, *pace)
    stacks = qprof.folded()
    handling = {stack: count for stack, count in stacks.items() if "fault_handle" in stack}
    assert {stack.count("fault_handle") for stack in handling} == {1, 2}, stacks
    assert truth.true_share("nested", handling) >= 0.97, stacks
    assert truth.true_share("nested", stacks) >= 0.9, stacks
