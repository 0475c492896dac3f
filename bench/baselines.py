"""The usual ways to profile a guest without qprof: polling the monitor, and a loop around gdb.

Neither can find where a kernel was loaded, so both are told.
"""

import bisect
import contextlib
import itertools
import operator
import re
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from harness import qemu
from harness.qmp import Qmp
from harness.qprof import Stack

PC = re.compile(r"(?:RIP=|PC=|\bpc +)([0-9a-f]+)")
ADDR2LINE_SECONDS = 0.3
GDB_RUN_SECONDS = 0.005


@dataclass
class Profile:
    """What any contestant has once its `with` block has ended."""

    stacks: Counter[Stack] = field(default_factory=Counter)
    rate: float = 0
    start_seconds: float = 0
    naming_seconds: float = 0


@contextlib.contextmanager
def repeating(sample: Callable[[], None], period: float, profile: Profile) -> Iterator[None]:
    """Samples on a thread of its own throughout the `with` block, and notes the rate."""
    done = threading.Event()

    def loop() -> float:
        started, count = time.monotonic(), 0
        while not done.wait(started + count * period - time.monotonic()):
            sample()
            count += 1
        return count / (time.monotonic() - started)

    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(loop)
        try:
            yield
        finally:
            done.set()
        profile.rate = rate.result()


class Poller:
    """Reads the pc from `info registers`, then starts an addr2line for each distinct address."""

    def __init__(self, elf: Path, offset: int, rate: int) -> None:
        self._elf, self._offset, self._period = elf, offset, 1 / rate
        table = subprocess.check_output(["nm", "--numeric-sort", elf], text=True)
        symbols = re.findall(r"^(\w+) [tTW] (\w\S*)$", table, re.MULTILINE)
        self._starts = [int(start, 16) for start, _ in symbols]
        self._names = [name for _, name in symbols]

    @contextlib.contextmanager
    def recording(self, machine: qemu.Machine) -> Iterator[Profile]:
        profile = Profile()
        addresses: Counter[int] = Counter()
        started = time.monotonic()
        with contextlib.closing(Qmp(machine.qmp)) as qmp:
            profile.start_seconds = time.monotonic() - started

            def sample() -> None:
                pc = int(PC.findall(qmp.monitor("info registers"))[0], 16)
                addresses[(pc - self._offset) % 2**64] += 1

            with repeating(sample, self._period, profile):
                yield profile
        profile.naming_seconds = self._time_addr2line(addresses)
        # All of the addr2lines could take minutes, so the symbol table gives the names to judge.
        for address, count in addresses.items():
            profile.stacks[(self._names[bisect.bisect(self._starts, address) - 1],)] += count

    def _time_addr2line(self, addresses: Collection[int]) -> float:
        """Scaled up from as many addresses as there is time for."""
        started, named = time.monotonic(), 0
        for address in addresses:
            subprocess.run(["addr2line", "-f", "-e", self._elf, hex(address)],
                           check=True, capture_output=True, timeout=60)
            named += 1
            if time.monotonic() - started > ADDR2LINE_SECONDS:
                break
        return (time.monotonic() - started) * len(addresses) / named


class GdbLoop:
    """One gdb, which lets the guest run briefly, interrupts it and takes a backtrace."""

    def __init__(self, elf: Path, offset: int, limit: float) -> None:
        started = time.monotonic()
        self._gdb = subprocess.Popen(
            ["timeout", str(limit), "gdb-multiarch", "-nx", "-q", "--interpreter=mi",
             "-iex", "set mi-async on", "-iex", "set osabi none",
             "-iex", "set debuginfod enabled off", "-iex", "set auto-load off",
             "-ex", f'symbol-file -o {offset:#x} "{elf}"'],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            text=True, errors="replace", bufsize=1,
        )
        self._ask("-gdb-set backtrace limit 256")
        self._load_seconds = time.monotonic() - started

    def close(self) -> None:
        self._gdb.terminate()
        self._gdb.communicate()

    def _ask(self, command: str, answer: str = "^") -> str:
        assert self._gdb.stdin and self._gdb.stdout
        self._gdb.stdin.write(command + "\n")
        for line in self._gdb.stdout:
            if line.startswith("^error"):
                raise RuntimeError(f"gdb refused {command}: {line}")
            if line.startswith(answer):
                return str(line)
        raise RuntimeError(f"gdb ended during {command}")

    def _backtrace(self) -> Stack:
        frames = re.findall(r'addr="(\w+)",func="([^"]*)"', self._ask("-stack-list-frames"))
        # Inlined frames share an address with the real one, which comes last.
        names = [list(same)[-1][1] for _, same in itertools.groupby(frames, operator.itemgetter(0))]
        # What gdb makes up beyond the entry point is not held against it.
        if "_start" in names:
            del names[names.index("_start") + 1:]
        return tuple(reversed(names))

    @contextlib.contextmanager
    def recording(self, machine: qemu.Machine) -> Iterator[Profile]:
        started = time.monotonic()
        self._ask(f"-target-select remote {machine.gdb}")
        profile = Profile(start_seconds=self._load_seconds + time.monotonic() - started)

        def sample() -> None:
            self._ask("-exec-continue")
            time.sleep(GDB_RUN_SECONDS)
            self._ask("-exec-interrupt", "*stopped")
            profile.stacks[self._backtrace()] += 1

        with repeating(sample, 0, profile):
            yield profile
        self._ask("-target-detach")
