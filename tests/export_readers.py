"""Each export's real reader. All give {function: (self, total)}."""

import contextlib
import http.server
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import Counter
from xml.etree import ElementTree

from harness import node

FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
SVG = "{http://www.w3.org/2000/svg}"


def output(*command, env=None):
    # Run above the sources, callgrind_annotate lists a function under two spellings of its file.
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | (env or {})
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=90, env=env, cwd=folder
        )
    assert result.returncode == 0 and not result.stderr, result
    return result.stdout


def summed(rows):
    own, total = Counter(), Counter()
    for name, *weights in rows:
        for sums, weight in zip((own, total), weights):
            sums[name] += int(str(weight).replace(",", ""))
    return {name: (own[name], total[name]) for name in total}


def go_pprof(path, *flags):
    return output("go", "tool", "pprof", "-nodefraction=0", *flags, path, env={"GOPROXY": "off"})


def pprof(path, *flags):
    rows = re.findall(
        r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+%  (.*?)(?: \((?:partial-)?inline\))?$",
        go_pprof(path, "-top", *flags), re.MULTILINE,
    )
    return summed((name, own, total) for own, total, name in rows)


def pprof_labels(path, *flags):
    """{key: {text: weight}}"""
    sections = re.split(r"^ *(\S+): Total .*$", go_pprof(path, "-tags", *flags), flags=re.MULTILINE)
    return {
        key: {text: float(weight) for weight, text in re.findall(r"(\S+) \(.*?%\): (.*)", rows)}
        for key, rows in zip(sections[1::2], sections[2::2])
    }


def callgrind(path):
    def costs(inclusive):
        text = output("callgrind_annotate", "--auto=no", "--threshold=100", inclusive, path)
        rows = re.findall(r"^ *([\d,]+) \(.*?%\)  [^:\n]*:(.*?)(?: \[\S+\])?$", text, re.MULTILINE)
        return summed((name, cost, 0) for cost, name in rows)

    own, total = costs("--inclusive=no"), costs("--inclusive=yes")
    return {name: (own.get(name, (0,))[0], total[name][0]) for name in total}


class NoSymbols(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_error(404)


@contextlib.contextmanager
def firefox_profiler(path):
    """Gives a function that runs a command of profiler-cli on the file."""
    # The daemon's socket needs a short path.
    with (
        http.server.HTTPServer(("127.0.0.1", 0), NoSymbols) as server,
        tempfile.TemporaryDirectory() as sessions,
    ):
        program = node.tool("profiler-cli")
        env = os.environ | node.environment() | {"PROFILER_CLI_SESSION_DIR": sessions}

        def attempt(*arguments):
            command = [program, *arguments, "--session", "export"]
            return subprocess.run(command, capture_output=True, text=True, timeout=90, env=env)

        def run(*arguments):
            result = attempt(*arguments)
            assert result.returncode == 0, result.stderr
            return result.stdout

        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            mock = f"http://127.0.0.1:{server.server_port}"
            load = attempt("load", path, "--symbol-server", mock)
            # It waits only half a second for its daemon, which on a busy host comes up later.
            assert load.returncode == 0 or "still starting" in load.stderr, load.stderr
            deadline = time.monotonic() + 60
            while load.returncode != 0:
                assert time.monotonic() < deadline, load.stderr
                load = attempt("profile", "info")
            yield run
        finally:
            server.shutdown()
            attempt("stop")


def firefox_functions(run, threads):
    text = run("thread", "functions", "--json", "--limit=0", "--include-idle", "--thread", threads)
    return summed(
        (row["name"], row["selfSamples"], row["totalSamples"])
        for row in json.loads(text)["functions"]
    )


def firefox_threads(run):
    return json.loads(run("thread", "list", "--json", "--limit=0", "--sort=index"))["threads"]


def sandwich(browser, path):
    """Speedscope's table of the first profile: each row's total, self and name."""
    with browser.open_speedscope(path) as page:
        page.call("setViewportSize", {"width": 900, "height": 2000})
        page.call("click", "text=Sandwich")
        page.call("waitForSelector", "table > tr")
        page.settle()
        return page.evaluate(
            "[...document.querySelectorAll('table > tr')]"
            ".map(row => [...row.cells].map(cell => cell.textContent))"
        )


def speedscope(browser, path):
    rows = sandwich(browser, path)
    return summed((name, own.split()[0], total.split()[0]) for total, own, name in rows)


def speedscope_times(browser, path):
    """{function: total seconds}, to the three digits or more that it shows."""
    units = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9}
    totals = {name: re.match(r"([\d.]+)(\w+)", total) for total, _, name in sandwich(browser, path)}
    return {name: float(total[1]) * units[total[2]] for name, total in totals.items()}


def svg_boxes(text):
    """A flame graph's (tooltip, rectangle) pairs."""
    groups = ElementTree.fromstring(text).iter(f"{SVG}g")
    return [
        (group.findtext(f"{SVG}title"), group.find(f"{SVG}rect").attrib)
        for group in groups if group.find(f"{SVG}title") is not None
    ]
