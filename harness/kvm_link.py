"""Talks to harness/kvm_agent.c, which runs programs in the emulated KVM host."""

import contextlib
import enum
import io
import itertools
import os
import queue
import socket
import struct
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any, cast

HEADER = struct.Struct("<4i")  # Kind, subject, value, and the size of the payload.
MAX_PAYLOAD = 1 << 16
PATIENCE_SECONDS = 120


class Kind(enum.IntEnum):
    SPAWN = 0  # The first of three streams, a uid, and words; the reply is a pid.
    CONNECT = 1  # A stream, and a socket's path.
    SIGNAL = 2  # A pid and a signal.
    SESSION = 3  # A session; the reply lists its processes.
    REPLY = 4  # Answers each of the above, with a negative errno for a failure.
    DATA = 5  # A stream, and bytes. It goes both ways, as does the next.
    CLOSE = 6  # A stream.
    EXITED = 7  # A pid, and its status as subprocess gives it.


class Stream(io.RawIOBase):
    """A pipe or socket inside. What is not read piles up here, and holds up no other stream."""

    def __init__(self, link: "Link", number: int, timeout: float | None) -> None:
        self.number = number
        self.arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()  # Empty bytes end it.
        self._link = link
        self._timeout = timeout
        self._rest = b""

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._rest or self.arrived.get(timeout=self._timeout)
        except queue.Empty:
            raise TimeoutError(f"nothing came within {self._timeout} s") from None
        if not data:
            self.arrived.put(b"")
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        return size

    def write(self, data: Any) -> int:
        part = bytes(data[:MAX_PAYLOAD])
        self._link.send(Kind.DATA, self.number, 0, part)
        return len(part)

    def close(self) -> None:
        if self._link.streams.pop(self.number, None) is not None:
            with contextlib.suppress(OSError):
                self._link.send(Kind.CLOSE, self.number)
        super().close()


class Link:
    def __init__(self, connection: socket.socket) -> None:
        """Returns once the agent has greeted."""
        self.streams: dict[int, Stream] = {}
        self.statuses: dict[int, int] = {}  # By pid, of the processes that have ended.
        self.changed = threading.Condition()
        self.ended = False
        self._connection = connection
        self._numbers = itertools.count(step=3)
        self._replies: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self._sending = threading.RLock()
        self._asking = threading.Lock()
        threading.Thread(target=self._receive, daemon=True).start()
        self._reply()

    def send(self, kind: Kind, subject: int, value: int = 0, payload: bytes = b"") -> None:
        if len(payload) > MAX_PAYLOAD:
            raise ValueError(f"a request to the KVM host holds at most {MAX_PAYLOAD} bytes")
        with self._sending:
            self._connection.sendall(HEADER.pack(kind, subject, value, len(payload)) + payload)

    def ask(
        self, kind: Kind, subject: int, value: int = 0, payload: bytes = b""
    ) -> tuple[int, bytes]:
        with self._asking:
            try:
                self.send(kind, subject, value, payload)
                result, answer = self._reply()
            except ValueError:
                raise
            except BaseException:
                # The next request would get this one's reply.
                self._connection.shutdown(socket.SHUT_RDWR)
                raise
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return result, answer

    def new_streams(self, count: int, timeout: float | None = None) -> list[Stream]:
        first = next(self._numbers)
        streams = [Stream(self, first + index, timeout) for index in range(count)]
        self.streams.update((stream.number, stream) for stream in streams)
        return streams

    def connect(self, path: Path) -> IO[bytes]:
        (stream,) = self.new_streams(1, PATIENCE_SECONDS)
        try:
            self.ask(Kind.CONNECT, stream.number, 0, bytes(path))
        except OSError:
            del self.streams[stream.number]
            raise
        return cast(IO[bytes], io.BufferedRWPair(stream, stream))

    def session_pids(self, session: int) -> list[int]:
        if self.ended:
            return []
        return [pid for (pid,) in struct.iter_unpack("<i", self.ask(Kind.SESSION, session)[1])]

    def _reply(self) -> tuple[int, bytes]:
        try:
            reply = self._replies.get(timeout=PATIENCE_SECONDS)
        except queue.Empty:
            raise TimeoutError(f"the KVM host was silent for {PATIENCE_SECONDS} s") from None
        if reply is None:
            self._replies.put(None)
            raise ConnectionError("the KVM host has ended")
        return reply

    def _receive(self) -> None:
        with contextlib.suppress(OSError), self._connection.makefile("rb") as incoming:
            while len(header := incoming.read(HEADER.size)) == HEADER.size:
                kind, subject, value, size = HEADER.unpack(header)
                payload = incoming.read(size)
                if kind == Kind.REPLY:
                    self._replies.put((value, payload))
                elif kind == Kind.EXITED:
                    with self.changed:
                        self.statuses[subject] = value
                        self.changed.notify_all()
                elif stream := self.streams.get(subject):
                    stream.arrived.put(payload)
        with self.changed:
            self.ended = True
            self.changed.notify_all()
        self._replies.put(None)
        for stream in list(self.streams.values()):
            stream.arrived.put(b"")


class RemoteChild:
    """A process inside, in a session of its own, with as much of Popen as Process uses."""

    def __init__(
        self, link: Link, uid: int, command: Sequence[str], cwd: Path, env: Mapping[str, str]
    ) -> None:
        self._link = link
        self._command = command
        stdin, stdout, stderr = link.new_streams(3)
        words = [str(cwd), *(f"{name}={value}" for name, value in env.items()), "", *command]
        payload = b"".join(os.fsencode(word) + b"\0" for word in words)
        self.pid = link.ask(Kind.SPAWN, stdin.number, uid, payload)[0]
        self.stdin: IO[bytes] | None = io.BufferedWriter(stdin)
        self.stdout: IO[bytes] | None = io.BufferedReader(stdout)
        self.stderr: IO[bytes] | None = io.BufferedReader(stderr)

    def poll(self) -> int | None:
        """The end of the host counts as SIGKILL."""
        return self._link.statuses.get(self.pid, -9 if self._link.ended else None)

    def wait(self, timeout: float | None = None) -> int:
        with self._link.changed:
            self._link.changed.wait_for(lambda: self.poll() is not None, timeout)
        status = self.poll()
        if status is None:
            raise subprocess.TimeoutExpired(self._command, timeout or 0)
        return status

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                self._link.ask(Kind.SIGNAL, self.pid, number)
