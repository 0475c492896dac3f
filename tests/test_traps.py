"""Stacks lead from a fault handler, through its entry stub, to the root of the faulting code."""

import pytest

from harness import bare, sampling, truth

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
    *((arch, *build, "plugin")
      for arch in ("aarch64", "riscv64", "loongarch64") for build in BUILDS),
    *((arch, "cfi", "false-cfi", "gdb") for arch in ("x86_64", "i386", "aarch64", "riscv64")),
    ("x86_64", "fp", "opaque", "qmp"),
]
SAMPLES = {"plugin": 1500, "gdb": 400, "qmp": 60}


def in_handlers(stacks):
    return {stack: count for stack, count in stacks.items() if "fault_handle" in stack}


def depths(stacks):
    return {stack.count("fault_handle") for stack in in_handlers(stacks)}


@pytest.mark.parametrize("arch, variant, stub, sampler", CASES)
def test_nested_faults_reach_the_root(boot, qprof, arch, variant, stub, sampler):
    guest = bare.guest("nested", variant, arch, flags=STUBS[stub])
    machine = boot(guest, extra=sampling.qemu_flags(qprof, sampler))
    with sampling.recording(qprof, machine, sampler):
        sampling.wait_for_report(qprof, lambda report: (
            report["samples"]["total"] >= SAMPLES[sampler] and len(depths(qprof.folded())) >= 2
        ))
    stacks = qprof.folded()
    assert depths(stacks) == {1, 2}, stacks
    assert truth.true_share("nested", in_handlers(stacks)) >= 0.97, stacks
    assert truth.true_share("nested", stacks) >= 0.9, stacks
