"""Input beyond the limits of docs/reference/limits.md is refused, and damage crashes no view.

qprof runs under caps on its address space and its CPU time, so a refusal that is slow or greedy
fails the test, however busy the host is.
"""

import contextlib
import gzip
import json
import os
import re
import socket
import struct
import subprocess
import threading

import pytest

from harness import made_up, stored
from harness.made_up import Recording, numbers
from harness.process import Process

MIB = 1 << 20
CAPS = ("prlimit", f"--as={512 * MIB}", "--cpu=20", "--core=0")
FORMATS = ("folded", "pprof", "firefox", "speedscope", "callgrind", "perf", "svg")
VIEWS = (
    ("report",), ("report", "--json", "--inline", "--by", "line"), ("report", "--tree"),
    ("report", "--inverted"), *(("export", "-f", name, "-o", os.devnull) for name in FORMATS),
    ("html",), ("annotate",), ("diff", "--html", "qprof.data", "qprof.data"),
    ("merge", "-o", "merged.data", "qprof.data", "qprof.data"),
)


@pytest.fixture
def capped(qprof):
    def run(*arguments, statuses=(1,)):
        # Each thread's own heap would reserve 64 MiB of address space.
        with Process([*CAPS, qprof.program, *arguments], 200, qprof.folder,
                     {"MALLOC_ARENA_MAX": "1"}) as process:
            process.end_input()
            assert process.wait() in statuses, (arguments, process.stderr.text[-2000:])
        return subprocess.CompletedProcess(arguments, 0, process.stdout.text, process.stderr.text)
    return run


def one_sample():
    made = Recording()
    made.add_functions(["main"])
    made.add_chain(1)
    made.add_sample(1)
    return made


def add_warnings(made, count):
    made.add(made_up.WARNINGS, numbers(*(made.string(f"w{i}") for i in range(count))))


def add_totals(made, count):
    """In pieces of 12 MiB, each set apart by an empty piece of another type."""
    for _ in range(count >> 22):
        made.add(made_up.TOTALS, bytes(3 << 22))
        made.add(made_up.MARKS, b"")


EXCESSES = {
    "over 65,536 vCPUs": lambda made: made.add_sample(1, cpu=65536),
    "a time beyond 73 years": lambda made: made.add_sample(1, after_us=1 << 52),
    "weights that sum to over 2^63": lambda made: made.add_sample(1, weight=(1 << 63) - 1),
    "a stack of over 65,536 frames": lambda made: made.add_chain(65537),
    "over 64 frames at one address": lambda made: made.add_functions(["f"], inlined=64),
    "a string of over 1 MiB": lambda made: made.string("x" * (MIB + 1)),
    "over 65,536 warnings": lambda made: add_warnings(made, 65537),
    "over 65,536 images": lambda made: made.add(
        made_up.IMAGES, b"".join(numbers(i, 0, 0, 0, 0, 0) for i in range(65537))),
    "over 2^25 records of one type": lambda made: add_totals(made, 1 << 25),
}


@pytest.mark.parametrize("excess", EXCESSES)
def test_a_recording_is_read_up_to_a_record_beyond_a_limit(qprof, capped, excess):
    made = one_sample()
    EXCESSES[excess](made)
    qprof.data.write_bytes(made.finish())
    result = capped("export", "-f", "folded", statuses=(0,))
    assert f"holds more than qprof can load: {excess};" in result.stderr
    assert result.stdout == "main 1\n"


@pytest.mark.parametrize("body, encoding", [
    (lambda: made_up.zstd_zeros(16 * MIB), 1),
    (lambda: made_up.zstd_zeros(4096 * MIB).ljust(MIB, b"\0"), 1),
    (lambda: bytes(16 * MIB + 3), 0),
], ids=["expansion", "unpacked", "stored"])
def test_an_oversized_piece_counts_as_damage(qprof, capped, body, encoding):
    made = one_sample()
    made.add(made_up.TOTALS, body(), encoding)
    made.add(made_up.MARKS, b"")
    qprof.data.write_bytes(made.finish())
    result = capped("export", "-f", "folded", statuses=(0,))
    assert "is damaged at byte" in result.stderr
    assert result.stdout == "main 1\n"


def test_deep_stacks_in_very_many_samples_are_refused(qprof, capped):
    made = Recording()
    made.add_functions(["f"], inlined=63)
    made.add_chain(65536)
    made.add(made_up.SAMPLES, numbers(0, 1, 65536) * 16385)
    qprof.data.write_bytes(made.finish())
    for view in VIEWS:
        assert "over 2^36 frames" in capped(*view).stderr


