"""Ends qprof at a chosen moment, and finds what it left behind."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

from harness import bare, qemu, sampling
from harness.process import Argument, Process
from harness.qprof import Qprof
from harness.waiting import wait_until

SAMPLERS = ("plugin", "direct", "gdb", "qmp")
# On aarch64, direct sets itself up through a gdbstub.
TARGETS = (*((sampler, "x86_64") for sampler in SAMPLERS), ("direct", "aarch64"))
ENDING_SIGNALS = (
    signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGABRT,
    signal.SIGSEGV, signal.SIGBUS, signal.SIGUSR1, signal.SIGALRM,
)


def client_pids(machine: qemu.Machine) -> set[int]:
    """Each qprof on that machine, and each guard, which has its qprof's command line."""
    mark = f"--qmp\0{machine.qmp}\0".encode()
    pids = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark in Path(f"/proc/{pid}/cmdline").read_bytes():
                pids.add(int(pid))
    return pids


class Subject:
    """A running guest, and the sampler that records it."""

    def __init__(self, qprof: Qprof, sampler: str, arch: str = "x86_64", turn: int = 0) -> None:
        self.qprof = qprof
        self.sampler = sampler
        self.machine = qemu.Machine(
            bare.guest("recursion", "debug", arch), sampling.version_for(sampler, turn),
            extra=sampling.qemu_flags(qprof, sampler), limit=3600)
        self._files = set(self.machine.folder.iterdir())

    def start(self, *flags: Argument) -> Process:
        pace = [] if self.sampler == "plugin" else ["--max-pause", "90"]
        command: list[Argument] = [
            "prlimit", "--core=0", self.qprof.program, "record", "--qmp", self.machine.qmp,
            "--sampler", self.sampler, "-F", 2000, *pace, *flags]
        return Process(command, 60, self.qprof.folder, {"TMPDIR": str(self.machine.folder)})

    def time_setup(self) -> float:
        started = time.monotonic()
        with self.start("-d", "10ms") as record:
            seconds = record.stderr.wait_for_line("sampling with").time - started
            if record.wait() != 0:
                raise AssertionError(record.stderr.text)
        return seconds

    def signal_at_random(self, number: int, setup_seconds: float, dice: random.Random) -> bool:
        """Half of the moments fall within the set-up. True if sampling had begun."""
        with self.start() as record:
            if dice.random() < 0.5:
                time.sleep(dice.uniform(0, setup_seconds))
            else:
                record.stderr.wait_for("sampling with")
                time.sleep(dice.uniform(0, 0.03))
            if not record.alive:
                raise AssertionError(f"qprof ended by itself:\n{record.stderr.text}")
            os.killpg(record.pid, number)
            record.wait()
        self.await_guard()
        return "sampling with" in record.stderr.text

    def await_guard(self) -> None:
        wait_until(lambda: not client_pids(self.machine))

    def leftovers(self) -> list[str]:
        found = [str(path) for path in set(self.machine.folder.iterdir()) - self._files]
        devices = self.machine.owner.execute("query-chardev")
        if any(device["label"] == "gdb" for device in devices):
            found.append("a gdbstub")
        if "memfd:qprof" in Path(f"/proc/{self.machine.pid}/maps").read_text():
            found.append("shared memory")
        return found

    def settle(self, status: str = "running") -> list[str]:
        """What is still amiss once qprof has gone and QEMU has had time to notice."""
        def amiss() -> list[str]:
            actual = self.machine.owner.status()
            return self.leftovers() + ([] if actual == status else [f"the guest is {actual}"])

        self.await_guard()
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not amiss(), 5)
        return amiss()
