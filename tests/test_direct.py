"""The direct sampler: true stacks and shares, from a guest that is never held for a sample."""

import time

import pytest

from harness import bare, qemu, sampling, truth

CUT = "[cut]"


def record(qprof, machine, count, *flags):
    """Returns the stacks, and when sampling began and ended."""
    with sampling.recording(qprof, machine, "direct", "-F", 5000, *flags):
        start = time.monotonic()
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= count)
        end = time.monotonic()
    return qprof.folded(), start, end


def false_share(workload, stacks):
    """A cut stack is true if what is left of it is the inner end of a true one."""
    ends = {stack[i:] for stack in truth.TRUE_STACKS[workload] for i in range(len(stack))}
    return truth.share(
        stacks,
        lambda stack: stack[1:] not in ends if stack[0] == CUT
        else not truth.is_true(workload, stack),
    )


@pytest.mark.parametrize("arch, version", [
    ("x86_64", "7.2"), ("x86_64", "11.1"), ("aarch64", "7.2"), ("aarch64", "11.1"),
    ("riscv64", "11.1"),
])
def test_time_goes_to_the_right_phase(boot, qprof, arch, version):
    machine = boot(bare.guest("phases", arch=arch), version)
    stacks, start, end = record(qprof, machine, 6000)
    # On a busy host the guest's clock also counts the time for which its thread is not run.
    assert truth.misplaced(stacks, truth.timing(machine.serial, start, end)) <= 0.12
    assert truth.true_share("phases", stacks) >= 0.85
    assert false_share("phases", stacks) <= 0.04


@pytest.mark.parametrize("arch, variant, version", [
    ("x86_64", "fp", "10.0"), ("x86_64", "cfi", "7.2"), ("i386", "fp", "11.1"),
    ("aarch64", "cfi", "10.0"), ("arm", "fp", "7.2"), ("riscv32", "cfi", "11.1"),
])
def test_a_stack_that_never_rests_is_seldom_false(boot, qprof, arch, variant, version):
    stacks, _, _ = record(qprof, boot(bare.guest("calls", variant, arch), version), 3000)
    # The bounds are for an idle host, the worst case: there the guest runs on while it is read.
    assert false_share("calls", stacks) <= 0.08
    assert truth.true_share("calls", stacks) >= (0.2 if arch == "riscv32" else 0.4)


def test_auto_takes_it_and_needs_no_pause(boot, qprof):
    machine = boot(bare.guest("recursion"), smp=2)
    said = qprof.run("record", "--qmp", machine.qmp, "--max-pause", 0, "-d", 0.4).stderr
    report = qprof.report()
    assert report["sampler"] == "direct", said
    assert (report["paused_seconds"], len(report["cpus"])) == (0, 2)
    assert truth.true_share("recursion", qprof.folded()) >= 0.9


def test_it_serves_a_started_qemu_too_old_for_the_plugin(qprof):
    guest = bare.guest("recursion")
    with qprof.start("record", "--", *qemu.command(guest, "7.2")) as process:
        process.stdout.wait_for(guest.ready)
        before = sampling.wait_for_report(qprof, lambda report: True)["samples"]["total"]
        report = sampling.wait_for_report(
            qprof, lambda report: report["samples"]["total"] >= before + 1500
        )
        assert report["sampler"] == "direct"
        assert truth.RECURSION_STACK in qprof.folded()