def one_name_for(count):
    made = Recording()
    made.add_functions(["x" * MIB] * count)
    made.add_chain(count)
    made.add_sample(count)
    return made.finish()


def test_a_long_name_for_very_many_functions_is_refused(qprof, capped):
    qprof.data.write_bytes(one_name_for(1025))
    assert "over 1 GiB of function names" in capped("report").stderr


# What fails is json-c's text, json-c's values, and GLib.
@pytest.mark.parametrize("count, flags", [
    (300, ["--json"]), (600, ["--json"]), (600, ["--full-names"]),
])
def test_running_out_of_memory_is_an_error(qprof, capped, count, flags):
    qprof.data.write_bytes(one_name_for(count))
    result = capped("report", *flags)
    assert "out of memory" in result.stderr
    assert result.stdout == ""


def test_a_merge_that_the_format_cannot_hold_is_refused(qprof, capped):
    qprof.data.write_bytes(one_sample().finish(elapsed_ns=1 << 60))
    assert "over 73 years" in capped(*VIEWS[-1]).stderr
    assert not (qprof.folder / "merged.data").exists()


def most_cpus(made):
    made.add_functions(["main"])
    made.add_chain(1)
    made.add(made_up.SAMPLES, b"".join(numbers(cpu << 4, 1, 1) for cpu in range(65536)) * 4)


def deepest_stack(made):
    made.add_functions(["f", "g"])
    made.add_chain(65536)
    made.add_sample(65536)


def longest_and_heaviest(made):
    made.add_functions(["main"])
    made.add_chain(1)
    made.add_sample(1, after_us=1 << 49, weight=(1 << 62) - 1)


def many_namesakes(made):
    count = 100000
    made.add_functions(["f<int>"] * (count - 1) + ["g"])
    made.add(made_up.STACKS, b"".join(numbers(i, 0, 0) for i in range(count)))
    made.add(made_up.SAMPLES, b"".join(numbers(0, 1, i + 1) for i in range(count)))


