"""`export -f lcov` and `report --never-ran`, against counts that are written in the source."""

import json
import re
import shutil
import subprocess

import pytest

import made_up_system
from harness import qemu, small

SOURCE = small.SOURCES / "coverage.c"
ENTRIES = {"guest_main": 1, "step": 30, "twice_inlined": 40, "inlined_in_vain": 0,
           "never_called": 0, "finish": 0}


def count(qprof, build, version="11.1"):
    guest = small.guest("coverage.c", build)
    shutil.copy(guest.elf, qprof.folder / "kernel")
    qprof.run("record", "-e", "instructions", "-k", "kernel", "--start-at", "guest_main",
              "--stop-at", "finish", "--", *qemu.command(guest, version))
    return guest


def record_of(text):
    return next(part for part in text.split("end_of_record\n") if f"SF:{SOURCE}\n" in part)


@pytest.mark.parametrize("build, version", [
    ("x86_64 gcc cfi -g -O0", "7.2"), ("x86_64 gcc cfi -g -Og", "11.1"),
    ("aarch64 clang cfi -g -O1", "10.0"), ("riscv64 gcc cfi -g -Og", "11.1"),
    ("m3 gcc cfi -g -Og", "7.2"),
])
def test_lines_and_functions_have_the_counts_of_the_source(qprof, build, version):
    count(qprof, build, version)
    record = record_of(qprof.run("export", "-f", "lcov").stdout)
    lines = {int(line): int(n) for line, n in re.findall(r"^DA:(\d+),(\d+)$", record, re.M)}
    wanted = {number: int(match[1]) for number, text in enumerate(SOURCE.read_text().split("\n"), 1)
              if (match := re.search(r"// (\d+) times", text))}
    assert {line: lines.get(line) for line in wanted} == wanted
    assert {name: int(n) for n, name in re.findall(r"^FNDA:(\d+),(.*)", record, re.M)} == ENTRIES

    listed = qprof.report("--never-ran")["never_ran"]
    assert [row["name"] for row in listed if row["file"] == str(SOURCE)] == [
        name for name, entries in ENTRIES.items() if not entries]


def test_genhtml_reads_it_and_a_moved_file_is_asked_for(qprof):
    guest = count(qprof, "x86_64 gcc cfi -g -Og")
    qprof.run("export", "-f", "lcov", "-o", "guest.info")
    text = (qprof.folder / "guest.info").read_text()
    result = subprocess.run(["genhtml", "guest.info"], cwd=qprof.folder, capture_output=True,
                            text=True, check=True)
    assert result.stderr == ""
    for hit, found, word in ("LH", "LF", "lines"), ("FNH", "FNF", "functions"):
        sums = (sum(map(int, re.findall(rf"^{tag}:(\d+)", text, re.M))) for tag in (hit, found))
        assert "({} of {} {})".format(*sums, word) in result.stdout
    listing = qprof.run("report", "--never-ran").stdout
    assert re.search(rf"^{SOURCE}:\d+: never_called$", listing, re.M)
    assert "more; --limit 0" in qprof.run("report", "--never-ran", "--limit", 1).stdout

    (qprof.folder / "moved").mkdir()
    shutil.copy(SOURCE, qprof.folder / "moved")
    assert "SF:moved/coverage.c\n" in qprof.run("export", "-flcov", "--source-dir=moved").stdout

    (qprof.folder / "kernel").unlink()
    assert "is gone; give the build" in qprof.run("export", "-f", "lcov", status=1).stderr
    assert qprof.run("export", "-f", "lcov", "-k", guest.elf).stdout == text
    assert "leave out --focus" in qprof.run("export", "-flcov", "--focus=step", status=2).stderr


def test_without_lines_functions_are_still_listed(qprof):
    count(qprof, "x86_64 gcc bare")
    result = qprof.run("report", "--never-ran", "--json")
    assert "kernel has no line numbers" in result.stderr
    names = {row["name"] for row in json.loads(result.stdout)["never_ran"]}
    assert names & ENTRIES.keys() == {"never_called", "finish"}
    assert "no line numbers" in qprof.run("export", "-f", "lcov").stderr


@pytest.mark.parametrize("command", ["report --never-ran", "export -f lcov"])
def test_samples_are_refused(qprof, command):
    qprof.data.write_bytes(made_up_system.recording())
    assert "record with -e instructions" in qprof.run(*command.split(), status=2).stderr
