"""Whatever a client sends to the plugin, or does to the shared memory, QEMU runs on."""

import contextlib
import fcntl
import mmap
import os
import random
import re
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import bare, faults
from harness.files import BUILD
from harness.waiting import wait_until

each_version = pytest.mark.parametrize("turn", [0, 1], ids=["10.0", "11.1"])
SERVICES = ("plugin", "marks")
NEVER = ("--stop-at", "panic_run")


@pytest.fixture(scope="module")
def layout():
    lines = subprocess.check_output([BUILD / "channel_layout"], text=True).splitlines()
    return {name: int(value) for name, value in map(str.split, lines)}


@pytest.fixture
def subject(qprof, turn):
    with faults.Subject(qprof, "plugin", turn=turn, guest=bare.guest("phases")) as subject:
        yield subject


def assert_guest_goes_on(machine):
    for _ in range(2):
        machine.serial.wait_for(".", new=True)


def assert_serves_again(subject):
    assert_guest_goes_on(subject.machine)
    assert subject.settle() == []
    subject.qprof.data.unlink(missing_ok=True)
    with subject.start("-k", subject.machine.guest.elf, *NEVER) as record:
        faults.await_samples(subject.qprof)
        faults.finish(record)


def greeted(machine, service):
    """A connection that the plugin has taken, once it is done with the one before."""
    client = None

    def is_taken():
        nonlocal client
        client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        client.settimeout(30)
        client.connect(f"\0qprof-{service}-{machine.pid}")
        _, in_use = struct.unpack_from("II", client.recv(4096))
        if in_use:
            client.close()
        return not in_use

    wait_until(is_taken)
    return client


def memory(size, seals=fcntl.F_SEAL_SHRINK, start=b""):
    fd = os.memfd_create("qprof", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    os.write(fd, start)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


def wrong_openings(sizes):
    """Messages, each with the descriptors that go with it."""
    yield random.randbytes(60_000), []
    yield b"", [memory(size) for size in sizes]
    yield b"x", list(os.pipe())
    yield b"x", [memory(size - 1) for size in sizes]
    yield b"x", [memory(size, seals=0) for size in sizes]
    yield b"x", [memory(size, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE) for size in sizes]
    yield b"x", [memory(1) for _ in range(20)]
    yield b"x", [memory(size, start=random.randbytes(100_000)[:size]) for size in sizes]


@each_version
def test_wrong_messages(subject, layout):
    machine = subject.machine
    sizes = {
        "plugin": (layout["code_cache_bytes"], layout["channel_bytes"]),
        "marks": (layout["marks_bytes"],),
    }
    for service in SERVICES:
        for message, fds in wrong_openings(sizes[service]):
            with greeted(machine, service) as client:
                socket.send_fds(client, [message], fds)
                with contextlib.suppress(ConnectionError):
                    client.recv(1)
                    for _ in range(100):
                        socket.send_fds(client, [random.randbytes(100)], fds)
            for fd in fds:
                os.close(fd)
    wait_until(lambda: not shared_with(machine.pid))
    assert_serves_again(subject)


@each_version
def test_a_silent_client_holds_up_no_guest(subject):
    with greeted(subject.machine, "plugin"), greeted(subject.machine, "marks"):
        assert_guest_goes_on(subject.machine)
        subject.machine.send_signal(signal.SIGTERM)
        assert subject.machine.wait() == 0


@each_version
def test_two_clients_that_ask_for_new_code_at_once(subject, layout):
    """Each has a thread in QEMU, which visits the vCPUs while the timer's does too."""
    def come_and_go(service, sizes):
        for _ in range(100):
            fds = [memory(size) for size in sizes]
            with greeted(subject.machine, service) as client:
                socket.send_fds(client, [b"x"], fds)
                assert client.recv(1)
            for fd in fds:
                os.close(fd)

    marks = ("marks", [layout["marks_bytes"]] * 2)
    with subject.start("-F", 10000) as record:
        faults.await_samples(subject.qprof)
        come_and_go(*marks)
        faults.await_more_samples(subject.qprof)
        faults.finish(record)
    with ThreadPoolExecutor() as pool:
        other = pool.submit(come_and_go, *marks)
        come_and_go("plugin", [layout["code_cache_bytes"], layout["channel_bytes"]])
        other.result()
    assert_serves_again(subject)


def shared_with(pid):
    """The paths that open the memory which that process shares."""
    paths = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(path).startswith("/memfd:qprof"):
                paths.append(path)
    return paths


@contextlib.contextmanager
def memory_of_a_stuck_qprof(subject, *flags):
    """Open files by their size. Nothing drains the rings meanwhile."""
    with subject.start("-k", subject.machine.guest.elf, *flags) as record:
        faults.await_samples(subject.qprof)
        record.send_signal(signal.SIGSTOP)
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(open(path, "r+b")) for path in shared_with(record.pid)]
            yield {os.fstat(file.fileno()).st_size: file for file in files}
            assert_guest_goes_on(subject.machine)
    assert_serves_again(subject)


def pages_in_use(file):
    pages = []
    with contextlib.suppress(OSError):
        while True:
            start = os.lseek(file.fileno(), pages[-1] + mmap.PAGESIZE if pages else 0, os.SEEK_DATA)
            pages += range(start, os.lseek(file.fileno(), start, os.SEEK_HOLE), mmap.PAGESIZE)
    return pages


def scribble(file, share):
    """Changes that share of the words in use: by one bit, to a small number, or wholly."""
    with mmap.mmap(file.fileno(), 0) as mapping, memoryview(mapping).cast("I") as words:
        for page in pages_in_use(file):
            indexes = range(page // 4, min((page + mmap.PAGESIZE) // 4, len(words)))
            for index in random.sample(indexes, round(len(indexes) * share)):
                flipped = words[index] ^ 1 << random.randrange(32)
                others = random.randrange(16), random.getrandbits(32)
                words[index] = random.choice((flipped, *others))


def put(file, offset, form, value):
    os.pwrite(file.fileno(), struct.pack(form, value), offset)


def get(file, offset, form):
    return struct.unpack(form, os.pread(file.fileno(), struct.calcsize(form), offset))[0]


@each_version
@pytest.mark.parametrize("event", ["time", "instructions", "calls"])
def test_scribbles(subject, layout, event):
    with memory_of_a_stuck_qprof(subject, "-e", event, *NEVER) as files:
        channel = files.pop(layout["channel_bytes"])
        assert set(files) == {layout["code_cache_bytes"], layout["marks_bytes"]}
        for share in 0.02, 0.2:
            for file in files.values():
                scribble(file, share)
            assert_guest_goes_on(subject.machine)
        put(channel, layout["event"], "I", event == "time")
        assert_guest_goes_on(subject.machine)
        scribble(channel, 0.2)


@each_version
def test_a_ram_map_that_leads_to_unreadable_memory(subject, layout):
    maps = Path(f"/proc/{subject.machine.pid}/maps").read_text()
    holes = [(int(end, 16) - int(start, 16), int(start, 16))
             for start, end in re.findall(r"^(\w+)-(\w+) ---p", maps, re.MULTILINE)]
    with memory_of_a_stuck_qprof(subject) as files:
        channel = files[layout["channel_bytes"]]
        for region in range(layout["regions"]):
            put(channel, layout["first_host"] + region * layout["region_bytes"], "Q", max(holes)[1])
        put(channel, layout["ram_serial"], "I", get(channel, layout["ram_serial"], "I") + 2)
