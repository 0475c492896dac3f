"""`record -- COMMAND`: QEMU itself, scripts that start it, and the guest's terminal."""

import contextlib
import os
import pty
import select
import shlex
import signal
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import pytest

from harness import bare, qemu
from harness.qmp import Qmp
from harness.waiting import wait_until

# On a busy host, one slow sample could use up the usual share of pauses for all of that time.
ONE_SECOND = ("-d", 1, "--max-pause", 50)


@pytest.fixture
def guest():
    return bare.guest("recursion")


@pytest.fixture
def private_tmp(monkeypatch):
    """qprof's TMPDIR, which it must leave empty."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        monkeypatch.setenv("TMPDIR", folder)
        yield Path(folder)
        wait_until(lambda: not os.listdir(folder))


class PidFile:
    """Follows a QEMU that is given `flags`."""

    def __init__(self, path):
        self.path = path
        self.flags = ["-pidfile", str(path)]

    @property
    def pid(self):
        return int(self.path.read_text())

    @property
    def alive(self):
        with contextlib.suppress(OSError, ValueError):
            return os.fsencode(self.path) in Path(f"/proc/{self.pid}/cmdline").read_bytes()
        return False


@pytest.fixture
def started(tmp_path, private_tmp):
    """A QEMU that outlives the test is ended, wherever its session is."""
    pid_file = PidFile(tmp_path / "qemu.pid")
    yield pid_file
    if pid_file.alive:
        os.kill(pid_file.pid, signal.SIGKILL)


def by_name(guest, *extra):
    """A shell command that finds QEMU on PATH."""
    return shlex.join(["qemu-system-x86_64", *qemu.command(guest)[1:], *extra])


def path_with(version):
    return {"PATH": f"{qemu.binary(version).parent}:{os.environ['PATH']}"}


def with_serial(command, *flags):
    """The command with other flags in place of its -serial."""
    at = command.index("-serial")
    return [*command[:at], *flags, *command[at + 2:]]


def assert_sampled(qprof):
    report = qprof.report()
    assert report["samples"]["kernel"] > 0
    return report


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_qemu_is_profiled_and_ends_with_the_recording(qprof, guest, started, version):
    with qprof.start("record", "--", *qemu.command(guest, version), *started.flags) as process:
        process.stdout.wait_for(guest.ready)
        time.sleep(0.5)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
        assert not started.alive
        # A helper that qprof has forked may still be in the middle of its exit.
        wait_until(lambda: not process.session_pids())
    report = assert_sampled(qprof)
    assert (report["sampler"] == "plugin") == (version in qemu.PLUGIN_VERSIONS)
    assert report["images"][0]["path"] == str(guest.elf)
    assert "terminating on signal" not in process.stderr.text


@pytest.mark.parametrize("version", ["7.2", "11.1"])
def test_a_script_builds_asks_retries_and_cleans_up(qprof, guest, started, version):
    script = f"""
        sleep 1
        qemu-system-x86_64 --version && qemu-system-x86_64 -machine help || exit
        qemu-system-x86_64 -accel tcg -nic none -display none -kernel missing
        cd / && {by_name(guest, *started.flags)} && echo tidied up
    """
    result = qprof.run("record", *ONE_SECOND, "--", "sh", "-c", script, env=path_with(version))
    assert f"version {version}" in result.stdout and "q35" in result.stdout
    assert result.stdout.endswith("tidied up\n")
    assert (assert_sampled(qprof)["sampler"] == "plugin") == (version == "11.1")
    assert not started.alive


def test_make_run(qprof, guest, started):
    (qprof.folder / "Makefile").write_text(f"run:\n\t{by_name(guest, *started.flags)}\n")
    result = qprof.run("record", *ONE_SECOND, "--", "make", "run", env=path_with("7.2"))
    assert "Error" not in result.stderr
    assert_sampled(qprof)


@pytest.mark.parametrize("how", ["-daemonize", "&"])
def test_qemu_in_the_background(qprof, guest, started, how):
    (qprof.folder / "kernel").symlink_to(guest.elf)
    script = by_name(guest, *started.flags, "-kernel", "kernel").replace("stdio", "null")
    qprof.run("record", *ONE_SECOND, "--", "sh", "-c", f"{script} {how}", env=path_with("7.2"))
    assert len(assert_sampled(qprof)["images"]) == 1
    assert not started.alive


def test_keep_running_outlives_ctrl_c(qprof, guest, started):
    command = [*qemu.command(guest), *started.flags, "-qmp", "unix:owner,server=on,wait=off"]
    with qprof.start("record", "--keep-running", "--", *command) as process:
        process.stdout.wait_for(guest.ready)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
        with contextlib.chdir(qprof.folder), contextlib.closing(Qmp("owner")) as owner:
            assert owner.status() == "running"


def test_a_guest_with_its_own_dash_s_waits_for_its_owner(qprof, guest, started):
    command = [*qemu.command(guest), "-S", "-qmp", "unix:owner,server=on,wait=off"]
    with qprof.start("record", "--", *command) as process:
        wait_until(lambda: qprof.data.exists() and (qprof.folder / "owner").exists())
        time.sleep(0.5)
        with contextlib.chdir(qprof.folder), contextlib.closing(Qmp("owner")) as owner:
            assert owner.status() == "prelaunch"
            owner.execute("cont")
            process.stdout.wait_for(guest.ready)
            time.sleep(0.5)
            owner.execute("quit")
        assert process.wait() == 0
    assert_sampled(qprof)


@pytest.mark.parametrize("command, expected", [
    (["no-such-program"], "cannot run no-such-program"),
    (["qemu-system-nothing"], "cannot run qemu-system-nothing"),
    (["qemu-system-x86_64", "-no-such-flag"], "QEMU ended before its guest started"),
    (["qemu-system-x86_64", "-accel", "tcg", "-nic", "none", "-display", "none", "-kernel", "no"],
     "QEMU ended before its guest started"),
    (["qemu-system-x86_64", "--version"], "without running a guest"),
    (["true"], "qprof qemu-args"),
    (["sh", "-c", "exit 7"], "exit status 7"),
])
def test_commands_that_bring_no_guest(qprof, private_tmp, command, expected):
    assert expected in qprof.run("record", "--", *command, status=1, limit=30).stderr
    assert not qprof.data.exists()


def test_a_script_that_goes_round_path_is_told_about_qemu_args(qprof, guest, started):
    script = shlex.join([*qemu.command(guest, "7.2"), *started.flags]) + "; true"
    message = qprof.run("record", "--", "sh", "-c", script, status=1, limit=30).stderr
    assert "/usr/bin/qemu-system-x86_64" in message and "qprof qemu-args" in message
    assert not started.alive


@pytest.mark.parametrize("during", ["build", "recording"])
def test_killing_qprof_ends_the_command(qprof, guest, started, during):
    script = "echo ready; sleep 60; true" if during == "build" else by_name(guest) + "; sleep 60"
    with qprof.start("record", "--", "sh", "-c", script) as process:
        process.stdout.wait_for("^ready")
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: not process.session_pids())


@pytest.mark.parametrize("manner", ["", "trap '' TERM;"], ids=["obedient", "stubborn"])
def test_a_build_that_keeps_starting_processes_is_ended_whole(qprof, manner):
    script = manner + "for n in $(seq 400); do sleep 60 & echo started $n; sleep 0.003; done; wait"
    with qprof.start("record", "--", "sh", "-c", script) as process:
        process.stdout.wait_for("^started 100")
        process.send_signal(signal.SIGKILL)
        wait_until(lambda: not process.session_pids())


class Console:
    """`qprof record -- COMMAND` on a terminal of its own."""

    def __init__(self, qprof, command, flags=()):
        self.master, self.terminal = pty.openpty()
        self.modes_before = self.modes
        self.process = subprocess.Popen(
            ["setsid", "--ctty", "setpriv", "--pdeathsig", "KILL", qprof.program, "record", *flags,
             "--", *command], stdin=self.terminal, stdout=self.terminal, stderr=self.terminal,
            cwd=qprof.folder)

    @property
    def modes(self):
        return termios.tcgetattr(self.terminal), os.get_blocking(self.terminal)

    def expect(self, text):
        seen = b""
        deadline = time.monotonic() + 60
        while text not in seen:
            assert time.monotonic() < deadline, seen
            if select.select([self.master], [], [], 1)[0]:
                seen += os.read(self.master, 4096)

    def type(self, keys):
        os.write(self.master, keys)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.terminal)


@pytest.mark.parametrize("version, ending", [
    *((version, "ctrl-a x") for version in qemu.VERSIONS), ("10.0", "ctrl-c"), ("10.0", "crash"),
])
def test_the_guest_has_the_terminal_and_gives_it_back(qprof, guest, started, version, ending):
    command = [*qemu.command(guest, version), *started.flags]
    if ending != "ctrl-c":
        command = with_serial(command, "-nographic")
        command.remove("-nodefaults")
    with contextlib.closing(Console(qprof, command)) as console:
        console.expect(b"ready")
        assert console.modes != console.modes_before
        time.sleep(0.5)
        if ending == "ctrl-a x":
            console.type(b"\x01c")
            console.expect(b"(qemu)")
            console.type(b"\x01x")
        elif ending == "ctrl-c":
            console.type(b"\x03")
        else:
            os.kill(started.pid, signal.SIGKILL)
        assert console.process.wait(30) == 0
        assert console.modes == console.modes_before
    assert_sampled(qprof)
    assert not started.alive