def unclosed_brackets(made):
    made.add_functions(["<(" + "<" * (MIB // 4) + ")>::f"])
    made.add_chain(1)
    made.add_sample(1)


# With the views that could take time by the square of it.
EXTREMES = {
    most_cpus: [view for view in VIEWS if {"firefox", "speedscope", "html"} & set(view)],
    deepest_stack: VIEWS,
    longest_and_heaviest: VIEWS,
    many_namesakes: [("report",)],
    unclosed_brackets: [("report",)],
}


@pytest.mark.parametrize("fill", EXTREMES)
def test_views_cope_with_an_extreme_recording(qprof, capped, fill):
    made = Recording()
    fill(made)
    qprof.data.write_bytes(made.finish())
    for view in EXTREMES[fill]:
        assert "more than qprof can load" not in capped(*view, statuses=(0,)).stderr


def piece_starts(data):
    at = 12
    while at < len(data):
        yield at
        at += 10 + struct.unpack_from("<I", data, at + 2)[0]


WHOLE = stored.recording(1)


@pytest.mark.parametrize("at", piece_starts(WHOLE))
def test_every_view_tells_of_a_cut_or_damaged_piece(qprof, capped, at):
    flipped = WHOLE[:at + 6] + bytes([WHOLE[at + 6] ^ 1]) + WHOLE[at + 7:]
    for data, fault in ((WHOLE[:at + 3], "was cut short"), (flipped, f"is damaged at byte {at}")):
        qprof.data.write_bytes(data)
        for view in VIEWS:
            assert fault in capped(*view, statuses=(0, 1)).stderr


def elf(body, sections):
    """An x86-64 file with the body at byte 64. Each section is (flags, address) and all of it."""
    headers = bytes(64) + b"".join(
        struct.pack("<IIQQQQIIQQ", 0, 1, flags, address, 64, len(body), 0, 0, 1, 0)
        for flags, address in sections
    )
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", 2, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, len(sections) + 1, 0
    ) + body + headers


CODE, COMPRESSED = 6, 0x800
BOMBS = {
    "compressed.elf": lambda: elf(
        struct.pack("<IIQQ", 2, 0, 4096 * MIB, 1) + made_up.zstd_zeros(4096 * MIB),
        [(CODE | COMPRESSED, 0)]),
    "overlapping.elf": lambda: elf(bytes(MIB), [(CODE, i * MIB) for i in range(4096)]),
    "module.ko.zst": lambda: made_up.zstd_zeros(4096 * MIB),
    "module.ko.gz": lambda: gzip.compress(bytes(65 * MIB), 1),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_file_that_unpacks_to_too_much_is_refused(qprof, capped, name):
    (qprof.folder / name).write_bytes(BOMBS[name]())
    assert "over 100 times its size" in capped("symbolize", "-k", name, "0x1000").stderr


def test_a_huge_symbol_map_is_refused(qprof, capped):
    path = qprof.folder / "map"
    path.write_text("c0001000 T main\n")
    os.truncate(path, 1024 * MIB + 1)
    assert "over 1 GiB" in capped("symbolize", "-k", path, "0xc0001000").stderr
    path.unlink()


def name_in_map(capped, folder, text):
    (folder / "map").write_text(text)
    result = capped("symbolize", "--json", "-k", "map", "0xc0001000", statuses=(0,))
    return json.loads(result.stdout)["frames"][0]["name"]


def test_a_long_line_in_a_symbol_map_is_passed_over(qprof, capped):
    text = "c0001000 T main\nx" + " " * 4 * MIB + "y\n"
    assert name_in_map(capped, qprof.folder, text) == "main"


def test_a_name_that_demangles_to_gigabytes_stays_mangled(qprof, capped):
    def doubling(count):
        """Each parameter is a pair of the one before."""
        return "_Z1f1pIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:count])

    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    assert name_in_map(capped, qprof.folder, f"c0001000 T {doubling(1)}\n") == (
        "f(p<int, int>, p<p<int, int>, p<int, int> >)")
    assert name_in_map(capped, qprof.folder, f"c0001000 T {doubling(36)}\n") == doubling(36)


@contextlib.contextmanager
def peer(path, talk):
    """A socket at which `talk` plays QEMU to one client."""
    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as client:
            talk(client)

    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield


def endless(start, more):
    def talk(client):
        client.sendall(start)
        while True:
            client.sendall(more * 4096)
    return talk


def packet(payload):
    return b"$%s#%02x" % (payload, sum(payload) % 256)


def gdbstub(document):
    """It answers each read of a document with the same reply."""
    def talk(client):
        pending = b""
        while data := client.recv(65536):
            pending += data
            while found := re.search(rb"\$([^#]*)#..", pending):
                pending = pending[found.end():]
                replies = {b"qSupported": b"PacketSize=1000", b"qXfer": document, b"qRcmd": b"OK"}
                reply = replies.get(re.split(b"[:,]", found[1])[0], b"")
                if found[1] != b"vCont?":  # It interrupts a running guest, and is dropped.
                    client.sendall(b"+" + packet(reply))
    return talk


GREETING = b'{"QMP": {"version": {"qemu": {"major": 10, "minor": 0, "micro": 0}}}}\r\n'
NESTED = b'{"return": ' + b"[" * 65536 + b"]" * 65536 + b"}\r\n"
NOT_A_STUB = "does not answer as QEMU's gdbstub does"
REGISTERS = b'<reg name="r" bitsize="8"/>' * 4096
PEERS = {
    "qmp-line": ("--qmp", endless(GREETING + b'{"return": "', b"x"), "over 16 MiB"),
    "qmp-nesting": ("--qmp", endless(GREETING + NESTED, b" "), "not QMP"),
    "gdb-packet": ("--gdb", endless(b"+$", b"0"), NOT_A_STUB),
    "gdb-repeats": ("--gdb", endless(b"+" + packet(b"0" + b"*~" * 65536), b"+"), NOT_A_STUB),
    "gdb-output": ("--gdb", endless(b"+", packet(b"O" + b"41" * 64)), NOT_A_STUB),
    "gdb-stops": ("--gdb", endless(b"+", packet(b"T05")), NOT_A_STUB),
    "xml-size": ("--gdb", gdbstub(b"m" + b" " * 65536), "target.xml is over 4 MiB"),
    "xml-includes": ("--gdb", gdbstub(b'l<xi:include href="again"/>'), "over 64 documents"),
    "xml-registers": (
        "--gdb", gdbstub(b"l<target>" + REGISTERS + b'<xi:include href="again"/></target>'),
        "over 16384 registers"),
}


@pytest.mark.parametrize("name", PEERS)
def test_a_peer_that_sends_too_much_is_dropped(qprof, capped, monkeypatch, name):
    flag, talk, message = PEERS[name]
    monkeypatch.chdir(qprof.folder)  # A socket's path must be short.
    with peer("peer", talk):
        assert message in capped("record", flag, "./peer", "-d", 1).stderr
