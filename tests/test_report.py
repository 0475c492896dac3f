"""`qprof report` and `qprof export` on real recordings, each view checked against the others."""

import contextlib
import os
import pty
import re
import shlex
import subprocess
from collections import Counter

import pytest

from harness import bare
from harness.qemu import Machine
from harness.qprof import Qprof


def record(folder, workload, named=True, solo=False):
    qprof = Qprof(folder)
    guest = bare.guest(workload, solo=solo)
    with Machine(guest, smp=2, gdb=True) as machine:
        kernel = ("-k", guest.elf if named else "/bin/true")
        qprof.run("record", *kernel, "--gdb", machine.gdb, "-d2", "-F500", "--max-pause", 80)
    return qprof


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record(tmp_path_factory.mktemp("calls"), "calls")


def weight(stacks, wanted):
    return sum(count for stack, count in stacks.items() if wanted(stack))


def table_rows(text):
    return [line.split() for line in text.split("\n\n")[1].splitlines()[1:]]


def test_table_json_and_folded_agree(calls):
    report = calls.report()
    stacks = calls.folded()
    samples = report["samples"]
    assert samples["total"] == samples["kernel"] == sum(stacks.values()) >= 50
    assert int(report["images"][0]["offset"], 16) == bare.ARCHITECTURES["x86_64"].offset

    functions = report["functions"]
    assert {row["name"] for row in functions} == set().union(*stacks) - {"[cut]"}
    assert functions == sorted(functions, key=lambda row: -row["self"])
    for row in functions:
        assert row["self"] == weight(stacks, lambda stack: stack[-1] == row["name"])
        assert row["total"] == weight(stacks, lambda stack: row["name"] in stack)
    assert any(stack.count("calls_even") > 1 for stack in stacks)

    rows = table_rows(calls.run("report").stdout)
    assert [row[2:] for row in rows] == [[str(row["self"]), row["name"]] for row in functions]


@pytest.mark.parametrize(
    "by, key", [("line", "lines"), ("address", "addresses"), ("image", "by_image")]
)
def test_every_sample_is_in_one_row(calls, by, key):
    report = calls.report("--by", by)
    assert sum(row["self"] for row in report[key]) == report["samples"]["total"]
    rows = table_rows(calls.run("report", "--by", by, "--limit", 1).stdout)
    assert int(rows[0][2]) == report[key][0]["self"]


def test_lines_are_in_the_real_function_unless_inlines_are_asked_for(calls):
    source = (bare.SOURCES / "calls.c").read_text().splitlines()
    line = calls.report("--by", "line", "--focus", "calls_leaf")["lines"][0]
    assert (line["name"], source[line["line"] - 1].strip()) == ("calls_leaf", "spin(count);")
    top = calls.report("--inline")["functions"][0]
    assert (top["name"], top["inlined"]) == ("spin", True)
    assert "spin (inlined)" in calls.run("report", "--inline").stdout


@pytest.mark.parametrize("flag, step", [("--tree", 1), ("--inverted", -1)])
def test_tree_nodes_weigh_the_stacks_through_them(calls, flag, step):
    expected = Counter()
    for stack, count in calls.folded().items():
        for length in range(1, len(stack) + 1):
            expected[stack[::step][:length]] += count
    found = {}
    path = ()
    for node in calls.report(flag)["tree"]:
        path = (*path[:node["depth"]], node["name"])
        found[path] = node["total"]
    assert found == expected


def test_peek(calls):
    stacks = calls.folded()
    [leaf] = calls.report("--peek", "calls_leaf")["peek"]
    assert leaf["callers"]
    for caller in leaf["callers"]:
        call = (caller["name"], "calls_leaf")
        assert caller["total"] == weight(stacks, lambda stack: stack[-2:] == call)
    assert "'absent'" in calls.run("report", "--peek", "absent", status=1).stderr


