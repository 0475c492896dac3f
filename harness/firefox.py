"""Headless Firefox, driven through its Marionette protocol, which Debian's build has built in."""

import contextlib
import json
import shutil
import socket
from collections.abc import Iterator
from io import BufferedRWPair
from pathlib import Path
from typing import Any

from harness.process import Process
from harness.waiting import wait_until

PREFERENCES = {
    "marionette.port": 0,  # Any free one on loopback.
    "network.dns.disabled": True,  # So that it reaches only files.
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, stream: BufferedRWPair) -> None:
        self._stream = stream
        self._receive()  # The greeting.
        self.command("NewSession", capabilities={})

    def _receive(self) -> Any:
        """A message is its length, a colon, and JSON."""
        length = b""
        while (byte := self._stream.read(1)) != b":":
            if not byte:
                raise ConnectionError("Firefox hung up")
            length += byte
        return json.loads(self._stream.read(int(length)))

    def command(self, name: str, **parameters: Any) -> Any:
        body = json.dumps([0, 1, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(body), body))
        self._stream.flush()
        _, _, error, result = self._receive()
        if error:
            raise RuntimeError(f"{name}: {error['message']}")
        return result

    def evaluate(self, expression: str) -> Any:
        """In a script of the page, since Marionette's own cannot see the page's constants."""
        source = f"document.body.dataset.answer = JSON.stringify([{expression}])"
        script = """
            delete document.body.dataset.answer;
            const script = document.createElement("script");
            script.textContent = arguments[0];
            document.body.append(script);
            return document.body.dataset.answer;
        """
        answer = self.command("ExecuteScript", script=script, args=[source])["value"]
        if answer is None:
            raise RuntimeError(f"Firefox failed to evaluate {expression}")
        return json.loads(answer)[0]


@contextlib.contextmanager
def firefox(profile: Path, limit: float = 170) -> Iterator[Firefox]:
    program = shutil.which("firefox-esr")
    if not program:
        raise FileNotFoundError("firefox-esr is not on PATH; run scripts/setup test")
    profile.mkdir()
    (profile / "user.js").write_text("".join(
        f"user_pref({json.dumps(key)}, {json.dumps(value)});\n"
        for key, value in PREFERENCES.items()
    ))
    port = profile / "MarionetteActivePort"
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
    with Process(command, limit, env={"HOME": str(profile)}):
        wait_until(lambda: port.exists() and port.read_text(), 90)
        with socket.create_connection(("127.0.0.1", int(port.read_text())), 90) as connection:
            yield Firefox(connection.makefile("rwb"))
