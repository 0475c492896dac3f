"""Every view's whole output on fixed recordings, against the files in tests/golden.

After a change that is meant, `pytest tests/test_golden.py --update-golden` rewrites those files.
"""

import gzip
import json
import re
from pathlib import Path

import pytest

import made_up_system
from harness import made_up, stored
from harness.made_up import numbers

GOLDEN = Path(__file__).parent / "golden"
KERNEL, USER, IDLE, STUCK, PARKED = range(5)
WHOLE, NOT_WALKED, CUT_NO_RULE = 0, 1, 5


def kernel(sampler="plugin", event="time", lookups=40):
    """Three vCPUs with recursion, inlining, a cut stack, user code and idle time, between marks."""
    recording = made_up.Recording(sampler, event)
    recording.add(made_up.PAGES, numbers(1, 16, made_up.X86_64, 2, 0, 0) + b"\x90" * 4096)
    recording.add_functions(["main", "walk", "Memory::Table<int>::lookup(unsigned long) const",
                             "<b>&\"odd\";name"], page=1)
    recording.add_functions(["copy"], page=1, inlined=1)
    recording.add_functions(["idle"], page=1)
    recording.add(made_up.LOCATIONS, numbers(0x400000, 0, 1, made_up.X86_64))
    # Each is a location, and how many stacks back its caller is; a root has its end instead.
    recording.add(made_up.STACKS, numbers(
        0, 0, WHOLE, 1, 1, 1, 1, 2, 1, 3, 4, 4, 4, 5, 6, 2, 0, CUT_NO_RULE, 6, 0, NOT_WALKED,
    ))
    recording.add(made_up.MARKS, numbers(0, recording.string("start")))
    mix = [(0, KERNEL, 4, lookups), (0, KERNEL, 3, 15), (0, KERNEL, 5, 10), (0, KERNEL, 6, 20),
           (1, KERNEL, 8, 5), (1, USER, 9, 25), (1, KERNEL, 2, 10), (1, IDLE, 7, 45),
           (2, PARKED, 0, 85)]
    for _ in range(10):
        for cpu, kind, stack, weight in mix:
            head = cpu << 4 | made_up.WEIGHTED | kind
            recording.add(made_up.SAMPLES, numbers(head, 9000, stack, weight))
    recording.add(made_up.MARKS, numbers(850_000_000, recording.string("stop")))
    return recording.finish(850_000_000)


RECORDINGS = {
    "qprof.data": kernel(),
    "fixed.data": kernel(lookups=4),
    "gdb.data": kernel("gdb"),
    "counts.data": kernel(event="instructions"),
    "format-1.data": stored.recording(1),
    "format-2.data": stored.recording(2),
    "calls.data": stored.recording("2-calls"),
    "waits.data": stored.recording("2-waits"),
    "system.data": made_up_system.recording(),
    "slower.data": made_up_system.recording(read=90, pid_step=100),
}
REPORTS = ["", "--sort total", "--by line", "--by address", "--by image", "--by cpu", "--tree",
           "--tree --inverted", "--peek walk", "--inline --idle --full-names",
           "--focus walk --hide lookup -C 0 --time 0.2,0.6", "--mode user",
           "-i gdb.data", "-i counts.data", "-i format-1.data", "-i format-2.data"]
TASK_REPORTS = ["--limit 3", "--by process", "--by thread", "--by trap",
                "--by trap --idle --limit 2", "--by thread --process python",
                "--by trap --process 81", "--thread worker --thread 82",
                "--group process --limit 6", "--group thread --tree --process python",
                "--process vim"]
TASK_DIFFS = ["--by process", "--by thread", "--by trap", "--process gzip",
              "--group process --sort total --limit 2"]
