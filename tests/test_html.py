"""The file that `html` and `diff --html` write, read without a browser."""

import array
import base64
import itertools
import json
import os
import signal
import time
from collections import Counter
from html.parser import HTMLParser

import pytest

from harness import bare, qemu, sampling, synthetic
from harness.files import ROOT
from harness.qprof import Qprof

HOSTILE_NAME = "</script><b>"  # as long as calls_branch, which it replaces
HOSTILE_SOURCE = "// </ScRiPt><!--<script>alert(1)</script>/*DATA*/ & é"
TYPE_CODES = {"u8": "B", "u16": "H", "u32": "I", "f64": "d"}


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = []
        self.json = ""
        self.in_data = False
        self.feed(text)
        self.data = json.loads(self.json)
        self.recording = self.data["recordings"][0]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        self.in_data = ("id", "profile-data") in attrs

    def handle_endtag(self, tag):
        self.in_data = False

    def handle_data(self, data):
        self.json += data if self.in_data else ""


def page_of(qprof, *arguments, **options):
    return Page(qprof.run("html", "-o", "-", *arguments, **options).stdout)


def unpack(table):
    return {
        key: array.array(TYPE_CODES[column["type"]], base64.b64decode(column["base64"]))
        for key, column in table.items()
        if isinstance(column, dict)
    }


def stacks_of(recording):
    """Each stack as its frames, innermost first, with its weight."""
    callers = unpack(recording["frames"])["caller"]
    samples, weights = unpack(recording["samples"]), Counter()
    for frame, weight in zip(samples["frame"], samples.get("weight", itertools.repeat(1))):
        weights[frame] += weight
    del weights[0]
    for frame, weight in weights.items():
        stack = []
        while frame:
            stack.append(frame)
            frame = callers[frame]
        yield stack, weight


def weights_of(recording):
    functions = unpack(recording["frames"])["func"]
    own, total = Counter(), Counter()
    for stack, weight in stacks_of(recording):
        names = [recording["functions"][functions[frame]]["name"] for frame in stack]
        own[names[0]] += weight
        total.update(dict.fromkeys(names, weight))
    # The report has no row for [cut], which is a mark on a stack and no function.
    return {name: (own[name], total[name]) for name in total if name != "[cut]"}


def reported_weights(qprof, *arguments):
    rows = qprof.report("--limit", 0, *arguments)["functions"]
    return {row["name"]: (row["self"], row["total"]) for row in rows}


def recount(recording, annotation):
    """Follows web/data.d.ts. Gives weights by (list, index, field)."""
    frames, places = unpack(recording["frames"]), dict(annotation["places"])
    rows = annotation["rows"]
    weights = Counter()
    for stack, weight in stacks_of(recording):
        reached = set()
        for frame in stack:
            row = places.get(frames["location"][frame])
            field = "self" if frame == stack[0] else "calls"
            while row is not None:
                reached.add(("rows", row, field))
                if rows[row]["lineIndex"] is not None:
                    reached.add(("lines", rows[row]["lineIndex"], field))
                row = rows[row]["parent"]
        weights.update(dict.fromkeys(reached, weight))
    return weights


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A real recording, in which a function's name and every line of its source are hostile."""
    qprof = Qprof(tmp_path_factory.mktemp("html"))
    guest = bare.guest("calls", "cfi")
    elf = qprof.folder / "guest.elf"
    code = guest.elf.read_bytes().replace(b"calls_branch", HOSTILE_NAME.encode())
    elf.write_bytes(code.replace(b"calls.c\0", b"moved.c\0"))
    lines = (ROOT / "tests/guests/calls.c").read_text().splitlines()
    (qprof.folder / "moved.c").write_text("".join(f"{line} {HOSTILE_SOURCE}\n" for line in lines))
    with qemu.Machine(guest, "7.2") as machine:
        with qprof.start("record", "-k", elf, "--qmp", machine.qmp, "--max-pause", 50) as record:
            record.stderr.wait_for("sampling with")
            sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 400)
            record.send_signal(signal.SIGINT)
            assert record.wait() == 0
    return qprof


@pytest.fixture
def made_up(qprof):
    synthetic.write_recording(qprof.data, 4000, 100)
    return qprof


@pytest.mark.parametrize("flags", [(), ("--inline",), ("--hide", "leaf"), ("--focus", "even")])
def test_the_samples_add_up_to_the_report(recorded, flags):
    assert weights_of(page_of(recorded, *flags).recording) == reported_weights(recorded, *flags)


def test_idle_samples_stay_for_the_timeline_within_time_and_cpus(made_up):
    flags = ("-C", "1,3", "--time", "0.25,0.5")
    recording = page_of(made_up, *flags).recording
    samples = unpack(recording["samples"])
    assert weights_of(recording) == reported_weights(made_up, *flags)
    assert (recording["fromUs"], recording["toUs"], recording["cpus"]) == (250000, 500000, [1, 3])
    assert list(samples["timeUs"]) == sorted(2 * list(range(250000, 500000, 1000)))
    assert [kind == 2 for kind in samples["kind"]] == [frame == 0 for frame in samples["frame"]]
    assert 0 < recording["selected"] == samples["kind"].count(0) < 500
    assert recording["marks"] == [{"timeUs": 500000, "name": "halfway"}]
    assert recording["warnings"] == ["this recording is synthetic"]


