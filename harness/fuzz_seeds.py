"""A few sound inputs for each fuzzer to start from. tests/fuzz/NAME.c says how each is laid out."""

import struct

from harness import stored


def packet(payload: bytes) -> bytes:
    return b"$%s#%02x" % (payload, sum(payload) % 256)


def orc(header: str, *words: int) -> bytes:
    addresses = b"".join(struct.pack("<i", 16 * i - 4096) for i in range(len(words)))
    entries = b"".join(struct.pack("<hhH", 16, -16, word) for word in words)
    return bytes([len(header) // 2]) + bytes.fromhex(header) + addresses + entries


def cfi(program: str) -> list[bytes]:
    """One x86-64 function with these instructions, in .debug_frame and in .eh_frame."""
    def record(body: bytes) -> bytes:
        return struct.pack("<I", len(body)) + body

    code = bytes.fromhex(program)
    debug = record(bytes.fromhex("ffffffff 01 00 01 78 10 0c0708 9001"))
    debug += record(struct.pack("<IQQ", 0, 0x1000, 64) + code)
    eh = record(bytes.fromhex("00000000 01 7a5200 01 78 10 01 1b 0c0708 9001"))
    eh += record(struct.pack("<IiIB", len(eh) + 4, -0x1000, 64, 0) + code)
    return [b"\2\2" + debug, b"\3\2" + eh]


MAP = "c0001000 T _stext\nc0001040 t a::b(int)\nc0001080 T _etext\nc0002000 D data\n"

SEEDS = {
    "recording": [stored.recording(1)],
    "gdb_packet": [b"+" + packet(b"T05thread:01;") + packet(b"0*,4142") + packet(b"l}\x03}]")],
    "target_xml": [
        b'<?xml version="1.0"?><!DOCTYPE target SYSTEM "t.dtd"><target>'
        b'<architecture>i386</architecture><xi:include href="core.xml"/></target>\f'
        b'<feature name="core"><reg name="eax" bitsize="32"/><!-- a gap -->'
        b'<reg name="eip" bitsize="32" regnum="8"/></feature>',
    ],
    "register_dump": [
        b"CPU#0\r\nRBP=10 RSP=20\r\nRIP=1000 RFL=46 [--P-] CPL=0 HLT=1\r\n"
        b"CS =0010 0 ffffffff 00af9b00 CS64\r\nCR0=80050033 CR3=1000 CR4=20\r\nEFER=500\r\n",
        b"CPU#1\r\n PC=1000 X29=10 X30=20 SP=30\r\nPSTATE=3c5 ---- EL1h\r\n"
        b"CPU#2\r\nR13=10 R14=20 R15=30\r\nPSR=1d3 -Z-- A svc32\r\n",
        b"CPU#0\r\n V = 0\r\n pc 80000000\r\n mstatus a0\r\n satp 80001\r\n x1/ra 10 x2/sp 20\r\n",
        b"0000000000001000: 0x0000000000000001 0x0000000000000002\r\n"
        b"0000000000001010: 0x0000000000000003\r\n",
    ],
    "orc": [
        orc("", 0x005, 0x015, 0x014, 0x105, 0x400),
        orc("db84aed4103b31dd51e017f8f79783ca985c2c51", 0x005, 0x015, 0x505, 0x800),
        orc("fe5d32bf581bd63b2ca9a5c65ba5a625eab3fe24", 0x205, 0x215, 0xB05, 0x100),
        orc("137c36ad7627c4dd55932176bb0ecdbd5041fc82", 0x203, 0x283, 0xB03, 0x100),
    ],
    "cfi": [
        *cfi("41 0e10 8602 43 0d06 0a 48 0c0708 41 0b"),  # A frame record, and an epilogue.
        *cfi("41 0f03767806 1006027600"),  # A realigned stack.
        *cfi("0f0b 7708 8000 3f1a 3b2a 3324 22"),  # The PLT.
    ],
    "symbol_map": [
        MAP.encode(),
        MAP.encode("utf-16"),
        (MAP + "d0000000 t probe\t[module]\r\nc0001060 00000010 W sized\n U absent\n").encode(),
    ],
}
