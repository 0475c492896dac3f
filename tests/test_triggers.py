"""Line marks: the recording holds the workload, and a mark that does not come is told of."""

import contextlib
import os
import re
import signal
import subprocess
import time

import pytest

from harness import bare, qemu
from harness.files import ROOT
from harness.waiting import wait_until
from test_starting import Console

RUN_TWO = ("--start-on", "run 2 begins$", "--stop-on", "run 2 ends")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The environment in which demo/run uses a given QEMU."""
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run(["make", "-s", "-C", ROOT / "demo", f"OUT={folder}"], check=True)
    return lambda version: {
        "DEMO_DIR": str(folder), "PATH": f"{qemu.binary(version).parent}:{os.environ['PATH']}",
    }


@pytest.fixture(scope="module")
def attach():
    """The start of a command that records a running guest."""
    with qemu.Machine(bare.guest("idle"), limit=600) as machine:
        yield ("record", "--qmp", machine.qmp)


def assert_holds_run_two(report, console):
    # The demo idles before and after each run, and never within one.
    assert report["samples"]["total"] > 30
    assert report["samples"]["idle"] <= 0.03 * report["samples"]["total"]
    length = int(re.search(r"run 2 ends after (\d+) ms", console)[1]) / 1000
    assert report["workload"]["runs"] == 1
    assert report["workload"]["seconds"] == pytest.approx(length, rel=0.2)


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_marks_in_the_started_commands_output(qprof, demo, version):
    result = qprof.run("record", *RUN_TWO, "--", ROOT / "demo/run", env=demo(version))
    report = qprof.report()

    assert_holds_run_two(report, result.stdout)
    assert f": {report['samples']['total']} samples in" in result.stderr
    shown = re.search(r"Workload +([\d.]+) s", qprof.run("report").stdout)[1]
    assert float(shown) == pytest.approx(report["workload"]["seconds"], abs=0.001)


def test_marks_in_a_log_that_qemu_empties(qprof, demo, tmp_path):
    log = tmp_path / "serial.log"
    log.write_text("run 2 begins\nrun 2 ends after 1 ms\n")
    script = f'"$0" > {log}'
    qprof.run("record", *RUN_TWO, "--watch", log, "--", "sh", "-c", script, ROOT / "demo/run",
              env=demo("10.0"))
    assert_holds_run_two(qprof.report(), log.read_text())


@pytest.mark.parametrize("before, start, stop", [
    ("echo end", "echo go", "echo end"),
    (":", r"printf '\033[1;32mg\033(Bo\033[0m\r\n'", r"printf '\033]0;title\007end\r\n'"),
    (":", "echo go >&2", "printf end"),
    (r"printf go; printf 'ne\n\377\000\n'", "echo go", r"printf '%020000d\nend\n' 0"),
], ids=["early stop", "escapes", "stderr, no newline", "near misses"])
@pytest.mark.parametrize("source", ["output", "log"])
def test_what_counts_as_a_line(qprof, attach, source, before, start, stop):
    script = f"{before}; sleep 1; {start}; sleep 0.3; {stop}; exec sleep 30"
    watch = ()
    if source == "log":
        script, watch = f"exec >log 2>&1; {script}", ("--watch", "log")
    qprof.run(*attach, *watch, "--start-on", "^go$", "--stop-on", "^end$", "--", "sh", "-c", script)
    assert 0.1 < qprof.report()["workload"]["seconds"] < 1


@pytest.mark.parametrize("renew", ["cat new >log", "mv new log", "cat new >>log"])
def test_old_lines_of_a_log_do_not_count(qprof, attach, tmp_path, renew):
    (tmp_path / "log").write_text("mark\n")
    (tmp_path / "new").write_text("a longer log\nmark\n")
    script = f"sleep 1; {renew}; sleep 0.3; echo mark >>log"
    qprof.run(*attach, "--watch", "log", "--start-on", "mark", "--stop-on", "mark", "--",
              "sh", "-c", script)
    assert 0.1 < qprof.report()["workload"]["seconds"] < 1


def test_delay_counts_from_the_mark_and_duration_from_the_delay(qprof, attach):
    script = "sleep 0.5; echo go; exec sleep 30"
    with qprof.start(*attach, "--start-on", "go", "-D", 0.6, "-d", 0.3, "--", "sh", "-c",
                     script) as record:
        mark = record.stdout.wait_for_line("go")
        assert record.stderr.wait_for_line("wrote").time - mark.time > 0.7
        assert record.wait() == 0
    report = qprof.report()
    assert 0.29 < report["seconds"] < 0.8
    assert "workload" not in report


def test_output_passes_unchanged(qprof, attach):
    script = "seq 50000; echo problem >&2; sleep 0.1"
    result = qprof.run(*attach, "--stop-on", "absent", "--", "sh", "-c", script)

    assert result.stdout == "".join(f"{number}\n" for number in range(1, 50001))
    assert "problem" in result.stderr.splitlines()
    assert "stop mark never came: the command ended" in result.stderr
    assert qprof.report()["samples"]["total"] > 0
    shown = qprof.run("report")
    assert "stop mark never came" in shown.stdout + shown.stderr


def test_a_missing_start_mark_leaves_the_earlier_recording(qprof, demo):
    qprof.data.write_text("earlier")
    result = qprof.run("record", "--start-on", "absent", "--", ROOT / "demo/run", "runs=1",
                       env=demo("10.0"), status=1)

    assert re.search("start mark never came.*the guest ended.*'absent'", result.stderr)
    assert os.listdir(qprof.folder) == ["qprof.data"]
    assert qprof.data.read_text() == "earlier"


def test_a_long_wait_is_explained(qprof, attach):
    with qprof.start(*attach, "--watch", "misspelt", "--start-on", "go") as record:
        record.stderr.wait_for("still waiting for .*misspelt.*no such file")
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
        assert "start mark never came" in record.stderr.text
        wait_until(lambda: not record.session_pids())


def test_output_goes_on_after_qprof(qprof, demo):
    with qprof.start("record", "--stop-on", "run 1 ends", "--keep-running", "--",
                     ROOT / "demo/run", "runs=3", env=demo("10.0")) as record:
        record.stdout.wait_for("run 3 ends")
        assert record.wait() == 0
        wait_until(lambda: not record.session_pids())


def test_the_console_stays_interactive(qprof):
    command = qemu.command(bare.guest("recursion"))
    command[command.index("stdio")] = "mon:stdio"
    script = ["sh", "-c", 'test -t 0 && test -t 1 && test -t 2 && exec "$@"', "sh",
              "qemu-system-x86_64", *command[1:]]
    # qprof shows the pattern, which must not pass for the guest's line.
    flags = ["--start-on", "read[y]", "--stop-on", "VM status"]
    with contextlib.closing(Console(qprof, script, flags)) as console:
        console.expect(b"ready")
        time.sleep(0.3)
        console.type(b"\x01c")
        console.expect(b"(qemu)")
        console.type(b"info status\r")
        console.expect(b"wrote")
        assert console.process.wait(30) == 0
        assert console.modes == console.modes_before
    assert qprof.report()["workload"]["seconds"] > 0.1


@pytest.mark.parametrize("flags, status, message", [
    (["--start-on", "("], 2, "--start-on: "),
    (["--stop-on", ""], 2, "needs a regular expression"),
    (["--stop-on", "x"], 2, "--watch FILE"),
    (["--watch", "log", "--no-console"], 2, "--start-on"),
    (["--watch", ".", "--start-on", "x"], 1, "needs a plain file"),
])
def test_wrong_flags(qprof, attach, flags, status, message):
    assert message in qprof.run(*attach, *flags, status=status).stderr
