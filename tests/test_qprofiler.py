"""The stand-in for the qprofiler script."""

import re

import pytest

from harness import bare


@pytest.mark.parametrize("flag", ["--frequency", "--frecuency"])
def test_rows_are_counts_of_source_lines(boot, qprofiler, flag):
    machine = boot(bare.guest("recursion"), "7.2")
    result = qprofiler.run(f"--path={machine.qmp}", f"--filename={machine.guest.elf}",
                           "--duration=1", f"{flag}=0.005")
    rows = [re.fullmatch(r"(\d+) (\w+) at ([\w.]+):(\d+)", line).groups()
            for line in result.stdout.splitlines()]
    counts = [int(row[0]) for row in rows]
    assert counts == sorted(counts, reverse=True)
    assert 20 < sum(counts) <= 201
    assert len({row[1:] for row in rows}) == len(rows)
    # Its loop is inlined from guest.h, but the row is the real function's own line.
    assert rows[0][1:3] == ("recursion_bottom", "recursion.c")
    source = (bare.SOURCES / "recursion.c").read_text().splitlines()
    assert "spin(" in source[int(rows[0][3]) - 1]
    assert machine.owner.status() == "running"
    assert list(qprofiler.folder.iterdir()) == []


def test_wrong_usage(qprofiler):
    assert "--path" in qprofiler.run(status=2).stderr
    result = qprofiler.run("--path=a", "--filename=b", "--frequency=0", status=2)
    assert "--frequency" in result.stderr


def test_a_pid_stands_for_the_socket(boot, qprofiler):
    machine = boot(bare.guest("recursion"))
    target = ("--pid", machine.pid, "--filename", machine.guest.elf)
    result = qprofiler.run(*target, "--sampler=qmp", "--duration=1")
    assert "recursion_bottom at" in result.stdout and "the qmp sampler" in result.stderr
