"""The gdb and qmp samplers: what they record, and the state in which they leave the guest."""

import contextlib
import random
import re
import signal
import socket
import time

import pytest

from harness import bare, sampling, truth
from harness.qemu import VERSIONS
from harness.relay import Relay
from harness.waiting import wait_until

# How qprof reaches the guest. Over TCP it cannot tell QEMU's process, and so reads memory through
# the socket.
WAYS = ("gdb", "gdb-tcp", "gdb-alone", "qmp", "qmp-tcp")
LOCAL_WAYS = ("gdb", "gdb-alone", "qmp")
TCP_QMP = ("-qmp", "tcp:127.0.0.1:0,server=on,wait=off,nodelay=on")


class Debugger:
    """Another client of the gdbstub. The guest is paused until it leaves."""

    def __init__(self, path):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(30)
        self._socket.connect(str(path))

    def _send(self, packet, answer):
        self._socket.sendall(f"${packet}#{sum(packet.encode()) % 256:02x}".encode())
        received = ""
        while not (match := re.search(answer, received)):
            more = self._socket.recv(65536)
            assert more, "the gdbstub hung up"
            received += more.decode()
        return match

    def ask(self, packet):
        return self._send(packet, r"\+\$([^#]*)#..")[1]

    def resume(self):
        self._send("c", r"\+")

    def close(self):
        self._socket.close()


@contextlib.contextmanager
def debugger(machine):
    with contextlib.closing(Debugger(machine.gdb)) as client:
        yield client
        client.resume()
    wait_until(lambda: stub_of(machine).startswith("disconnected:"))


def devices_of(machine):
    return {each["label"]: each["filename"] for each in machine.owner.execute("query-chardev")}


def stub_of(machine):
    return devices_of(machine).get("gdb")


def boot_for(boot, way, workload, version="10.0", extra=(), gdb=False, **options):
    return boot(
        bare.guest(workload), version, gdb=way == "gdb-alone" or gdb,
        extra=(*extra, *(TCP_QMP if way.endswith("-tcp") else ())), **options,
    )


def record(machine, way, *flags):
    """The arguments of a recording."""
    target = ("--qmp", machine.qmp)
    if way == "gdb-alone":
        target = ("--gdb", machine.gdb)
    elif way.endswith("-tcp"):
        target = ("--qmp", re.search(r"127\.0\.0\.1:\d+", str(devices_of(machine)))[0])
    return ("record", "-k", machine.guest.elf, "--sampler", way[:3], *target, *flags)


def pauses_of(machine):
    """The length of each pause so far, in seconds by QEMU's own clock."""
    machine.owner.status()
    times = [
        event["timestamp"]["seconds"] + event["timestamp"]["microseconds"] / 1e6
        for event in machine.owner.events if event["event"] in ("STOP", "RESUME")
    ]
    return [end - start for start, end in zip(times[::2], times[1::2])]


def wait_for_pauses(machine, count):
    goal = len(pauses_of(machine)) + count
    wait_until(lambda: len(pauses_of(machine)) >= goal)


def finish(recording):
    recording.send_signal(signal.SIGINT)
    assert recording.wait() == 0, recording.stderr.text


def record_a_few(qprof, *arguments):
    with qprof.start(*arguments, "--max-pause", 50) as recording:
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 24)
        finish(recording)


def assert_true_recursion(qprof, *filters):
    stacks = qprof.folded(*filters)
    assert sum(stacks.values()) >= 3
    assert truth.true_share("recursion", stacks) >= 0.9
    assert max(stacks, key=stacks.get) == truth.RECURSION_STACK


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("way", WAYS)
def test_every_vcpu_gets_true_stacks(boot, qprof, way, version):
    machine = boot_for(boot, way, "recursion", version, smp=2)
    record_a_few(qprof, *record(machine, way))
    assert qprof.report()["sampler"] == way[:3]
    for cpu in (0, 1):
        assert_true_recursion(qprof, "-C", cpu)
    assert machine.owner.status() == "running"
    assert (stub_of(machine) is None) == (way != "gdb-alone")


@pytest.mark.parametrize("way", ("gdb", "qmp"))
def test_kernel_user_and_idle_are_told_apart(boot, qprof, way):
    machine = boot_for(boot, way, "mixed")
    with qprof.start(*record(machine, way, "--max-pause", 50)) as recording:
        wait_for_pauses(machine, 300)
        finish(recording)
    samples = qprof.report()["samples"]
    assert all(samples[mode] > 0 for mode in truth.MIXED_SHARES)


@pytest.mark.parametrize("way", ("gdb", "qmp"))
def test_a_vcpu_that_is_added_is_sampled(boot, qprof, way):
    machine = boot_for(boot, way, "recursion", extra=("-smp", "1,maxcpus=3"))
    slot = machine.owner.execute("query-hotpluggable-cpus")[0]
    with qprof.start(*record(machine, way, "-F", 100)) as recording:
        wait_for_pauses(machine, 5)
        machine.owner.execute("device_add", {"driver": slot["type"], **slot["props"]})
        wait_for_pauses(machine, 40)
        finish(recording)
    assert len(qprof.report()["parked_cpus"]) == 1


