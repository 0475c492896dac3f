"""The direct sampler: true stacks and shares, from a machine that is not stopped for a sample."""

import signal
import time

import pytest

from harness import bare, faults, qemu, sampling, small, truth

CUT = "[cut]"


def record(qprof, machine, count):
    with sampling.recording(qprof, machine, "direct", "-F", 5000):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= count)
    return qprof.folded()


def false_share(true_stacks, stacks):
    """A cut stack is true if what is left of it is the inner end of a true one."""
    ends = {stack[i:] for stack in true_stacks for i in range(len(stack))}
    return truth.share(
        stacks, lambda stack: stack[1:] not in ends if stack[0] == CUT else stack not in true_stacks
    )


@pytest.mark.parametrize("arch, version", [
    ("x86_64", "7.2"), ("x86_64", "11.1"), ("aarch64", "7.2"), ("aarch64", "11.1"),
    ("riscv64", "11.1"),
])
def test_time_goes_to_the_right_phase(boot, qprof, arch, version):
    machine = boot(bare.guest("phases", arch=arch), version)
    sampling.check_phases(qprof, machine, "direct", 6000, 0.02)
    stacks = qprof.folded()
    assert truth.true_share("phases", stacks) >= 0.97
    assert false_share(truth.TRUE_STACKS["phases"], stacks) <= 0.005


@pytest.mark.parametrize("arch, variant, version", [
    ("x86_64", "fp", "10.0"), ("x86_64", "cfi", "7.2"), ("i386", "fp", "11.1"),
    ("aarch64", "cfi", "10.0"), ("arm", "fp", "7.2"), ("riscv32", "cfi", "11.1"),
])
def test_a_stack_that_never_rests_is_seldom_false(boot, qprof, arch, variant, version):
    stacks = record(qprof, boot(bare.guest("calls", variant, arch), version), 4000)
    assert false_share(truth.TRUE_STACKS["calls"], stacks) <= 0.005
    assert truth.true_share("calls", stacks) >= 0.9


@pytest.mark.parametrize("build, version", [
    ("x86_64 gcc cfi", "7.2"), ("x86_64 clang fp", "11.1"), ("aarch64 gcc cfi", "10.0"),
    ("riscv64 gcc cfi", "11.1"), ("thumb gcc cfi", "7.2"), ("m3 gcc cfi", "11.1"),
])
def test_a_callback_keeps_its_own_caller(boot, qprof, build, version):
    machine = boot(small.guest("callbacks.c", build), version, wait=False)
    # It has no console on which to say that the firmware is done.
    with sampling.recording(qprof, machine, "direct"):
        sampling.wait_for_report(qprof, lambda report: "shared" in sampling.self_shares(report))
    stacks = record(qprof, machine, 4000)
    true_stacks = small.paths(*(f"_start guest_main caller_{x} shared leaf_{x}" for x in "ab"))
    assert false_share(true_stacks, stacks) <= 0.005
    assert truth.share(stacks, lambda stack: stack in true_stacks) >= 0.9


def test_auto_takes_it_and_never_stops_the_machine_for_a_sample(boot, qprof):
    machine = boot(bare.guest("recursion"), smp=2)
    said = qprof.run("record", "--qmp", machine.qmp, "-d", 0.5).stderr
    report = qprof.report()
    assert (report["sampler"], len(report["cpus"])) == ("direct", 2), said
    assert truth.true_share("recursion", qprof.folded()) >= 0.97
    machine.owner.status()
    # Those are the stops at which it finds and checks the vCPUs.
    assert sum(event["event"] == "STOP" for event in machine.owner.events) < 20


def test_without_pauses_it_gives_the_pc_alone_and_says_so(boot, qprof):
    machine = boot(bare.guest("recursion"))
    qprof.run("record", "--qmp", machine.qmp, "--max-pause", 0, "-d", 0.4)
    report = qprof.report()
    assert (report["sampler"], report["paused_seconds"]) == ("direct", 0)
    assert any("--max-pause 0 forbids" in warning for warning in report["warnings"])
    assert report["functions"][0]["name"] == "recursion_bottom"


def test_a_suspended_or_killed_qprof_holds_no_vcpu(boot, qprof):
    machine = boot(bare.guest("phases"))
    flags = ("--qmp", machine.qmp, "--sampler", "direct", "-F", 20000, "--max-pause", 50)
    with qprof.start("record", *flags) as process:
        process.stderr.wait_for("sampling with")
        for _ in range(5):
            time.sleep(0.05)
            faults.suspend_between_pauses(process, machine)
            machine.serial.wait_for_line("^timing:", new=True)
            process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGKILL)
        process.wait()
    for _ in range(2):
        machine.serial.wait_for_line("^timing:", new=True)
    assert machine.owner.status() == "running"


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
