"""A proxy in front of one of QEMU's unix sockets, which goes wrong when it is told to."""

import contextlib
import select
import socket
import threading
from collections.abc import Callable
from pathlib import Path

Fault = Callable[[socket.socket], object]  # Gets the connection to the client.


def hang_up(client: socket.socket) -> None:
    client.shutdown(socket.SHUT_RDWR)


def say(nonsense: bytes) -> Fault:
    return lambda client: client.sendall(nonsense)


class Relay:
    """Serves one client after another at `path`, as QEMU does. Use it in a `with` block.

    It runs in the process that started QEMU, so qprof can still tell QEMU's pid.
    What a client sends passes through `edit`.
    """

    def __init__(self, target: Path, edit: Callable[[bytes], bytes] = bytes) -> None:
        self.path = target.with_name(f"{target.name}-relay")
        self._target = target
        self._edit = edit
        self._armed: tuple[Fault, bytes, Callable[[], bool]] | None = None
        self._struck = threading.Event()
        self._flowing = threading.Event()
        self._listener = socket.create_server(str(self.path), family=socket.AF_UNIX)
        threading.Thread(target=self._serve, daemon=True).start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *exception: object) -> None:
        self.flow()
        self.refuse_clients()
        self._listener.close()

    def strike(
        self, fault: Fault, after: bytes = b"", ready: Callable[[], bool] = lambda: True
    ) -> None:
        """Has the fault happen once QEMU has been sent those bytes, if `ready` then agrees."""
        self._struck.clear()
        self._armed = fault, after, ready
        if not self._struck.wait(30):
            raise TimeoutError(f"the client never sent {after!r}")

    def stall(self, client: socket.socket) -> None:
        """A fault that holds back all bytes until flow()."""
        self._struck.set()
        self._flowing.wait()

    def flow(self) -> None:
        self._flowing.set()

    def refuse_clients(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with self._listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as qemu:
                    with contextlib.suppress(OSError):
                        qemu.connect(str(self._target))
                        while self._pass_on(client, qemu):
                            pass

    def _pass_on(self, client: socket.socket, qemu: socket.socket) -> bool:
        sent = b""
        for source in select.select([client, qemu], [], [], 0.02)[0]:
            if not (data := source.recv(65536)):
                return False
            if source is client:
                qemu.sendall(sent := self._edit(data))
            else:
                # What a client sent before it left still gets through.
                with contextlib.suppress(ConnectionError):
                    client.sendall(data)
        if self._armed and self._armed[1] in sent and self._armed[2]():
            fault, self._armed = self._armed[0], None
            fault(client)
            self._struck.set()
        return True
