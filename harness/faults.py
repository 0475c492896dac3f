"""A guest under a sampler, for tests of faults; and what qprof leaves behind on it."""

import contextlib
import os
import random
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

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
    marks = [f"{flag}\0{machine.folder}/".encode() for flag in ("--qmp", "--gdb")]
    pids = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            command_line = Path(f"/proc/{pid}/cmdline").read_bytes()
            if any(mark in command_line for mark in marks):
                pids.add(int(pid))
    return pids


def await_guard(machine: qemu.Machine) -> None:
    wait_until(lambda: not client_pids(machine))


def gdbstub_address(machine: qemu.Machine) -> str:
    devices = machine.owner.execute("query-chardev")
    return "".join(device["filename"] for device in devices if device["label"] == "gdb")


def has_gdbstub(machine: qemu.Machine) -> bool:
    return bool(gdbstub_address(machine))


def gdbstub_is_free(machine: qemu.Machine) -> bool:
    return gdbstub_address(machine).startswith("disconnected:")


def pause(machine: qemu.Machine) -> None:
    """As the guest's owner. Returns once the vCPUs' threads have gone to sleep."""
    machine.owner.execute("stop")
    cpus = machine.owner.execute("query-cpus-fast")
    threads = [Path(f"/proc/{cpu['thread-id']}/status") for cpu in cpus]
    wait_until(lambda: all("State:\tS" in thread.read_text() for thread in threads))


def is_suspended(pid: int) -> bool:
    return "State:\tT" in Path(f"/proc/{pid}/status").read_text()


def suspend_between_pauses(record: Process, machine: qemu.Machine) -> None:
    """For a pause of the owner's, which would be lost within one of qprof's."""
    record.send_signal(signal.SIGSTOP)
    wait_until_steady(lambda: is_suspended(record.pid) and machine.owner.status() == "running")


def wait_until_steady(condition: Callable[[], bool]) -> None:
    """Until it has held for several times as long as the guard takes to act on a suspension."""
    def holds_on() -> bool:
        for _ in range(15):
            if not condition():
                return False
            time.sleep(0.02)
        return True

    wait_until(holds_on)


def count_of(report: Any) -> int:
    return int(report["samples"]["total"])


def await_samples(qprof: Qprof, more_than: int = 0) -> int:
    return count_of(sampling.wait_for_report(qprof, lambda report: count_of(report) > more_than))


def await_more_samples(qprof: Qprof) -> int:
    return await_samples(qprof, count_of(qprof.report()))


def finish(record: Process) -> None:
    record.send_signal(signal.SIGINT)
    if record.wait() != 0:
        raise AssertionError(f"record failed:\n{record.stderr.text}")


class Subject:
    """A running guest, and the sampler that records it. Use it in a `with` block.

    `target` holds the flags by which qprof reaches the guest.
    """

    def __init__(
        self,
        qprof: Qprof,
        sampler: str,
        arch: str = "x86_64",
        turn: int = 0,
        *,
        guest: qemu.Guest | None = None,
        gdb: bool = False,
        extra: Sequence[Argument] = (),
    ) -> None:
        self.qprof = qprof
        self.sampler = sampler
        self.machine = qemu.Machine(
            guest or bare.guest("recursion", "debug", arch), sampling.version_for(sampler, turn),
            gdb=gdb, extra=(*sampling.qemu_flags(qprof, sampler), *extra), limit=3600)
        self.target: tuple[Argument, ...] = ("--qmp", self.machine.qmp)
        self.temporary = self.machine.folder / "tmp"
        self.temporary.mkdir()
        self._has_gdbstub = gdb

    def __enter__(self) -> "Subject":
        return self

    def __exit__(self, *exception: object) -> None:
        self.machine.close()

    def command(self, *flags: Argument) -> list[Argument]:
        pace = [] if self.sampler == "plugin" else ["--max-pause", "90"]
        rate: list[Argument] = [] if {"instructions", "calls"} & set(flags) else ["-F", 2000]
        return [
            "env", f"TMPDIR={self.temporary}", "prlimit", "--core=0", self.qprof.program, "record",
            *self.target, "--sampler", self.sampler, *rate, *pace, *flags]

    def start(self, *flags: Argument, env: Mapping[str, str] | None = None) -> Process:
        return Process(self.command(*flags), 90, self.qprof.folder, env)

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
        await_guard(self.machine)

    def leftovers(self) -> list[str]:
        found = [str(path) for path in self.temporary.iterdir()]
        if has_gdbstub(self.machine) != self._has_gdbstub:
            found.append("no gdbstub" if self._has_gdbstub else "a gdbstub")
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