def test_millions_of_samples_are_bundled_with_exact_totals_and_a_warning(qprof):
    synthetic.write_recording(qprof.data, 3_000_000, 200)
    recording = page_of(qprof).recording
    assert weights_of(recording) == reported_weights(qprof)
    samples = unpack(recording["samples"])
    assert len(samples["weight"]) < 1_010_000 and max(samples["weight"]) == 3
    assert "3000000 samples in bundles of up to 3" in recording["warnings"][-1]
    # A stack's count is off by less than a bundle at either end of a span.
    within = sum(weight for weight, time in zip(samples["weight"], samples["timeUs"])
                 if 100e6 <= time < 200e6)
    assert within == pytest.approx(400_000, abs=300)

    narrow = page_of(qprof, "--time", "100,200").recording
    assert narrow["samples"]["count"] == 400_000 and narrow["samples"]["weight"] is None
    assert narrow["warnings"] == ["this recording is synthetic"]


def test_annotations_can_be_counted_again_from_the_samples(recorded):
    recording = page_of(recorded).recording
    weights = reported_weights(recorded)
    assert len(recording["annotations"]) >= 3
    for annotation in recording["annotations"]:
        name = recording["functions"][annotation["func"]]["name"]
        assert (annotation["self"], annotation["total"]) == weights[name]
        assert recount(recording, annotation) == {
            (part, index, field): item[field]
            for part in ("rows", "lines")
            for index, item in enumerate(annotation[part])
            for field in ("self", "calls")
            if item[field]
        }


def test_names_and_source_stay_text(recorded):
    page = page_of(recorded, "--source-dir", ".")
    assert "<" not in page.json
    assert page.tags == Page((ROOT / "web/page.html").read_text().replace(
        "/*DATA*/", '{"recordings": [null]}')).tags
    assert HOSTILE_NAME in [function["name"] for function in page.recording["functions"]]
    lines = [line for shown in page.recording["annotations"] for line in shown["lines"]]
    assert any(HOSTILE_SOURCE in (line["text"] or "") for line in lines)
    assert any("default-src 'none'" in attributes.get("content", "") for _, attributes in page.tags)


def test_the_page_goes_without_code_if_asked_or_if_it_must(recorded, tmp_path):
    assert page_of(recorded, "--no-source").recording["annotations"] == []
    (tmp_path / "setpriv").symlink_to("/usr/bin/setpriv")  # The harness starts qprof through it.
    result = recorded.run("html", "-o", "-", env={**os.environ, "PATH": str(tmp_path)})
    recording = Page(result.stdout).recording
    assert recording["annotations"] == [] and recording["selected"] > 0
    assert "objdump" in recording["warnings"][-1] and "no source or disassembly" in result.stderr


def test_an_empty_selection_says_why(made_up):
    result = made_up.run("html", "-o", "-", "--focus", "nothing")
    assert Page(result.stdout).recording["whyEmpty"] == "No sample passes the filters."
    assert "the page is empty" in result.stderr


def test_a_diff_holds_every_recording_and_the_verdicts(made_up):
    synthetic.write_recording(made_up.folder / "new.data", 4000, 10)
    sides = ("qprof.data", "qprof.data", "vs", "new.data")
    result = made_up.run("diff", "--html", "--json", *sides)
    data = Page((made_up.folder / "qprof.html").read_text()).data
    headline = data["diff"].pop("headline")
    assert "Result" in headline and headline in made_up.run("diff", *sides).stdout
    assert data["diff"] == {"before": [0, 1], "after": [2], "result": json.loads(result.stdout)}
    assert weights_of(data["recordings"][2]) == reported_weights(made_up, "new.data")


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (("html", "-o", "qprof.data"), 2, "is a recording"),
        (("html", "-o", "-", "--open"), 2, "--open needs a file"),
        (("html", "--source-dir", "nowhere"), 2, "not a folder"),
        (("html", "-o", "nowhere/page.html"), 1, "cannot create nowhere/page.html"),
        (("html", "-o", "/dev/full"), 1, "No space left"),
        (("html", "missing.data"), 1, "missing.data"),
        (("diff", "--open", "qprof.data", "qprof.data"), 2, "add --html"),
        (("diff", "--html", "-o", "qprof.data", "qprof.data", "qprof.data"), 2, "is a recording"),
    ],
)
def test_mistakes_are_explained_and_cost_nothing(made_up, arguments, status, message):
    before = made_up.data.read_bytes()
    assert message in made_up.run(*arguments, status=status).stderr
    assert made_up.data.read_bytes() == before
    assert not (made_up.folder / "qprof.html").exists()


@pytest.mark.parametrize(
    "choice, expected", [("", "{}"), ("missing:xdg-open 'a b' --at=%s", "a b\n--at={}")]
)
def test_open_hands_the_browser_an_address_and_uses_no_shell(made_up, choice, expected):
    browser, seen = made_up.folder / "xdg-open", made_up.folder / "seen"
    browser.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > part && mv part seen\n')
    browser.chmod(0o755)
    env = {**os.environ, "BROWSER": choice, "PATH": f"{made_up.folder}:{os.environ['PATH']}"}
    with made_up.start("html", "-o", "-a `b` #.html", "--open", env=env) as html:
        deadline = time.monotonic() + 10
        while not seen.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert html.wait() == 0
    address = (made_up.folder / "-a `b` #.html").as_uri()
    assert seen.read_text() == expected.format(address) + "\n"


def test_without_a_browser_the_page_is_still_written(made_up):
    result = made_up.run("html", "--open", status=1, env={**os.environ, "BROWSER": "missing"})
    assert "set BROWSER, or open file://" in result.stderr
    assert Page((made_up.folder / "qprof.html").read_text()).recording["selected"] > 0
