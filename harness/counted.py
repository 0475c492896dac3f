"""The guest of tests/guests/counted, and its instruction counts worked out from its disassembly."""

import re
import subprocess
import zlib
from pathlib import Path

from harness import bare
from harness.qemu import Guest

SOURCE = bare.SOURCES / "counted" / "counted.c"
ROUNDS = 100
SPINS = 20000
MARKS = ("--start-at", "counted_begin", "--stop-at", "counted_end")
RETURN = re.compile(r"ret[lq]?\b|bx\s+lr|pop\s.*pc")


def guest(arch: str = "x86_64", *flags: str) -> Guest:
    version = f"-DSOURCE_VERSION={zlib.crc32(SOURCE.read_bytes())}"
    return bare.guest(
        "calls", arch=arch, flags=(str(SOURCE), "-Wl,--wrap=calls_run", version, *flags)
    )


def per_call(elf: Path, function: str) -> int:
    """The instructions up to its return. The one loop that it may have goes round SPINS times."""
    listing = subprocess.check_output(
        [bare.objdump(elf), "--no-show-raw-insn", f"--disassemble-symbols={function}", elf],
        text=True,
    )
    addresses, total = [], 0
    for address, text in re.findall(r"^ *([0-9a-f]+):\s+(.*)", listing, re.MULTILINE):
        addresses.append(int(address, 16))
        total += 1
        branch = re.search(rf"<{function}(?:\+(0x[0-9a-f]+))?>", text.partition("@")[0])
        target = addresses[0] + int(branch[1] or "0", 16) if branch else None
        if target in addresses:
            total += (SPINS - 1) * (len(addresses) - addresses.index(target))
        if RETURN.match(text):
            return total
    raise AssertionError(f"{function} does not return:\n{listing}")


def expected(built: Guest, alone: bool = True) -> dict[str, int]:
    calls = {"counted_begin": 1, "counted_loop": ROUNDS}
    if alone:
        calls |= {"counted_fault": ROUNDS, "device_read": ROUNDS}
    if built.arch in ("x86_64", "i386"):
        calls |= {"counted_repeat": ROUNDS, "counted_aliased": 2 * ROUNDS, "counted_long": 2}
    counts = {name: times * per_call(built.elf, name) for name, times in calls.items()}
    if alone:
        # The store begins twice, and on LoongArch twice more for a miss in the TLB.
        counts["counted_fault"] += ROUNDS * (3 if built.arch == "loongarch64" else 1)
    return counts
