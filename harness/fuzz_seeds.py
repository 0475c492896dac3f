"""A few sound inputs for each fuzzer to start from. tests/fuzz/NAME.c says how each is laid out."""

import struct

from harness import made_up, stored
from harness.made_up import numbers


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


def recording(sampler: str, event: str, code: str = "") -> bytes:
    """A marked workload in functions whose names clash, with a page of this code if any."""
    made = made_up.Recording(sampler, event)
    if code:
        page = (bytes.fromhex(code) * 4096)[:4096]
        made.add(made_up.PAGES, numbers(1, 16, made_up.X86_64, 2, 0, 0) + page)
    made.add_functions(["void a::f<int>(int) const", "void a::f<b<c> >(c&)"], bool(code), 1)
    made.add_functions(["<[T; 2] as d::E>::g::h0123456789abcdef", "h", "h"], bool(code))
    made.add_chain(7)
    for stack in range(8):
        made.add_sample(stack, cpu=stack % 2, weight=40 + stack)
    made.add(made_up.MARKS, numbers(0, made.string("start"), 10**7, made.string("stop")))
    return made.finish()


def exidx(*words: int) -> bytes:
    """Two functions: one with its opcodes in the index, and one with these in the table."""
    return struct.pack(f"<B4I{len(words)}I", 2, 0x100, 0x80A8B0B0, 0x200, 4, *words)


def mtree(count: int, reply: str) -> bytes:
    ranges = "".join(
        f"  {i << 20:x}-{i * 0x101000 + 0xFFF:x} (prio 0, {('ram', 'rom')[i % 2]}): pc.ram\r\n"
        for i in range(count)
    )
    return f'FlatView #0\r\n AS "memory", root: system\r\n{ranges}\nFlatView #1\f{reply}'.encode()


def line_table(version: str, files: bytes, advance: str = "05") -> bytes:
    header = bytes.fromhex("01 01 01 fb 0e 0d 000101010100000001000001") + files
    program = bytes.fromhex(f"00 05 02 00100000 01 21 03{advance} 0401 08 090001 0503 0220 000101")
    unit = bytes.fromhex(version) + struct.pack("<I", len(header)) + header + program
    return struct.pack("<I", len(unit)) + unit


def expression(text: str) -> bytes:
    """With BTF for `struct task { int id; char name[8]; struct { task_t *next; }; } *current`."""
    names = b"\0int\0char\0task\0id\0name\0next\0task_t\0current\0"

    def record(name: str, kind: int, count: int, *words: int) -> bytes:
        at = names.index(b"\0%s\0" % name.encode()) + 1 if name else 0
        return struct.pack(f"<{2 + len(words)}I", at, kind << 24 | count, *words)

    def member(name: str, type_id: int, offset: int) -> bytes:
        return record(name, 0, type_id, 8 * offset)

    types = b"".join([
        record("int", 1, 0, 4, 1 << 24 | 32), record("char", 1, 0, 1, 8),
        record("", 3, 0, 0, 2, 1, 8),
        record("task", 4, 3, 24), member("id", 1, 0), member("name", 3, 4), member("", 5, 16),
        record("", 4, 1, 8), member("next", 7, 0),
        record("task_t", 8, 0, 4), record("", 2, 0, 6), record("current", 14, 0, 7, 1),
    ])
    header = struct.pack("<HBB5I", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(names))
    return text.encode() + b"\0" + header + types + names


# For each encoding: a prologue, a call, a branch, an epilogue, and a return from a trap.
X86 = "55 89e5 53 83ec10 e802000000 7402 ec 90 83c410 5b c9 c3 50 58 cf"
RISCV = "4111 06e4 22e0 0008 ef008000 11c1 0100 a260 0264 4101 8280 73002010"
CODE = [
    X86, X86, "55 4889e5 4154 4883ec10 e802000000 7402 0f30 4883c410 415c 5d c3 50 58 48cf",
    "fd7bbea9 fd030091 02000094 400000b4 1f2003d5 fd7bc2a8 c0035fd6 e0039fd6",
    "10482de9 04b08de2 08d04de2 000000eb 0000000a 08d08de2 1088bde8 04f05ee2",
    "90b5 01af 82b0 00f002f8 00d0 08bf 00bf 02b0 90bd def3048f",
    RISCV, RISCV, "00",
    "63c0ff02 6120c029 76000015 00080054 80080040 6120c028 6340c002 2000004c 00384806",
]

