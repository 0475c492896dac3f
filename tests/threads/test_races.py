"""qprof's threads under ThreadSanitizer. `make test-threads` builds what these run."""

import shutil
import signal
import subprocess

import pytest

from harness import bare, linux, qemu, sampling
from harness.files import BUILD
from harness.process import Process
from harness.tmux import PROMPT, Terminal

SANITIZED = BUILD / "threads"
PROGRAMS = """
echo ready
while :; do ls -l /bin | sort | md5sum; done >/dev/null
"""


@pytest.fixture
def sanitized(tmp_path):
    """Makes the command line for a program of that build. No test may leave a report behind."""
    # ThreadSanitizer cannot start under the widest address randomization. A container may forbid
    # turning that off.
    fixed = ["setarch", "-R"] if subprocess.run(["setarch", "-R", "true"]).returncode == 0 else []
    # GLib's own allocator would hand memory from thread to thread unseen.
    settings = ["G_SLICE=always-malloc", f"TSAN_OPTIONS=log_path={tmp_path}/race atexit_sleep_ms=0"]
    yield lambda program, *arguments: ["env", *settings, *fixed, SANITIZED / program, *arguments]
    reports = "".join(path.read_text() for path in tmp_path.glob("race.*"))
    if reports:
        pytest.fail(reports, pytrace=False)


@pytest.fixture(scope="module")
def symbols(tmp_path_factory):
    """A folder with the bare guest's file and the Linux guest's program, among others."""
    folder = tmp_path_factory.mktemp("symbols")
    for path in bare.build(), linux.folder() / "busybox", "/bin/true", "/bin/ls":
        shutil.copy(path, folder)
    return folder


def run(command, folder, status=0):
    with Process(command, cwd=folder) as process:
        assert process.wait() == status, process.stderr.text
    return process


def test_a_race_is_seen_and_a_lock_is_understood(sanitized, tmp_path):
    run(sanitized("tests/threads/racer"), tmp_path)
    run(sanitized("tests/threads/racer", "unlocked"), tmp_path, status=66)
    (report,) = tmp_path.glob("race.*")
    assert "add_one" in report.read_text()
    report.unlink()


def record_until(sanitized, qprof, flags, enough):
    with Process(sanitized("qprof", "record", *flags), cwd=qprof.folder) as record:
        sampling.wait_for_report(qprof, enough)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0, record.stderr.text


def has_name(report, prefix):
    return any(row["name"].startswith(prefix) for row in report["functions"])


def test_recording_while_programs_are_found(sanitized, qprof, symbols):
    guest = linux.guest(PROGRAMS)
    flags = ("-k", guest.elf, "--symbol-dir", symbols, "-F", 300, "--start-on", "^ready", "--",
             *qemu.command(guest))
    record_until(sanitized, qprof, flags,
                 lambda report: len(report["images"]) > 1 and report["samples"]["total"] > 500)


@pytest.mark.parametrize("sampler", ["direct", "gdb"])
def test_recording_and_naming_afterwards(sanitized, boot, qprof, symbols, sampler):
    machine = boot(bare.guest("calls"))
    flags = ("--qmp", machine.qmp, "--sampler", sampler, "--max-pause", 50, "-k", "/bin/true",
             "--symbol-dir", symbols)
    record_until(sanitized, qprof, flags, lambda report: has_name(report, "calls_"))
    run(sanitized("qprof", "report", "--symbol-dir", symbols), qprof.folder)


def test_plain_top_with_a_wrong_file(sanitized, tmp_path, symbols):
    command = sanitized("qprof", "top", "-k", "/bin/true", "--symbol-dir", symbols, "--interval",
                        0.1, "-F", 300, "-o", "last", "--",
                        *qemu.command(bare.guest("phases"), smp=2))
    with Process(command, cwd=tmp_path) as top:
        for _ in range(5):
            top.stdout.wait_for("phase_loops", new=True)
        top.send_signal(signal.SIGINT)
        assert top.wait() == 0, top.stderr.text


def test_top_on_a_terminal(sanitized, boot, tmp_path, symbols):
    machine = boot(bare.guest("calls"))
    with Terminal(tmp_path) as terminal:
        terminal.enter(*sanitized("qprof", "top", "--qmp", machine.qmp, "--symbol-dir", symbols,
                                  "--interval", 0.1, "--window", 0.3))
        terminal.wait_for("calls_leaf")
        for keys, shown in (("a",), "Self +Calls"), (("Left", "w", "Enter"), "Wrote"):
            terminal.press(*keys)
            terminal.wait_for(shown)
        terminal.press("r", "C-z")
        terminal.wait_for("Stopped")
        terminal.enter("fg")
        terminal.wait_for("calls_leaf")
        terminal.press("C-c")
        terminal.wait_for(rf"sampler: \d+ samples(.|\n)*{PROMPT}\s*\Z")
