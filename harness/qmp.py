"""A small QMP client, with which a test acts as the guest's owner."""

import json
from pathlib import Path
from typing import Any

from harness.process import THIS_MACHINE, System


class Qmp:
    def __init__(self, path: Path, system: System = THIS_MACHINE) -> None:
        self.events: list[dict[str, Any]] = []  # Those that came before the latest reply.
        self._stream = system.connect(path)
        # A QEMU that is just starting may send an event ahead of its greeting.
        while "QMP" not in self._receive():
            pass
        self.execute("qmp_capabilities")

    def _receive(self) -> Any:
        line = self._stream.readline()
        if not line:
            raise ConnectionError("QEMU closed its QMP socket")
        return json.loads(line)

    def execute(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        request = {"execute": command, "arguments": arguments or {}}
        self._stream.write(json.dumps(request).encode() + b"\n")
        self._stream.flush()
        while "event" in (message := self._receive()):
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{command}: {message['error']['desc']}")
        return message["return"]

    def monitor(self, command_line: str) -> str:
        """The output of a human monitor command."""
        return str(self.execute("human-monitor-command", {"command-line": command_line}))

    def status(self) -> str:
        """The run state: "running", "paused" and so on."""
        return str(self.execute("query-status")["status"])

    def close(self) -> None:
        self._stream.close()
