"""Starts a guest on one of the QEMU versions that qprof is tested against."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.files import fetched
from harness.process import THIS_MACHINE, Argument, Process, System
from harness.qmp import Qmp

VERSIONS = ("7.2", "10.0", "11.1")
PLUGIN_VERSIONS = ("10.0", "11.1")


@dataclass(frozen=True)
class Guest:
    arch: str  # As in qemu-system-ARCH.
    elf: Path  # What to give qprof's -k.
    arguments: tuple[str, ...]  # What makes QEMU boot it.
    ready: str  # Matches the serial line that says its workload has begun.


def binary(version: str | Path, arch: str = "x86_64") -> Path:
    """7.2 is Debian 12's own; the others are downloaded. A path stands for itself."""
    if isinstance(version, Path):
        return version
    folder = Path("/usr/bin") if version == "7.2" else fetched("fetch-qemu", version)
    return folder / f"qemu-system-{arch}"


def command(
    guest: Guest, version: str | Path = "10.0", smp: int = 1, accel: str = "tcg"
) -> list[str]:
    """A command line with the serial console on standard output, and no sockets."""
    return [
        str(binary(version, guest.arch)), "-accel", accel, "-smp", str(smp), "-nodefaults",
        "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio", *guest.arguments,
    ]


class Machine(Process):
    """A running QEMU. Unless `wait` is false, the guest's workload has begun.

    qmp     the path of a QMP socket that is free for qprof
    gdb     the path of the gdbstub's socket, which listens if `gdb` was asked for
    owner   a client on a second QMP socket
    serial  the guest's console
    """

    def __init__(
        self,
        guest: Guest,
        version: str | Path = "10.0",
        *,
        smp: int = 1,
        gdb: bool = False,
        extra: Sequence[Argument] = (),
        accel: str = "tcg",
        wait: bool = True,
        limit: float = 120,
        system: System = THIS_MACHINE,
    ) -> None:
        base = command(guest, version, smp, accel)
        self.guest = guest
        self._cleanup = contextlib.ExitStack()
        self.folder = self._cleanup.enter_context(system.socket_folder())
        self.qmp = self.folder / "qmp"
        self.gdb = self.folder / "gdb"
        sockets = [("-qmp", self.qmp), ("-qmp", self.folder / "owner")]
        if gdb:
            sockets.append(("-gdb", self.gdb))
        for flag, path in sockets:
            base += [flag, f"unix:{path},server=on,wait=off"]
        super().__init__([*base, *extra], limit, system=system)
        self.serial = self.stdout
        try:
            self.owner = self._connect_owner()
            self._cleanup.callback(self.owner.close)
            if wait:
                self.serial.wait_for(guest.ready)
        except BaseException as error:
            self.close()
            self.stderr.wait_for_end(2)
            error.add_note(f"{' '.join(self.command)}\n{self.stderr.text}")
            raise

    def _connect_owner(self) -> Qmp:
        while True:
            try:
                return Qmp(self.folder / "owner", self.system)
            except (FileNotFoundError, ConnectionRefusedError):
                if not self.alive:
                    raise
                time.sleep(0.01)

    def close(self) -> None:
        ended = not self.alive
        super().close()
        if ended:  # pytest shows this if the test has failed.
            print(f"QEMU had ended, with status {self._child.wait()}:\n{self.stderr.text}")
        self._cleanup.close()
