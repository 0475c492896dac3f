"""A shell in a real terminal, on a tmux server of its own."""

import re
import shlex
import socket as sockets
import subprocess
import tempfile
import time
from pathlib import Path

from harness.process import Argument, Process

PROMPT = "ready>"


def _listens(path: Path) -> bool:
    """The file appears a moment before the server listens on it."""
    with sockets.socket(sockets.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Terminal(Process):
    """The server, for a `with` block. Ending it hangs up on whatever runs inside."""

    def __init__(self, folder: Path, columns: int = 80, rows: int = 24, limit: float = 120) -> None:
        self._sockets = tempfile.TemporaryDirectory(prefix="qprof-tmux-")
        socket = Path(self._sockets.name) / "socket"
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(socket)]
        super().__init__([*self._tmux, "-D"], limit, folder, {"LC_ALL": "C.UTF-8", "NO_COLOR": ""})
        while self.alive and not _listens(socket):
            time.sleep(0.01)
        # dash has no line editor, which would repair the terminal's modes unasked.
        self.ask("new-session", "-d", "-x", columns, "-y", rows, "-c", folder,
                 "env", f"PS1={PROMPT} ", "dash", "-i")
        self.wait_for(PROMPT)

    def close(self) -> None:
        super().close()
        self._sockets.cleanup()

    def ask(self, *arguments: Argument) -> str:
        return subprocess.run(
            [*self._tmux, "-N", *map(str, arguments)],
            check=True, stdout=subprocess.PIPE, text=True, timeout=30,
        ).stdout

    def press(self, *keys: str) -> None:
        self.ask("send-keys", *keys)

    def enter(self, *words: Argument) -> None:
        """Types a command, or a single line as it stands."""
        self.press("-l", str(words[0]) if len(words) == 1 else shlex.join(map(str, words)))
        self.press("Enter")

    def resize(self, columns: int, rows: int) -> None:
        self.ask("resize-window", "-x", columns, "-y", rows)

    def screen(self, styled: bool = False) -> str:
        return self.ask("capture-pane", "-p", *(["-e"] if styled else []))

    def state(self, variable: str) -> str:
        return self.ask("display-message", "-p", f"#{{{variable}}}").strip()

    def wait_for(self, pattern: str, timeout: float = 40) -> str:
        """The first screen that matches; ^ and $ stand for the ends of a line."""
        deadline = time.monotonic() + timeout
        while not re.search(pattern, screen := self.screen(), re.MULTILINE):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the screen never matched {pattern!r}:\n{screen}")
            time.sleep(0.05)
        return screen
