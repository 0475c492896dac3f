"""Ctrl-Z, fg and bg in a real shell."""

import re

import pytest

from harness import bare, faults, qemu, sampling
from harness.faults import await_more_samples, await_samples, is_suspended
from harness.tmux import PROMPT, Terminal
from harness.waiting import wait_until

each_sampler = pytest.mark.parametrize("sampler", faults.SAMPLERS)


@pytest.fixture
def terminal(qprof):
    with Terminal(qprof.folder, columns=250, rows=100) as terminal:
        yield terminal


def start_job(terminal, qprof, command):
    """Returns qprof's pid."""
    terminal.enter("sh", "-c", 'echo "pid=$$" && exec "$@"', "sh", *command)
    screen = terminal.wait_for(r"^pid=\d+$")
    await_samples(qprof)
    return int(re.search(r"^pid=(\d+)$", screen, re.MULTILINE)[1])


def press_ctrl_z(terminal):
    stops = terminal.screen().count("Stopped")
    terminal.press("C-z")
    terminal.wait_for(f"(?s)(Stopped.*){{{stops + 1}}}{PROMPT}")


def go_on_and_finish(terminal, qprof, pid, assert_suspension):
    for how in "fg", "bg":
        press_ctrl_z(terminal)
        assert_suspension()
        terminal.enter(how)
        await_more_samples(qprof)
    terminal.enter("fg")
    wait_until(lambda: foreground_of(pid) == pid)
    terminal.press("C-c")
    terminal.wait_for(f"wrote qprof.data\n{PROMPT}")
    terminal.enter('echo "status=$?"')
    terminal.wait_for("^status=0$")
    assert "cut short" not in str(qprof.report()["warnings"])


def foreground_of(pid):
    with open(f"/proc/{pid}/stat") as status:
        return int(status.read().rpartition(")")[2].split()[5])


@each_sampler
def test_an_attached_guest_runs_on(terminal, qprof, sampler):
    with faults.Subject(qprof, sampler) as subject:
        owner = subject.machine.owner
        pid = start_job(terminal, qprof, subject.command("-F", 10000))
        go_on_and_finish(terminal, qprof, pid, lambda: faults.wait_until_steady(
            lambda: is_suspended(pid) and owner.status() == "running"))
        assert subject.settle() == []


@each_sampler
def test_a_started_guest_is_suspended_too(terminal, qprof, sampler):
    guest = qemu.command(bare.guest("recursion"), sampling.version_for(sampler, 1))
    # A QEMU whose console is the terminal cannot run in the background.
    guest[guest.index("stdio")] = "null"
    pid = start_job(terminal, qprof, [
        qprof.program, "record", "--sampler", sampler, "-F", 10000, "--max-pause", 90, "-d", 100,
        "--", *guest, "-pidfile", "qemu.pid"])
    qemu_pid = int((qprof.folder / "qemu.pid").read_text())
    go_on_and_finish(terminal, qprof, pid, lambda: faults.wait_until_steady(
        lambda: is_suspended(pid) and is_suspended(qemu_pid)))
    assert not (qprof.folder / "qemu.pid").exists()
