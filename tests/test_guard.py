"""Whatever becomes of qprof, the guest is left as its owner had it."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from harness import bare, qemu
from harness.waiting import wait_until

SAMPLERS = ["gdb", "qmp"]


def start_recording(qprof, machine, *flags):
    # TMPDIR is the machine's folder, so that qprof's own can be seen to go.
    return qprof.start("record", "-F", 5000, "--max-pause", 90, *flags,
                       env={"TMPDIR": str(machine.folder)})


def await_pauses(machine, count=5):
    def stops():
        machine.owner.status()
        return sum(event["event"] == "STOP" for event in machine.owner.events)

    wanted = stops() + count
    wait_until(lambda: stops() >= wanted)


def suspend_in_mid_pause(process, machine):
    def caught():
        process.send_signal(signal.SIGSTOP)
        if machine.owner.status() == "paused":
            return True
        process.send_signal(signal.SIGCONT)
        return False

    wait_until(caught)


def qprof_or_guard_lives(process):
    """The guard has qprof's command line."""
    command_line = "".join(word + "\0" for word in process.command).encode()
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (path / "cmdline").read_bytes() == command_line:
                return True
    return False


def kill_and_await_guard(process):
    os.killpg(process.pid, signal.SIGKILL)
    wait_until(lambda: not qprof_or_guard_lives(process))


def kill_in_mid_pause(process, machine):
    """SIGSTOP pins qprof down, since a pause is over sooner than a signal can be sent."""
    suspend_in_mid_pause(process, machine)
    kill_and_await_guard(process)


def assert_stays(machine, status):
    wait_until(lambda: machine.owner.status() == status)
    for _ in range(20):
        time.sleep(0.01)
        assert machine.owner.status() == status


def has_gdbstub(machine):
    return any(device["label"] == "gdb" for device in machine.owner.execute("query-chardev"))


@pytest.mark.parametrize("version", qemu.VERSIONS)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_sigkill_leaves_the_guest_running_and_nothing_behind(boot, qprof, sampler, version):
    machine = boot(bare.guest("recursion"), version)
    for _ in range(3):
        with start_recording(qprof, machine, "--qmp", machine.qmp, "--sampler", sampler) as process:
            await_pauses(machine)
            kill_in_mid_pause(process, machine)
            assert not list(machine.folder.glob("qprof-*"))
            assert_stays(machine, "running")
            assert not has_gdbstub(machine)


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_sigkill_with_a_gdbstub_alone(boot, qprof, version):
    machine = boot(bare.guest("recursion"), version, gdb=True)
    for _ in range(3):
        with start_recording(qprof, machine, "--gdb", machine.gdb) as process:
            await_pauses(machine)
            assert qprof_or_guard_lives(process)
            kill_in_mid_pause(process, machine)
            assert_stays(machine, "running")
    assert has_gdbstub(machine)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_owners_pause_outlasts_sigkill(boot, qprof, sampler):
    machine = boot(bare.guest("recursion"))
    with start_recording(qprof, machine, "--qmp", machine.qmp, "--sampler", sampler) as process:
        await_pauses(machine)
        # A stop during one of qprof's pauses would be lost, so qprof is held between two.
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)
        assert_stays(machine, "running")
        machine.owner.execute("stop")
        process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        kill_and_await_guard(process)
        assert_stays(machine, "paused")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_suspending_qprof_does_not_hold_the_guest(boot, qprof, sampler):
    machine = boot(bare.guest("recursion"))
    with start_recording(qprof, machine, "--qmp", machine.qmp, "--sampler", sampler) as process:
        for _ in range(4):
            await_pauses(machine)
            suspend_in_mid_pause(process, machine)
            time.sleep(0.3)
            assert_stays(machine, "running")
            process.send_signal(signal.SIGCONT)
        await_pauses(machine)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    assert qprof.report()["samples"]["kernel"] > 0
    assert machine.owner.status() == "running"
