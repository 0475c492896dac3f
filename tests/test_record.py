"""What `qprof record` promises, whichever sampler it uses."""

import os
import pty
import select
import shutil
import signal
import subprocess
import time

import pytest

from harness import bare, truth


@pytest.fixture
def machine(boot):
    return boot(bare.guest("recursion"))


@pytest.mark.parametrize("arguments, message", [
    (["-F", "0"], "--freq"),
    (["-F", "fast"], "--freq"),
    (["-F", "nan"], "--freq"),
    (["-d", "0"], "--duration"),
    (["-d", "soon"], "--duration"),
    (["--max-pause", "101"], "--max-pause"),
    (["--max-stack", "0"], "--max-stack"),
    (["--sampler", "best"], "auto, plugin"),
    (["--call-graph", "lbr"], "auto, fp"),
    (["-p", "x"], "--pid"),
    (["Kernel"], "after -k"),
    (["--"], "no command"),
    (["--keep-running"], "--keep-running"),
])
def test_a_bad_flag_is_named(qprof, arguments, message):
    assert message in qprof.run("record", "--qmp", "absent", *arguments, status=2).stderr


def test_a_bad_kernel_file_is_refused_before_sampling(qprof, machine, tmp_path):
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 8)
    (tmp_path / "other.c").write_text("void _start(void) { for (;;); }")
    subprocess.check_call(["clang", "--target=aarch64-linux-gnu", "-nostdlib", "-fuse-ld=lld",
                           "-o", "other", "other.c"], cwd=tmp_path)
    qprof.data.write_text("precious")
    for name in "absent", "noise", "other":
        result = qprof.run("record", "--qmp", machine.qmp, "-k", name, "-d", 1, status=1)
        assert name in result.stderr and "sampling with" not in result.stderr
    assert qprof.data.read_text() == "precious"
    assert machine.owner.status() == "running"


def test_a_file_that_matches_nothing_gives_no_names(qprof, machine):
    result = qprof.run("record", "--qmp", machine.qmp, "-k", "/bin/ls", "-d", 0.3)
    assert "warning" in result.stderr and "/bin/ls" in result.stderr
    report = qprof.report()
    assert report["images"][0]["offset"] is None
    assert [function["name"] for function in report["functions"]] == ["[unknown]"]
    assert qprof.report("-k", machine.guest.elf)["functions"][0]["name"] == "recursion_bottom"


def test_a_recording_keeps_its_names_and_the_one_before(qprof, machine, tmp_path):
    shutil.copy(machine.guest.elf, tmp_path / "kernel")
    qprof.data.write_text("before")
    qprof.run("record", "--qmp", machine.qmp, "-k", "kernel", "-d", "300ms")
    (tmp_path / "kernel").unlink()
    assert qprof.report()["functions"][0]["name"] == "recursion_bottom"
    assert (tmp_path / "qprof.data.old").read_text() == "before"


def wait_for_names(qprof):
    deadline = time.monotonic() + 30
    while "recursion_bottom" not in qprof.run("report", status=None).stdout:
        assert time.monotonic() < deadline


@pytest.mark.parametrize("ending", ["interrupt", "terminate", "kill", "quit"])
def test_the_samples_so_far_are_kept(qprof, machine, ending):
    with qprof.start("record", "--qmp", machine.qmp) as record:
        wait_for_names(qprof)
        if ending == "quit":
            machine.send_signal(signal.SIGTERM)
        else:
            record.send_signal({"interrupt": signal.SIGINT, "terminate": signal.SIGTERM,
                                "kill": signal.SIGKILL}[ending])
        assert (record.wait() == 0) == (ending != "kill")
    result = qprof.run("report")
    assert "recursion_bottom" in result.stdout
    assert ("warning" in result.stderr and "cut short" in result.stderr) == (ending == "kill")


def test_stack_limits(qprof, machine):
    qprof.run("record", "--qmp", machine.qmp, "--max-stack", 5, "-d", 0.3)
    cut = ("[cut]", *truth.RECURSION_STACK[-5:])
    assert truth.share(qprof.folded(), lambda stack: stack == cut) > 0.5
    qprof.run("record", "--qmp", machine.qmp, "--call-graph", "none", "-d", 0.3)
    assert {len(stack) for stack in qprof.folded()} == {1}


def test_a_host_command_bounds_the_recording(qprof, machine):
    result = qprof.run("record", "--qmp", machine.qmp, "--", "sh", "-c", "sleep 0.5; echo ran")
    assert result.stdout == "ran\n"
    assert qprof.report()["samples"]["total"] > 0
    assert machine.owner.status() == "running"


def test_progress_is_shown_on_a_terminal_only(qprof, machine, tmp_path):
    arguments = ["record", "--qmp", str(machine.qmp), "-d", "1"]
    assert "\r" not in qprof.run(*arguments).stderr
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(tmp_path)
        os.execve(qprof.program, ["qprof", *arguments], {**os.environ, "TERM": "xterm"})
    shown = b""
    while b"wrote" not in shown and select.select([terminal], [], [], 60)[0]:
        shown += os.read(terminal, 4096)
    assert os.waitpid(pid, 0)[1] == 0
    os.close(terminal)
    assert b"\rqprof: " in shown and b"a second, paused" in shown