@contextlib.contextmanager
def relay(machine, edit):
    """The arguments to record through a proxy that edits what qprof sends to the gdbstub."""
    with Relay(machine.gdb, edit) as proxy:
        yield ("record", "-k", machine.guest.elf, "--gdb", proxy.path)


def hide_physical_mode(data):
    """QEMU does not know the anagram, which has the same checksum."""
    return data.replace(b"PhyMemMode", b"PhyModeMem")


def test_a_stub_without_physical_reads_gives_stacks(boot, qprof):
    machine = boot_for(boot, "gdb-alone", "recursion", smp=2)
    with relay(machine, hide_physical_mode) as arguments:
        record_a_few(qprof, *arguments)
    assert_true_recursion(qprof)


def test_a_garbled_conversation_fails_and_leaves_the_guest_running(boot, qprof):
    machine = boot_for(boot, "gdb-alone", "recursion")
    with relay(machine, lambda data: data.replace(b"$g#67", b"$g#00")) as arguments:
        assert "does not answer as" in qprof.run(*arguments, "-d", 1, status=1).stderr
    wait_until(lambda: machine.owner.status() == "running")


@pytest.mark.parametrize("way", (*WAYS, "gdb-virtual"))
def test_a_wild_pointer_reads_no_device(boot, qprof, tmp_path, way):
    hpet, trace = 0x40003000, tmp_path / "trace"
    machine = boot_for(boot, way, "panic", gdb=True, extra=("-D", trace))
    rbp, rsp = 6, 7
    wait_until(lambda: "HLT=1" in machine.owner.monitor("info registers"))
    with debugger(machine) as client:
        client.ask("qXfer:features:read:target.xml:0,10")
        # With no RAM map, the stack pointer is all that there is to trust.
        for number in (rbp,) if way == "gdb-virtual" else (rbp, rsp):
            assert client.ask(f"P{number}={hpet.to_bytes(8, 'little').hex()}") == "OK"
    if way == "gdb-tcp":
        machine.owner.monitor("gdbserver none")
    machine.owner.monitor("trace-event memory_region_ops_read on")
    if way == "gdb-virtual":
        with relay(machine, hide_physical_mode) as arguments:
            qprof.run(*arguments, "-d", 0.3)
    else:
        qprof.run(*record(machine, way, "-d", 0.3))
    assert {(stack[0], stack[-1]) for stack in qprof.folded()} == {("[cut]", "cpu_halt")}
    assert "hpet" not in trace.read_text()
    machine.owner.monitor(f"x/1wx {hpet:#x}")
    assert "hpet" in trace.read_text()


@pytest.mark.parametrize("kind", ("unix", "tcp", "chardev"))
def test_the_owners_free_stub_is_used_and_left_listening(boot, qprof, kind):
    flags = {
        "unix": (),
        "tcp": ("-gdb", "tcp:127.0.0.1:0"),
        "chardev": (
            "-chardev", "socket,id=own,host=127.0.0.1,port=0,server=on,wait=off,nodelay=on",
            "-gdb", "chardev:own",
        ),
    }
    machine = boot_for(boot, "gdb", "recursion", gdb=kind == "unix", extra=flags[kind])
    before = devices_of(machine)
    record_a_few(qprof, *record(machine, "gdb"))
    assert_true_recursion(qprof)
    wait_until(lambda: devices_of(machine) == before)


def test_a_stub_that_qprof_cannot_identify_is_not_destroyed(boot, qprof):
    device = ("-chardev", "socket,id=own,host=127.0.0.1,port=0,server=on,wait=off")
    machine = boot_for(boot, "gdb", "recursion", extra=device)
    machine.owner.monitor("gdbserver chardev:own")
    before = devices_of(machine)
    assert "--gdb" in qprof.run(*record(machine, "gdb", "-d", 0.1), status=1).stderr
    assert devices_of(machine) == before


def test_a_busy_stub_is_left_to_its_debugger(boot, qprof):
    machine = boot_for(boot, "gdb", "recursion", gdb=True)
    with contextlib.closing(Debugger(machine.gdb)) as client:
        client.resume()
        assert "in use" in qprof.run(*record(machine, "gdb", "-d", 0.1), status=1).stderr
        assert "busy" in qprof.run(*record(machine, "gdb-alone", "-d", 0.1), status=1).stderr
        qprof.run("record", "--qmp", machine.qmp, "-d", 0.3)
        assert qprof.report()["sampler"] != "gdb"
        wait_until(lambda: machine.owner.status() == "running")
        count = len(pauses_of(machine))
    # QEMU now accepts the connection that qprof gave up on, which pauses the guest.
    wait_until(lambda: len(pauses_of(machine)) > count and machine.owner.status() == "running")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("physical", ("0", "1"))
