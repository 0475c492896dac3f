"""Under each sampler, a fault leaves the guest as its owner had it, and the recording readable."""

import os
import random
import resource
import signal
import time

import pytest

from harness import faults
from harness.faults import await_more_samples, await_samples, finish
from harness.waiting import wait_until

each_sampler = pytest.mark.parametrize("sampler", faults.SAMPLERS)


@pytest.fixture
def arch():
    return "x86_64"


@pytest.fixture
def subject(qprof, sampler, arch):
    with faults.Subject(qprof, sampler, arch) as subject:
        yield subject


@pytest.mark.parametrize("sampler, arch", faults.TARGETS)
def test_a_signal_at_a_random_moment(subject, qprof):
    dice = random.Random()
    setup_seconds = subject.time_setup()
    for number in signal.SIGKILL, *dice.sample(faults.ENDING_SIGNALS, 3):
        qprof.data.unlink(missing_ok=True)
        subject.signal_at_random(number, setup_seconds, dice)
        assert subject.settle() == [], number
        if qprof.data.exists():
            qprof.report()


@each_sampler
def test_a_recording_outlasts_interference(subject, qprof):
    machine = subject.machine
    with subject.start() as record:
        count = await_samples(qprof)

        # QEMU stalls, and every socket with it.
        machine.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        machine.send_signal(signal.SIGCONT)
        count = await_samples(qprof, count)

        faults.suspend_between_pauses(record, machine)
        machine.owner.execute("stop")
        record.send_signal(signal.SIGCONT)
        time.sleep(0.2)
        assert machine.owner.status() == "paused"
        machine.owner.execute("cont")
        await_samples(qprof, count)
        finish(record)
    assert subject.settle() == []


@each_sampler
def test_resets_do_not_end_a_recording(subject, qprof):
    machine = subject.machine
    machine.owner.execute("set-action", {"reboot": "reset"})
    with subject.start() as record:
        await_samples(qprof)
        # The later ones fall within the firmware's start, while the RAM map changes.
        for _ in range(10):
            machine.owner.execute("system_reset")
            time.sleep(random.uniform(0, 0.03))
        await_more_samples(qprof)
        finish(record)
    assert subject.settle() == []


@each_sampler
def test_a_killed_qemu_keeps_the_samples(subject, qprof):
    with subject.start() as record:
        count = await_samples(qprof)
        subject.machine.send_signal(signal.SIGKILL)
        assert record.wait() == 0, record.stderr.text
    subject.await_guard()
    assert not list(subject.temporary.iterdir())
    assert qprof.report()["samples"]["total"] >= count


@each_sampler
def test_a_second_qprof_is_refused(subject, qprof):
    with subject.start("-F", 20) as first:
        first.stderr.wait_for("sampling with")
        with subject.start("-o", "second") as second:
            assert second.wait() == 1
        await_more_samples(qprof)
        finish(first)
    assert not (qprof.folder / "second").exists()
    assert subject.settle() == []


@each_sampler
def test_a_file_that_can_grow_no_more(subject, qprof):
    with subject.start() as record:
        count = await_samples(qprof)
        size = qprof.data.stat().st_size
        resource.prlimit(record.pid, resource.RLIMIT_FSIZE, (size + 10, size + 10))
        assert record.wait() == 1
    assert "cannot write any more" in record.stderr.text
    assert subject.settle() == []
    assert qprof.report()["samples"]["total"] >= count


@each_sampler
def test_a_closed_output_pipe(subject, qprof):
    os.mkfifo(qprof.data)
    with open(os.open(qprof.data, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with subject.start() as record:
            wait_until(reader.read)
            reader.close()
            assert record.wait() == 1
    assert "Broken pipe" in record.stderr.text
    assert subject.settle() == []
