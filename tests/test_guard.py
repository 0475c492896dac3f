"""Whatever becomes of qprof, the guest is left as its owner had it."""

import os
import signal
import time

import pytest

from harness import bare, faults, qemu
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


def kill_and_await_guard(process, machine):
    assert faults.client_pids(machine)
    os.killpg(process.pid, signal.SIGKILL)
    faults.await_guard(machine)


def kill_in_mid_pause(process, machine):
    """SIGSTOP pins qprof down, since a pause is over sooner than a signal can be sent."""
    suspend_in_mid_pause(process, machine)
    kill_and_await_guard(process, machine)


def assert_stays(machine, status):
    wait_until(lambda: machine.owner.status() == status)
    for _ in range(20):
        time.sleep(0.01)
        assert machine.owner.status() == status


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
            assert not faults.has_gdbstub(machine)


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_sigkill_with_a_gdbstub_alone(boot, qprof, version):
    machine = boot(bare.guest("recursion"), version, gdb=True)
    for _ in range(3):
        with start_recording(qprof, machine, "--gdb", machine.gdb) as process:
            await_pauses(machine)
            kill_in_mid_pause(process, machine)
            assert_stays(machine, "running")
    assert faults.has_gdbstub(machine)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_owners_pause_outlasts_sigkill(boot, qprof, sampler):
    machine = boot(bare.guest("recursion"))
    with start_recording(qprof, machine, "--qmp", machine.qmp, "--sampler", sampler) as process:
        await_pauses(machine)
        faults.suspend_between_pauses(process, machine)
        machine.owner.execute("stop")
        process.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        kill_and_await_guard(process, machine)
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
        faults.finish(process)
    assert qprof.report()["samples"]["kernel"] > 0
    assert machine.owner.status() == "running"


# Only its threads show whether a guest ran before a gdbstub paused it, and these never do much.
@pytest.mark.parametrize("version", qemu.VERSIONS)
@pytest.mark.parametrize("workload", ["recursion", "panic"])
def test_a_gdbstub_alone_tells_a_paused_guest_from_a_halted_one(boot, qprof, workload, version):
    machine = boot(bare.guest(workload), version, gdb=True, smp=2)
    for status in "running", "paused", "paused":
        if status == "paused":
            faults.pause(machine)
        qprof.run("record", "--gdb", machine.gdb, "-d", "20ms")
        assert machine.owner.status() == status