def test_the_stubs_modes_are_coped_with_and_kept(boot, qprof, version, physical):
    machine = boot_for(boot, "gdb-alone", "recursion", version, smp=2)
    with debugger(machine) as client:
        client.ask(f"Qqemu.PhyMemMode:{physical}")
        if physical == "1":
            client.ask("qSupported:multiprocess+")
        thread = client.ask("qfThreadInfo")
    record_a_few(qprof, *record(machine, "gdb-alone"))
    assert_true_recursion(qprof, "-C", 1)
    with debugger(machine) as client:
        assert client.ask("qqemu.PhyMemMode") == physical
        assert client.ask("qfThreadInfo") == thread


def assert_never_resumed(machine, qprof, way):
    state = machine.owner.status()
    machine.owner.events.clear()
    qprof.run(*record(machine, way, "-d", 0.3), status=None)
    assert machine.owner.status() == state != "running"
    assert not machine.owner.events


@pytest.mark.parametrize(
    "way, version",
    [*((way, version) for way in ("gdb", "qmp") for version in VERSIONS), ("gdb-alone", "7.2")],
)
def test_a_guest_paused_beforehand_stays_paused(boot, qprof, way, version):
    machine = boot_for(boot, way, "recursion", version)
    machine.owner.execute("stop")
    assert_never_resumed(machine, qprof, way)


@pytest.mark.parametrize("way", LOCAL_WAYS)
def test_a_guest_that_was_never_started_stays_so(boot, qprof, way):
    assert_never_resumed(boot_for(boot, way, "recursion", extra=("-S",), wait=False), qprof, way)


def pause_as_owner(machine):
    """QEMU ignores a stop that falls within a sample's pause, so this may take another try.

    The status alone does not show that it took effect, as that may fall within a later pause.
    """
    owner = machine.owner
    for _ in range(6):
        owner.execute("stop")
        seen = len(owner.events)
        time.sleep(0.4)
        if owner.status() == "paused" and not owner.events[seen:]:
            return
    pytest.fail("qprof keeps resuming the guest")


@pytest.mark.parametrize("version", ("7.2", "11.1"))
@pytest.mark.parametrize("way", LOCAL_WAYS)
def test_the_owner_can_pause_and_resume_meanwhile(boot, qprof, way, version):
    machine = boot_for(boot, way, "recursion", version)
    with qprof.start(*record(machine, way, "-F", 30, "--max-pause", 3)) as recording:
        wait_for_pauses(machine, 5)
        pause_as_owner(machine)
        machine.owner.execute("cont")
        wait_for_pauses(machine, 5)
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 3)
        pause_as_owner(machine)
        finish(recording)
    assert machine.owner.status() == "paused"
    assert_true_recursion(qprof)


@pytest.mark.parametrize("version", ("7.2", "11.1"))
@pytest.mark.parametrize("way", (*LOCAL_WAYS, "gdb-tcp"))
def test_sigkill_never_leaves_the_guest_frozen(boot, qprof, way, version):
    machine = boot_for(boot, way, "recursion", version)
    devices = set(devices_of(machine).items())

    def is_as_found():
        return devices >= {each for each in devices_of(machine).items() if each[1] != "gdb"}

    for attempt in range(8):
        flags = ("-F", 10000, "--max-pause", 90)
        with qprof.start(*record(machine, way, *flags)) as recording:
            if attempt % 4:
                wait_for_pauses(machine, 3)
            time.sleep(random.uniform(0, 0.03))
            recording.send_signal(signal.SIGKILL)
            assert recording.wait() == -signal.SIGKILL
        # The guard keeps qprof's connections open until it is done.
        wait_until(lambda: is_as_found() and machine.owner.status() == "running")


@pytest.mark.parametrize("way", LOCAL_WAYS)
def test_max_pause_is_kept_and_the_pauses_are_owned_up_to(boot, qprof, way):
    machine = boot_for(boot, way, "recursion")
    qprof.run(*record(machine, way, "-d", 2, "-F", 10000, "--max-pause", 5))
    report = qprof.report()
    # The first ones set the sampler up. A slow host can stretch any single one past the budget.
    pauses = pauses_of(machine)[-report["samples"]["total"]:]
    assert sum(pauses) - max(pauses) <= 0.06 * report["seconds"]
    assert report["paused_seconds"] >= sum(pauses) - max(pauses) - 0.02


@pytest.mark.parametrize("way", ("qmp", "qmp-tcp"))
def test_max_pause_0_names_the_pc_without_a_pause(boot, qprof, way):
    machine = boot_for(boot, way, "recursion")
    qprof.run(*record(machine, way, "-d", 0.5, "--max-pause", 0))
    stacks = qprof.folded()
    assert max(stacks, key=stacks.get) == ("recursion_bottom",)
    assert pauses_of(machine) == []
    assert qprof.report()["paused_seconds"] == 0


@pytest.mark.parametrize("way", LOCAL_WAYS)
def test_the_guests_end_keeps_the_recording(boot, qprof, way):
    machine = boot_for(boot, way, "recursion")
    with qprof.start(*record(machine, way)) as recording:
        wait_for_pauses(machine, 20)
        machine.send_signal(signal.SIGTERM)
        assert recording.wait() == 0, recording.stderr.text
    assert_true_recursion(qprof)
