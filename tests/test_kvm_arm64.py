"""The kvm sampler in the emulated arm64 host, where only the plugin can read a vCPU."""

import shlex
import signal

import pytest

from harness import bare, sampling, truth

# The first test also waits for the cross build.
pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def host(kvm_arm64):
    """With Yama as on Ubuntu, where the user may not trace a QEMU that is already running."""
    kvm_arm64.set_ptrace_scope(1)
    return kvm_arm64


def test_a_qemu_without_plugins_that_record_starts_gives_true_stacks_through_traps(host):
    guest = bare.guest("nested", "cfi", "aarch64")
    qprof = host.user.qprof()
    flags = ("-k", guest.elf, "-F", 200, "--max-pause", 50, "--start-on", "ready")
    command = host.qemu_command(guest, "7.2")
    with qprof.start("record", *flags, "--", *command, limit=240) as record:
        record.stderr.wait_for("sampling with the kvm sampler", 180)
        sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 200)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0, record.stderr.text
    stacks = qprof.folded()
    assert truth.true_share("nested", stacks) >= 0.99
    assert any(stack.count("fault_stub") == 2 for stack in stacks)


def test_qemu_args_lets_modes_be_told_apart_and_a_dump_be_taken_without_a_stop(host):
    qprof = host.user.qprof()
    flags = shlex.split(qprof.run("qemu-args").stdout)
    guest = bare.guest("mixed", arch="aarch64", flags=("-DGUEST_AARCH32_USER",), solo=True)
    machine = host.user.boot(guest, "10.0", smp=2, extra=flags[flags.index("-plugin"):], limit=240)

    # The guest's console takes most of the time here, so the modes' shares are not its usual ones.
    with sampling.recording(qprof, machine, "kvm", "-F", 200):
        sampling.wait_for_report(
            qprof, lambda report: min(report["samples"][mode] for mode in truth.MIXED_SHARES) >= 4
        )
    assert qprof.report()["parked_cpus"] == [1]
    assert {stack[-1] for stack in qprof.folded("--mode", "user")} == {"[user]"}
    root = (*truth.ROOT_FRAMES, "mixed_run")
    assert truth.share(qprof.folded("--mode", "kernel"), lambda stack: stack[:3] == root) > 0.9

    dump = qprof.run("dump", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", "kvm").stdout
    assert "mixed_run" in dump or "[user]" in dump
    assert "parked" in dump
    assert machine.owner.status() == "running"
    assert "STOP" not in [event["event"] for event in machine.owner.events]