MAP = "c0001000 T _stext\nc0001040 t a::b(int)\nc0001080 T _etext\nc0002000 D data\n"


def pe_file(machine: int, pdata: str, unwind_codes: str) -> bytes:
    """With one section, at 0x100 in memory, that holds a function and one of each table."""
    entries = bytes.fromhex(pdata)
    section = b"".join(part.ljust(size, b"\0") for part, size in [
        (b"", 0x30), (bytes.fromhex(unwind_codes), 0x10), (entries, 0x10),
        (struct.pack("<IIHH", 0, 12, 0xA102, 0), 0x10),
        (struct.pack("<12xIIII", 2, 30, 0, 0x280), 0x20), (b"RSDS" + bytes(20) + b"a.pdb", 0x20),
        (struct.pack("<24xIIIIIIH2s", 1, 0x1C8, 0x1CC, 0x1D0, 0x100, 0x1D2, 0, b"f"), 0x40),
    ])
    directories = struct.pack("<II16xII8xIIII",
                              0x1A0, 40, 0x140, len(entries), 0x150, 12, 0x160, 28)
    optional = struct.pack("<H14xI4xQ24xI48xI", 0x20B, 0x100, 0x10000, 0x200, 7) + directories
    headers = (
        b"MZ" + struct.pack("<58xI4sHH4xIIH2x", 0x40, b"PE", machine, 1, 0x2E0, 1, len(optional))
        + optional + struct.pack("<8sIIII12xI", b".text", 0xE0, 0x100, 0xE0, 0x200, 0x20)
    )
    symbol = struct.pack("<IIIHHBB", 0, 4, 0, 1, 0x20, 2, 0) + b"\x09\0\0\0name\0"
    return headers.ljust(0x200, b"\0") + section + symbol


RECORDINGS = [
    stored.recording(1),
    stored.recording("2-calls"),
    stored.recording("2-waits"),
    recording("plugin", "instructions"),
    recording("gdb", "time", "55 ec 8b07 7402 e8f5ffffff 90 90 90 5d c3"),
]

SEEDS = {
    "recording": RECORDINGS,
    "views": RECORDINGS,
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
    "exidx": [exidx(0x8101B108, 0x97C98184), exidx(0x100, 0x01B28101, 0x8400B0B0)],
    "expr": [
        expression("current->next[$cpu].name + 1"),
        expression("(*(struct task **)($gs_base + (long)&current))->id"),
        expression("(unsigned char)((task_t *)($sp & ~0xfff) - 2 * -1)->name[3]"),
    ],
    "code": [bytes([isa]) + bytes.fromhex(code) for isa, code in enumerate(CODE)],
    "pe": [pe_file(0x8664, "00010000 20010000 30010000", "01080315 0803 0432 0150 0000"),
           pe_file(0xAA64, "00010000 30010000", "08002010 e20141d4 03e4e3e3")],
    "pdb_text": [
        b"  72 | S_GPROC32 [size = 44] `leaf`\n  end = 256, addr = 0001:0016, code size = 14\n"
        b"   0 | S_PUB32 [size = 24] `f`\n  flags = function, addr = 0001:0384\n",
        b'{"Symbol":[{"FileName":"a.c","FunctionName":"f","Line":2},{"FileName":"","Line":3}]}',
    ],
    "mtree": [
        mtree(2, "Host virtual address for 0x0 (pc.ram) is 0x7f0000"),
        mtree(2, "Memory at address 0x0 is not RAM"),
        mtree(5, "No memory is mapped at address 0x0"),
        mtree(70, "unknown command"),
        b' AS "cpu-memory-0", root: a\n  0-fff (prio 0, i/o): a-upstream owner:{dev path=/a}\n'
        b"FlatView #1\n Root memory region: b\n  0-fff (prio 0, ram): b\n"
        b'\f"/b[0]"\f  b  4 KiB  0x0 0x1000 0x1000 0x7f0000  rw',
    ],
    "line_table": [
        line_table("0400", b"src\0\0a.c\0\1\0\0\0"),
        line_table("0400", b"\0\0", advance="ff" * 9 + "00"),  # by 2**63 - 1 lines
        line_table("0500 0800", b"\1\1\x08\1src\0\2\1\x1f\2\x0f\1\4\0\0\0\0"),
    ],
    "symbol_map": [
        MAP.encode(),
        MAP.encode("utf-16"),
        (MAP + "d0000000 t probe\t[module]\r\nc0001060 00000010 W sized\n U absent\n").encode(),
    ],
}
