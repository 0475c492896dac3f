"""A socket that closes, stalls or talks nonsense fails the recording, and harms nothing else."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import faults
from harness.faults import await_samples
from harness.qprof import Qprof
from harness.relay import Relay, hang_up, say
from harness.waiting import wait_until

# The sampler, the sockets that it is given with the faulty one first, and the request that pauses.
WAYS = {
    "plugin": ("plugin", ["qmp"], b""),
    "direct": ("direct", ["qmp"], b""),
    "qmp": ("qmp", ["qmp"], b'"stop"'),
    "qmp beside gdb": ("gdb", ["qmp"], b""),
    "gdb beside qmp": ("gdb", ["gdb", "qmp"], b"$g#"),
    "gdb alone": ("gdb", ["gdb"], b"$g#"),
}
each_way = pytest.mark.parametrize("way", WAYS)


@contextlib.contextmanager
def relayed(qprof, way, turn=0):
    sampler, sockets, _ = WAYS[way]
    with faults.Subject(qprof, sampler, turn=turn, gdb="gdb" in sockets) as subject:
        with Relay(subject.machine.folder / sockets[0]) as relay:
            subject.target = (f"--{sockets[0]}", relay.path)
            if sockets[1:]:
                subject.target += ("--qmp", subject.machine.qmp)
            yield subject, relay


def strike_in_mid_pause(subject, relay, way, fault):
    def paused():
        wait_until(lambda: subject.machine.owner.status() == "paused")
        return True

    request = WAYS[way][2]
    relay.strike(fault, request, paused if request else lambda: True)


def assert_kept(subject, count, warning):
    report = subject.qprof.report()
    assert report["samples"]["total"] >= count
    assert warning in str(report["warnings"])


def break_recording(qprof, way, fault, message, turn):
    with relayed(qprof, way, turn + list(WAYS).index(way)) as (subject, relay):
        with subject.start() as record:
            count = await_samples(qprof)
            strike_in_mid_pause(subject, relay, way, fault)
            assert record.wait() == 1
        assert message in record.stderr.text
        assert subject.settle() == []
        assert_kept(subject, count, message)


@each_way
def test_a_connection_that_closes(qprof, way):
    break_recording(qprof, way, hang_up, "but runs on", turn=0)


@each_way
def test_nonsense(qprof, way):
    message = "does not answer as" if way.startswith("gdb") else "not QMP"
    break_recording(qprof, way, say(b"\x1b[2J\0\xff nonsense\r\n"), message, turn=1)


@pytest.mark.parametrize("way, reply, message", [
    ("qmp", b'{"return": {}}\r\n', "not QMP"),
    ("gdb alone", b"+$OK#9a" * 100, "does not answer as"),
], ids=["qmp", "gdb"])
def test_replies_that_nothing_asked_for(qprof, way, reply, message):
    break_recording(qprof, way, say(reply), message, turn=2)


def test_the_owners_pause_outlasts_a_closed_connection(qprof):
    # Through a relay, only QEMU 7.2's gdbstub shows that the guest was paused.
    with relayed(qprof, "gdb alone", turn=0) as (subject, relay):
        faults.pause(subject.machine)
        with subject.start() as record:
            record.stderr.wait_for("sampling with")
            relay.strike(lambda client: None, b"$g#")
            relay.strike(hang_up, b"$g#")
            assert record.wait() == 1
        assert subject.settle("paused") == []


def test_a_qemu_that_is_out_of_reach_for_good_is_not_taken_to_have_ended(qprof):
    with relayed(qprof, "qmp") as (subject, relay), subject.start() as record:
        await_samples(qprof)
        relay.refuse_clients()
        strike_in_mid_pause(subject, relay, "qmp", hang_up)
        assert record.wait() == 1
    assert "`cont` in QEMU's monitor" in record.stderr.text


def test_the_owner_removes_the_private_gdbstub(qprof):
    with faults.Subject(qprof, "gdb") as subject, subject.start() as record:
        count = await_samples(qprof)
        subject.machine.owner.monitor("gdbserver none")
        assert record.wait() == 1
        assert subject.settle() == []
        assert_kept(subject, count, "but runs on")


def outlast_a_stall(folder, way, whole_qemu):
    folder.mkdir()
    qprof = Qprof(folder)
    with relayed(qprof, way, list(WAYS).index(way)) as (subject, relay):
        machine = subject.machine
        with subject.start("-F", 100) as record:
            count = await_samples(qprof)
            suspend = (lambda _: machine.send_signal(signal.SIGSTOP)) if whole_qemu else relay.stall
            strike_in_mid_pause(subject, relay, way, suspend)
            assert record.wait() == 1, way
        relay.flow()
        machine.send_signal(signal.SIGCONT)
        assert subject.settle() == [], way
        assert_kept(subject, count, "answer")


def test_stalls_that_outlast_qprofs_patience(tmp_path):
    """That is 20 s, so they all run at once. Their guests stand still for most of it."""
    cases = [(way, True) for way in WAYS]
    cases += [(way, False) for way in WAYS if WAYS[way][2]]
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = [
            pool.submit(outlast_a_stall, tmp_path / str(index), *case)
            for index, case in enumerate(cases)
        ]
    for run in runs:
        run.result()


def test_top_gives_one_reason_for_a_failure_during_its_delay(qprof):
    with relayed(qprof, "direct") as (subject, relay):
        with qprof.start("top", *subject.target, "--delay", 60) as top:
            top.stderr.wait_for("sampling with")
            relay.strike(hang_up, b"", lambda: True)
            assert top.wait() == 1
    assert "but runs on" in top.stderr.text and "GError" not in top.stderr.text
