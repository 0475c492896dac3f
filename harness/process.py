"""A child process with a time limit, whose output can be waited for, and which leaves nothing."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol, TypeVar, cast

Argument = str | Path | int | float
AnyProcess = TypeVar("AnyProcess", bound="Process")


@dataclass(frozen=True)
class Line:
    text: str
    time: float  # When it arrived, by time.monotonic().


class Output:
    """The lines of one stream, collected as they come."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.lines: list[Line] = []
        self._stream = stream
        self._ended = False
        self._changed = threading.Condition()
        threading.Thread(target=self._collect, daemon=True).start()

    def _collect(self) -> None:
        with self._stream:
            for raw in self._stream:
                text = raw.decode(errors="replace").rstrip("\r\n")
                with self._changed:
                    self.lines.append(Line(text, time.monotonic()))
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    @property
    def text(self) -> str:
        return "".join(line.text + "\n" for line in self.lines)

    def wait_for_line(self, pattern: str, timeout: float = 60, new: bool = False) -> Line:
        """The first line that matches; with `new`, the first that arrives from now on."""
        deadline = time.monotonic() + timeout
        with self._changed:
            seen = len(self.lines) if new else 0
            while True:
                for line in self.lines[seen:]:
                    if re.search(pattern, line.text):
                        return line
                seen = len(self.lines)
                if self._ended or not self._changed.wait(deadline - time.monotonic()):
                    why = "before the output ended" if self._ended else f"within {timeout} s"
                    raise TimeoutError(f"no line matched {pattern!r} {why}:\n{self.text[-2000:]}")

    def wait_for(self, pattern: str, timeout: float = 60, new: bool = False) -> re.Match[str]:
        """As wait_for_line, for the pattern's groups."""
        match = re.search(pattern, self.wait_for_line(pattern, timeout, new).text)
        assert match
        return match

    def wait_for_end(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._ended, timeout)


class Child(Protocol):
    """What Process needs of subprocess.Popen."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...

    def send_signal(self, number: int, /) -> None: ...


class System:
    """Where processes run: this machine. harness/kvm_host.py has another."""

    def spawn(self, command: Sequence[str], cwd: Path | None, env: Mapping[str, str]) -> Child:
        # setpriv keeps the pid, and has the kernel end the child should this process be killed.
        # env undoes a shell's ignoring of SIGINT and SIGQUIT in its background jobs.
        return subprocess.Popen(
            ["/usr/bin/env", "--default-signal", "setpriv", "--pdeathsig", "KILL", *command],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            cwd=cwd, env={**os.environ, **env}, start_new_session=True,
        )

    def session_pids(self, session: int) -> list[int]:
        pids = []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getsid(pid) == session:
                    state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
                    if state != b"Z":
                        pids.append(pid)
        return pids

    def kill(self, pid: int, number: int) -> None:
        os.kill(pid, number)

    def connect(self, path: Path) -> IO[bytes]:
        """To a Unix socket."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(path))
            return cast(IO[bytes], connection.makefile("rwb"))

    @contextlib.contextmanager
    def socket_folder(self) -> Iterator[Path]:
        """A socket's path holds 107 bytes, which pytest's folders can exceed."""
        with tempfile.TemporaryDirectory(prefix="qprof-", dir="/tmp") as folder:
            yield Path(folder)


THIS_MACHINE = System()


class Process:
    """Runs in a session of its own, all of which is killed on close() or at the time limit."""

    def __init__(
        self,
        command: Sequence[Argument],
        limit: float = 120,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        system: System = THIS_MACHINE,
    ) -> None:
        self.command = [str(word) for word in command]
        self.system = system
        self._child = system.spawn(self.command, cwd, env or {})
        assert self._child.stdin and self._child.stdout and self._child.stderr
        self.pid = self._child.pid
        self._stdin = self._child.stdin
        self.stdout = Output(self._child.stdout)
        self.stderr = Output(self._child.stderr)
        self._overran = False
        self._timer = threading.Timer(limit, self._overrun)
        self._timer.daemon = True
        self._timer.start()

    def __enter__(self: AnyProcess) -> AnyProcess:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def write(self, text: str) -> None:
        self._stdin.write(text.encode())
        self._stdin.flush()

    def end_input(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._stdin.close()

    def send_signal(self, number: int) -> None:
        self._child.send_signal(number)

    def wait(self, timeout: float | None = None) -> int:
        """The exit status. Reaching the time limit is an error."""
        status = self._child.wait(timeout)
        # A descendant may hold the pipes open for good.
        self.stdout.wait_for_end(2)
        self.stderr.wait_for_end(2)
        if self._overran:
            raise TimeoutError(f"{self.command} overran its time limit:\n{self.stderr.text}")
        return status

    def finish(self, status: int | None = 0, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Waits for the end, which must come with that exit status (None: any)."""
        if stdin:
            self.write(stdin)
        self.end_input()
        actual = self.wait()
        if status is not None and actual != status:
            raise AssertionError(
                f"{' '.join(self.command)}\nexited with {actual}, not {status}:\n{self.stderr.text}"
            )
        return subprocess.CompletedProcess(self.command, actual, self.stdout.text, self.stderr.text)

    def session_pids(self) -> list[int]:
        """The living processes of its session: itself, and what it started."""
        return self.system.session_pids(self.pid)

    def close(self) -> None:
        self._timer.cancel()
        self._kill_session()
        self._child.wait()
        self.end_input()

    def _overrun(self) -> None:
        self._overran = self.alive
        self._kill_session()

    def _kill_session(self) -> None:
        for pid in self.session_pids():
            with contextlib.suppress(ProcessLookupError):
                self.system.kill(pid, signal.SIGKILL)
