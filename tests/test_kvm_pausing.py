"""Under KVM each pause restarts the PIT, so the samplers that pause must be asked for by name."""

import re
import signal

from harness import bare, pit, sampling
from harness.waiting import wait_until

PIT_WARNING = "warning: under KVM each pause restarts the guest's PIT"


def pauses(machine):
    """How often the guest has been paused since this was last asked."""
    assert machine.owner.status() == "running"
    count = sum(event["event"] == "STOP" for event in machine.owner.events)
    machine.owner.events.clear()
    return count


def marks_of(qprof):
    return [mark["name"] for mark in qprof.report()["marks"]]


def record(qprof, machine, *arguments, **options):
    return qprof.run("record", "-k", machine.guest.elf, *arguments, **options).stderr


def test_the_guest_notices_a_slow_pit(boot):
    machine = boot(pit.guest())
    before = pit.read(machine)
    # The longest period, which is a tenth more than the guest's.
    for _ in ("low byte", "high byte"):
        machine.owner.monitor("o /b 0x40 0")
    wait_until(lambda: pit.lost_ticks(before, pit.read(machine)) > 1)


def test_auto_keeps_the_pit_alive(kvm):
    machine = kvm.user.boot(pit.guest(solo=True), smp=2, gdb=True)
    qprof = kvm.user.qprof()
    # With the right to trace QEMU, and then with nothing but its sockets.
    for scope, sampler in ((0, "kvm"), (1, "qmp")):
        kvm.set_ptrace_scope(scope)
        qprof.data.unlink(missing_ok=True)  # Or the last one would end the wait below.
        before = pit.read(machine)
        with qprof.start("record", "-k", machine.guest.elf, "--qmp", machine.qmp, "-F", 300) as run:
            run.stderr.wait_for(f"sampling with the {sampler} sampler")
            sampling.wait_for_report(qprof.outside, lambda report: (
                report["seconds"] >= 2 and "pit_first_half" in sampling.self_shares(report)
            ))
            run.send_signal(signal.SIGINT)
            assert run.wait() == 0
        pit.check_kept(machine, before)
        assert pauses(machine) == 0
        # QEMU does not count a vCPU that awaits its start as halted.
        assert [cpu["cpu"] for cpu in qprof.report()["cpus"]] == [0]
    assert re.search("taking no stacks.*--sampler gdb.*kernel-irqchip=split", run.stderr.text)
    assert {len(stack) for stack in qprof.folded()} == {1}

    said = record(qprof, machine, "--gdb", machine.gdb, "-d", 1, status=1)
    assert re.search("restarts the guest's PIT.*--sampler gdb", said)
    assert pauses(machine) == 1


def test_named_samplers_pause_with_a_warning_and_marks_only_a_few_times(kvm):
    machine = kvm.user.boot(pit.guest())
    qprof = kvm.user.qprof()
    for sampler in ("gdb", "qmp"):
        said = record(qprof, machine, "--qmp", machine.qmp, "--sampler", sampler, "-d", 0.1)
        assert PIT_WARNING in said

    pauses(machine)
    marks = ("--start-at", "pit_report", "--stop-at", "pit_report")
    record(qprof, machine, "--qmp", machine.qmp, *marks)
    assert marks_of(qprof) == ["start", "stop"]
    assert pauses(machine) <= 8


def test_auto_takes_stacks_where_pauses_leave_the_pit_alone(kvm):
    machine = kvm.user.boot(bare.guest("recursion"), extra=("-machine", "kernel-irqchip=split"))
    kvm.set_ptrace_scope(1)
    qprof = kvm.user.qprof()
    with sampling.recording(qprof, machine, "auto"):
        report = sampling.wait_for_report(qprof.outside, lambda report: report["stacks"]["whole"])
    assert report["sampler"] == "gdb"