def test_filters_split_the_samples(calls):
    everything = Counter(calls.folded())
    for one, other in [
        (["--focus", "calls_even"], ["--ignore", "calls_even"]),
        (["-C0"], ["-C", "1-7"]),
        (["--time", ",900ms"], ["--time", "0.9,"]),
    ]:
        parts = Counter(calls.folded(*one)), Counter(calls.folded(*other))
        assert all(parts)
        assert parts[0] + parts[1] == everything
    hidden = calls.folded("--hide", "_odd$", "--hide", "_even$")
    assert set().union(*hidden) == set().union(*everything) - {"calls_odd", "calls_even"}
    assert calls.folded("--mode", "kernel") == everything
    assert "No sample passes" in calls.run("report", "--mode", "user").stdout
    assert "its highest is 1" in calls.run("report", "-C", 2, status=2).stderr


def test_export_to_a_file_spares_the_recording(calls, tmp_path):
    output = tmp_path / "stacks.txt"
    assert calls.run("export", "-f", "folded", "-o", output).stdout == ""
    assert output.read_text() == calls.run("export", "-f", "folded").stdout
    recording = calls.data.read_bytes()
    calls.run("export", "-f", "folded", "-o", calls.data, status=2)
    assert calls.data.read_bytes() == recording
    assert "No space left" in calls.run("export", "-ffolded", "-o/dev/full", status=1).stderr


def report_on_a_terminal(qprof, **variables):
    terminal, device = pty.openpty()
    env = {"TERM": "xterm", **variables}
    with subprocess.Popen([qprof.program, "report"], cwd=qprof.folder, stdout=device, env=env):
        os.close(device)
        output = b""
        with contextlib.suppress(OSError):  # How a terminal says that the writer is gone.
            while chunk := os.read(terminal, 4096):
                output += chunk
    os.close(terminal)
    return output.decode().replace("\r\n", "\n")


def test_colour_only_on_a_terminal_that_wants_it(calls):
    plain = report_on_a_terminal(calls, NO_COLOR="1")
    coloured = report_on_a_terminal(calls)
    assert coloured != plain
    assert re.sub("\x1b\\[\\d+m", "", coloured) == plain
    assert re.sub(r"\nTo see .*\n\Z", "", plain) == calls.run("report").stdout
    assert "█" in report_on_a_terminal(calls, LANG="C.UTF-8")


def test_on_a_terminal_it_ends_with_a_command_that_works(calls):
    last = report_on_a_terminal(calls, NO_COLOR="1").splitlines()[-1]
    program, *arguments = shlex.split(last.partition(": ")[2])
    leader = calls.report()["functions"][0]["name"]
    assert (program, arguments[0], arguments[-1]) == ("qprof", "annotate", leader)
    assert leader in calls.run(*arguments).stdout
    assert last not in calls.run("report").stdout


def test_warnings_stay_out_of_the_results(calls, qprof):
    qprof.data.write_bytes(calls.data.read_bytes()[:-1])
    assert "warning" in qprof.run("report").stderr
    assert qprof.report()["complete"] is False


def test_hint_leads_to_names_and_a_parked_cpu_is_not_counted(tmp_path):
    qprof = record(tmp_path, "recursion", named=False, solo=True)
    assert re.search(r"\[unknown\] .* -k FILE", qprof.run("report").stdout)
    report = qprof.report("-k", bare.build())
    assert report["functions"][0]["name"] == "recursion_bottom"
    assert report["parked_cpus"] == [1]
    assert [cpu["total"] for cpu in report["cpus"]] == [report["samples"]["total"]]


def test_stack_filters_warn_where_there_are_no_stacks(calls, qprof):
    with Machine(bare.guest("calls")) as machine:
        flat = ("--qmp", machine.qmp, "--call-graph", "none", "-d", 0.3)
        qprof.run("record", *flat)
        assert "so --focus keeps" in qprof.run("top", *flat, "--focus", "calls").stderr
    for view, flag in ("report", "--focus"), ("html", "--ignore"), ("report", "--hide"):
        assert f"no stacks were recorded, so {flag}" in qprof.run(view, flag, "calls_leaf").stderr
        assert "no stacks" not in calls.run(view, flag, "calls_leaf").stderr
    assert "no stacks" not in qprof.run("report").stderr
    qprof.run("merge", "-o", "both", "qprof.data", calls.data)
    assert "% of the samples have no stacks" in qprof.run("report", "both", "--hide", "x").stderr
