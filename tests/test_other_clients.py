"""A debugger, or a second qprof with a QMP socket of its own, on the same guest."""

import signal
import uuid

import pytest

from harness import faults, truth
from harness.faults import await_more_samples, await_samples, finish
from harness.process import Process
from harness.qprof import Qprof
from harness.waiting import wait_until

WITHOUT_GDBSTUB = ("plugin", "direct", "qmp")


def debugger(machine):
    settings = ("-ex", "set remotetimeout 60", "-ex", "set debug remote 1")
    return Process(["gdb-multiarch", "-nx", "-q", *settings, "-ex", f"target remote {machine.gdb}"])


def assert_controls(gdb, machine):
    gdb.write('printf "pc=%lx\\n", $pc\n')
    pc = gdb.stdout.wait_for(r"pc=(\w+)")[1]
    assert machine.owner.status() != "running"
    assert f"RIP={pc}" in machine.owner.monitor("info registers")


def detach(gdb):
    gdb.write("detach\nquit\n")
    assert gdb.wait() == 0


@pytest.mark.parametrize("sampler", faults.SAMPLERS)
def test_a_debugger_that_came_first_keeps_the_guest(qprof, sampler):
    with faults.Subject(qprof, sampler, gdb=True) as subject, debugger(subject.machine) as gdb:
        wait_until(lambda: subject.machine.owner.status() == "paused")
        with subject.start() as record:
            if sampler == "gdb":
                assert record.wait() == 1
                assert "detach the debugger" in record.stderr.text
            else:
                record.stderr.wait_for("the guest is paused")
            assert_controls(gdb, subject.machine)
            assert "RESUME" not in [event["event"] for event in subject.machine.owner.events]
            detach(gdb)
            if sampler != "gdb":
                await_samples(qprof)
                finish(record)
        assert subject.settle() == []


@pytest.mark.parametrize("sampler", WITHOUT_GDBSTUB)
def test_a_debugger_comes_and_goes(qprof, sampler):
    with faults.Subject(qprof, sampler, turn=1, gdb=True) as subject, subject.start() as record:
        machine = subject.machine
        await_samples(qprof)
        faults.suspend_between_pauses(record, machine)
        with debugger(machine) as gdb:
            wait_until(lambda: machine.owner.status() == "paused")
            record.send_signal(signal.SIGCONT)
            assert_controls(gdb, machine)
            detach(gdb)
        await_more_samples(qprof)
        finish(record)
        assert subject.settle() == []


@pytest.mark.parametrize("turn", range(3))
def test_a_debugger_that_gave_up_waiting_freezes_nothing(qprof, turn):
    """QEMU accepts its connection, and pauses the guest, only once qprof has left the gdbstub."""
    with faults.Subject(qprof, "gdb", turn=turn, gdb=True) as subject:
        with subject.start() as record:
            await_samples(qprof)
            with debugger(subject.machine) as gdb:
                gdb.stderr.wait_for("Sending packet")
            await_more_samples(qprof)
            record.send_signal(signal.SIGKILL if turn == 1 else signal.SIGINT)
            record.wait()
        subject.await_guard()
        wait_until(lambda: faults.gdbstub_is_free(subject.machine))
        assert subject.settle() == []


def test_a_debugger_that_still_waits_gets_the_guest(qprof):
    with faults.Subject(qprof, "gdb", turn=1, gdb=True) as subject, subject.start() as record:
        await_samples(qprof)
        with debugger(subject.machine) as gdb:
            gdb.stderr.wait_for("Sending packet")
            finish(record)
            assert subject.settle("paused") == []
            assert_controls(gdb, subject.machine)
            detach(gdb)
        assert subject.settle() == []


def assert_true_or_cut(stacks):
    """While one direct sampler holds a thread, the other gets the pc alone, and says so."""
    whole = {stack: count for stack, count in stacks.items() if stack[0] != "[cut]"}
    assert truth.true_share("recursion", whole) > 0.99
    assert sum(whole.values()) > 0.4 * sum(stacks.values())


@pytest.mark.parametrize("first, second, refusal", [
    ("plugin", "plugin", "another qprof is using it"),
    ("gdb", "gdb", "is in use"),
    ("plugin", "auto", None),
    ("plugin", "gdb", None),
    ("direct", "direct", None),
    ("gdb", "qmp", None),
    ("qmp", "gdb", None),
    ("qmp", "qmp", None),
])
def test_a_second_qprof_on_a_socket_of_its_own(qprof, tmp_path_factory, first, second, refusal):
    other = Qprof(tmp_path_factory.mktemp("second"))
    address = f"unix:{uuid.uuid4()},abstract=on,server=on,wait=off"
    qmp = ("--qmp", address)
    with faults.Subject(qprof, first, extra=qmp) as subject, subject.start() as record:
        await_samples(qprof)
        with other.start("record", *qmp, "--sampler", second, "--max-pause", 50) as rival:
            if refusal:
                assert rival.wait() == 1
                assert refusal in rival.stderr.text
            else:
                await_samples(other, 50)
                await_more_samples(qprof)
                finish(rival)
                assert_true_or_cut(other.folded())
        await_more_samples(qprof)
        finish(record)
        assert subject.settle() == []
    assert_true_or_cut(qprof.folded())
