"""Headless Chromium, driven through Playwright's JavaScript API by browser.js."""

import contextlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import node
from harness.process import Process


class Browser(Process):
    """For a `with` block. It resolves no host name, so a page can reach only files."""

    def __init__(self, limit: float = 1800) -> None:
        chromium = shutil.which("chromium")
        if not chromium:
            raise FileNotFoundError("chromium is not on PATH; run scripts/setup test")
        driver = Path(__file__).with_suffix(".js")
        super().__init__([node.tool("node"), driver, chromium], limit, env=node.environment())
        self._requests = 0

    def ask(self, **request: Any) -> Any:
        self._requests += 1
        try:
            self.write(json.dumps({"id": self._requests, **request}) + "\n")
            answer = json.loads(self.stdout.wait_for(f"^{self._requests} (.*)", timeout=90)[1])
        except (BrokenPipeError, TimeoutError) as error:
            raise RuntimeError(f"the browser did not answer:\n{self.stderr.text}") from error
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer.get("value")

    @contextlib.contextmanager
    def open(self, file: Path, fragment: str = "", **options: Any) -> Iterator["Page"]:
        """The file in a fresh tab. The options are those of Playwright's `newPage`."""
        page = Page(self, self.ask(options=options))
        try:
            page.call("goto", f"{file.resolve().as_uri()}#{fragment}".removesuffix("#"))
            yield page
        finally:
            page.call("close")

    @contextlib.contextmanager
    def open_speedscope(self, profile: Path) -> Iterator["Page"]:
        """speedscope's own page, once it has been given the file and shows a profile."""
        with self.open(node.package("speedscope") / "dist/release/index.html") as page:
            page.call("setInputFiles", "input[type=file]", str(profile))
            page.call("waitForSelector", "text=Left Heavy")
            yield page

    def close(self) -> None:
        # Chromium has a session of its own, so the driver has to end it.
        self.end_input()
        self.stdout.wait_for_end(20)
        super().close()


class Page:
    def __init__(self, browser: Browser, tab: int) -> None:
        self._browser = browser
        self._tab = tab

    def _follow(self, *steps: tuple[Any, ...]) -> Any:
        return self._browser.ask(tab=self._tab, steps=steps)

    def call(self, method: str, *arguments: Any) -> Any:
        """A method of Playwright's Page, such as "click" or "keyboard.press"."""
        *owners, name = method.split(".")
        return self._follow(("page",), *((owner,) for owner in owners), (name, arguments))

    def on(self, selector: str, method: str, *arguments: Any) -> Any:
        """A method of the selector's Locator, such as "boundingBox" or "allTextContents"."""
        return self._follow(("page",), ("locator", [selector]), (method, arguments))

    def evaluate(self, expression: str) -> Any:
        return self.call("evaluate", expression)

    def settle(self) -> None:
        """Returns once what was scheduled for the next frame has been drawn."""
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def screenshot(self, file: Path) -> None:
        self.call("screenshot", {"path": str(file)})

    @property
    def requests(self) -> list[str]:
        """The URL of every request so far, the page's own first."""
        return list(self._follow(("requests",)))

    @property
    def errors(self) -> list[str]:
        """Uncaught exceptions and the console's errors."""
        return list(self._follow(("errors",)))