VIEWS = {
    "report-tasks": [f"report -i system.data {flags}" for flags in TASK_REPORTS]
    + ["report -i format-1.data --by process"],
    "diff-tasks": [f"diff system.data slower.data {flags}" for flags in TASK_DIFFS],
    "report": [f"report {flags}" for flags in REPORTS],
    "diff": ["diff qprof.data fixed.data", "diff --sort total qprof.data fixed.data",
             "diff counts.data counts.data", "diff qprof.data gdb.data"],
    "calls": [f"{view} -i calls.data" for view in (
        "report", "report --tree", "report --metric calls", "report --metric instructions",
        "report --peek work", "latency work", "annotate work",
    )] + ["diff calls.data calls.data", "diff calls.data qprof.data"],
    "waits": [f"report -i waits.data {flags}" for flags in (
        "", "--off-cpu", "--off-cpu --idle --tree", "--wall --thread reader --tree",
        "--off-cpu --by thread --time 0.005,0.012", "--console",
    )] + ["diff --off-cpu waits.data waits.data", "report --off-cpu", "report --console"],
    "annotate": ["annotate", "annotate walk", "annotate copy"],
}
EXPORTS = ["folded", "pprof", "firefox", "speedscope", "callgrind", "perf", "svg"]


@pytest.fixture(autouse=True)
def recordings(qprof):
    for name, content in RECORDINGS.items():
        (qprof.folder / name).write_bytes(content)


@pytest.fixture
def check(request):
    def compare(name, text):
        if request.config.getoption("--update-golden"):
            (GOLDEN / name).write_text(text)
        assert text == (GOLDEN / name).read_text()
    return compare


def outline(value, indent=""):
    """JSON with a line for each member, but one for a whole row, so that a change is readable."""
    if len(flat := json.dumps(value)) <= 400 or not isinstance(value, (dict, list)):
        return flat
    inner = indent + " "
    if isinstance(value, dict):
        members = (f"{inner}{json.dumps(key)}: {outline(value[key], inner)}" for key in value)
        return "{\n" + ",\n".join(members) + "}"
    if not isinstance(value[0], (dict, list)):
        return flat
    return "[\n" + ",\n".join(inner + outline(item, inner) for item in value) + "]"


def transcript(qprof, command):
    result = qprof.run(*command.split(), status=None)
    output = result.stdout
    if "--json" in command and output:
        output = outline(json.loads(output)) + "\n"
    return f"$ qprof {command.strip()}\n{output}{result.stderr}[exit {result.returncode}]\n\n"


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("form", ["text", "json"])
def test_view(qprof, check, view, form):
    flag = " --json" if form == "json" else ""
    check(f"{view}-{form}.txt", "".join(transcript(qprof, line + flag) for line in VIEWS[view]))


@pytest.mark.parametrize("form", EXPORTS)
def test_export(qprof, check, form):
    qprof.run("export", "-f", form, "-i", "format-1.data", "--inline", "-o", "out")
    content = (qprof.folder / "out").read_bytes()
    if form == "pprof":
        content = re.sub("(.{96})", "\\1\n", gzip.decompress(content).hex(" ") + "\n").encode()
    check(f"export-{form}.txt", content.decode())


def test_export_of_a_trace(qprof, check):
    check("export-chrome.txt", qprof.run("export", "-f", "chrome", "-i", "waits.data").stdout)


@pytest.mark.parametrize("name, command", [
    ("html", "html"), ("html-diff", "diff --html format-1.data format-1.data"),
])
def test_the_pages_data(qprof, check, name, command):
    qprof.run(*command.split(), "-o", "page.html")
    data = re.search(r'<script[^>]*application/json[^>]*>(.*?)</script>',
                     (qprof.folder / "page.html").read_text(), re.DOTALL)[1]
    check(f"{name}.txt", outline(json.loads(data)) + "\n")


def test_merge(qprof, check):
    lines = ["merge -o both.data qprof.data fixed.data", "report -i both.data --tree"]
    check("merge.txt", "".join(transcript(qprof, line) for line in lines))


def test_help(qprof, qprofiler, check):
    commands = re.findall(r"^  ([a-z-]+)  ", qprof.run("--help").stdout, re.MULTILINE)
    assert "record" in commands
    lines = ["--help", *(f"{command} --help" for command in commands)]
    check("help.txt", "".join(transcript(qprof, line) for line in lines)
          + qprofiler.run("--help").stdout)
