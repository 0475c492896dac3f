"""--by, --process, --thread and --group in top, diff and dump. Golden files cover report."""

import json
import re

import pytest

import made_up_system
from harness import bare, qemu, small
from harness.tmux import Terminal
from harness.waiting import wait_until

THREADS = ["thread_stub#1", "thread_stub#2", "thread_stub#3"]


@pytest.fixture(scope="module")
def threads():
    guest = small.guest("three_threads.c threads.S", "x86_64 gcc cfi")
    with qemu.Machine(guest, "11.1", wait=False, limit=600) as machine:
        yield "-k", guest.elf, "--qmp", machine.qmp


def last_table(qprof, *flags):
    output = qprof.run("top", "--json", "-d", 1, "--interval", 5, *flags).stdout
    return json.loads(re.findall(r"^\{.*?^\}$|^\{[^\n]*\}$", output, re.M | re.S)[-1])


def test_top_prints_the_rows_that_report_does(qprof, threads):
    for by, key in ("thread", "threads"), ("trap", "traps"):
        flags = "--by", by, "--thread", "thread_stub"
        table = last_table(qprof, *threads, *flags, "-o", qprof.data)
        assert table[key] == qprof.report(*flags)[key]
        assert sum(row["self"] for row in table[key]) == table["samples"]["selected"] > 0
    grouped = last_table(qprof, *threads, "--group", "process", "--focus", "thread_stub")
    assert {row["group"] for row in grouped["functions"]} == {"[kernel]"}


def test_top_waits_for_a_process_and_says_what_runs(qprof, threads):
    output = qprof.run("top", *threads, "-d", 1, "--interval", 5, "--process", "gzip").stdout
    assert re.search(r"has no process 'gzip'; the busiest: \[kernel\]", output)


def test_keys_lead_from_a_thread_to_its_functions(qprof, threads, tmp_path):
    with Terminal(tmp_path, 100) as terminal:
        terminal.enter(qprof.program, "top", *threads, "--interval", 0.2, "--by", "process")
        terminal.wait_for(r"Process\n +[\d.]+% .*\[kernel\]")
        terminal.press("b")
        for name in THREADS:
            terminal.wait_for(rf"% .*{name}  in \[kernel\]")
        terminal.press("Home", "Enter")
        terminal.wait_for(r"process \[kernel\], thread thread_stub$(.|\n)*"
                          r" 100.00% +\d+ +thread_stub$(.|\n)*Esc all")
        terminal.press("Left")
        terminal.wait_for(r"% idle$(.|\n)*b rows")
        terminal.press("b", "b", "b")
        terminal.wait_for(r"kernel thread\n.*thread_stub")


@pytest.fixture
def diff(qprof):
    """One gzip's reads take longer in the second run, whose pids are all different."""
    (qprof.folder / "before").write_bytes(made_up_system.recording())
    (qprof.folder / "after").write_bytes(made_up_system.recording(read=120, pid_step=100))
    return lambda *flags, status=0: qprof.run("diff", "before", "after", *flags, status=status)


@pytest.mark.parametrize("by, key, name", [
    ("process", "processes", "gzip"), ("thread", "threads", "gzip"),
    ("trap", "traps", "system call"),
])
def test_diff_finds_whose_time_grew(diff, by, key, name):
    rows = json.loads(diff("--json", "--by", by).stdout)[key]
    assert [(row["name"], row["verdict"]) for row in rows if row["verdict"] != "same"] == [
        (name, "slower")]
    assert rows[0]["change"] == pytest.approx(100 / 190, abs=0.01)
    diff("--by", by, "--fail-above", 50, status=3)


def test_diff_judges_only_the_chosen_tasks(diff):
    diff("--process", "gzip", "--fail-above", 50, status=3)
    diff("--process", "python", "--fail-above", 0)
    diff("--thread", "worker", "--fail-above", 0)
    assert "after has no process '81'" in diff("--process", 81, status=2).stderr
    diff("--process", 81, "--process", 181, "--fail-above", 100, status=3)
    diff("--thread", "python/worker", "--fail-above", 0)
    assert "no thread" in diff("--thread", "gzip/worker", status=2).stderr
    warning = diff("--process", 90, "--process", 181).stderr
    assert "stand for python in before, but for gzip in after" in warning
    assert "leave out --by" in diff("--by", "trap", "--html", status=2).stderr


def test_between_marks_the_workload_is_the_chosen_tasks_time(qprof):
    for name, read in ("before", 20), ("after", 320):
        (qprof.folder / name).write_bytes(made_up_system.recording(read, marked=True))
    for process, seconds, verdict in ("gzip", (10.4, 40.4), "slower"), ("ls", (0.9, 0.9), "same"):
        text = qprof.run("diff", "before", "after", "--json", "--process", process).stdout
        workload = json.loads(text)["workload"]
        assert (workload["before_seconds"], workload["after_seconds"]) == pytest.approx(seconds)
        assert workload["verdict"] == verdict


def test_report_refuses_groups_in_a_table_without_them(qprof):
    qprof.data.write_bytes(made_up_system.recording())
    assert "no groups" in qprof.run("report", "--by=trap", "--group=process", status=2).stderr


def test_dump_tells_whose_each_vcpu_is(boot, qprof):
    machine = boot(bare.guest("panic"), smp=2)

    def dump(*flags, status=0):
        target = "-k", machine.guest.elf, "--qmp", machine.qmp
        return qprof.run("dump", *target, *flags, status=status)

    def cpus(*flags):
        return [(cpu["cpu"], cpu["state"], cpu["process"], cpu["thread"], cpu["trap"])
                for cpu in json.loads(dump("--json", *flags).stdout)["cpus"]]

    def rows(by, key):
        return [(row["name"], row["cpus"])
                for row in json.loads(dump("--json", "--by", by).stdout)[key]]

    both = [(n, "stuck", "[kernel]", f"_start#{n + 1}", "kernel thread") for n in range(2)]
    wait_until(lambda: cpus() == both)
    assert cpus("--process", "[kernel]") == both
    assert cpus("--thread", "_start#2") == both[1:]
    assert rows("process", "processes") == [("[kernel]", [0, 1])]
    assert rows("thread", "threads") == [("_start#1", [0]), ("_start#2", [1])]
    assert dump("--by", "trap").stdout.endswith("\n\nvCPUs 0-1: kernel thread\n")
    assert re.search(r"vCPUs 0-1: stuck.*\n  process \[kernel\], thread _start\n", dump().stdout)
    assert re.findall(r"^== (.*)\n\n(vCPU \d): stuck", dump("--group", "thread").stdout, re.M) == [
        (f"vCPU {n}: process [kernel], thread _start#{n + 1}", f"vCPU {n}") for n in range(2)]

    assert "no process 'gzip'; the busiest: [kernel]" in dump("--process", "gzip", status=2).stderr
    assert "another vCPU than 0" in dump("--thread", "_start#2", "-C", 0, status=2).stderr
    assert "leave out" in dump("--by", "trap", "--group", "thread", status=2).stderr
