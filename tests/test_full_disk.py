"""A full disk, or a kill while a file is made, costs no earlier file and leaves no litter."""

import os
import signal
import subprocess

import pytest

from harness import bare, faults, qemu, stored
from harness.files import BUILD
from harness.waiting import wait_until

BAD_DISK = {"LD_PRELOAD": str(BUILD / "bad_disk.so")}
MERGE = ("merge", "-o", "qprof.data", "qprof.data", "qprof.data.old")


@pytest.fixture
def earlier(qprof):
    """The bytes of two earlier recordings."""
    files = {"qprof.data": stored.recording(1), "qprof.data.old": stored.recording(1)}
    for name, content in files.items():
        (qprof.folder / name).write_bytes(content)
    return files


def ask_for(qprof, *disk_faults):
    for fault in disk_faults:
        (qprof.folder / fault).touch()


def files_of(qprof):
    return {path.name: path.read_bytes() for path in qprof.folder.iterdir() if path.stat().st_size
            or path.name.startswith(".")}


def has_new_recording(qprof, earlier):
    try:
        return qprof.data.read_bytes() != earlier["qprof.data"]
    except FileNotFoundError:  # The earlier one has just been renamed.
        return False


@pytest.mark.parametrize("sampler", faults.SAMPLERS)
def test_the_disk_fills_up_in_mid_recording_and_stays_full(qprof, earlier, sampler):
    with faults.Subject(qprof, sampler) as subject:
        with subject.start(env=BAD_DISK) as record:
            record.stderr.wait_for("sampling with")
            wait_until(lambda: has_new_recording(qprof, earlier))
            count = faults.await_samples(qprof)
            ask_for(qprof, "full")
            assert record.wait() == 1
        assert "No space left on device. What was written can still" in record.stderr.text
        assert subject.settle() == []
        assert qprof.report()["samples"]["total"] >= count
        kept = files_of(qprof)
        assert kept["qprof.data.old"] == earlier["qprof.data"]

        for flags in (), ("-o", "/dev/full"):
            with subject.start(*flags, env=BAD_DISK) as record:
                assert record.wait() == 1
            assert "No space left on device; free some space" in record.stderr.text
            assert subject.settle() == []
            assert files_of(qprof) == kept


@pytest.mark.parametrize("disk_faults", [("full",), ("full", "no-tmpfile")], ids=" ".join)
def test_a_merge_into_one_of_its_parts(qprof, earlier, disk_faults):
    ask_for(qprof, *disk_faults)
    assert "No space left" in qprof.run(*MERGE, status=1, env=BAD_DISK).stderr
    assert files_of(qprof) == earlier


def test_no_room_for_the_name(qprof, earlier):
    ask_for(qprof, "no-names")
    assert "No space left" in qprof.run(*MERGE, status=1, env=BAD_DISK).stderr
    assert qprof.data.read_bytes() == earlier["qprof.data"]


@pytest.mark.parametrize("command", [("merge", "qprof.data"), ("export", "-fpprof"), ("html",)])
def test_a_full_device(qprof, earlier, command):
    assert "No space left" in qprof.run(*command, "-o", "/dev/full", status=1).stderr
    assert files_of(qprof) == earlier


@pytest.mark.parametrize("disk_faults", [(), ("no-tmpfile",)], ids=["nameless", "named"])
@pytest.mark.parametrize("command", [("export", "-fsvg"), ("html",), ("diff", "--html")])
def test_a_result_replaces_another_only_once_it_is_whole(qprof, earlier, command, disk_faults):
    result, link = qprof.folder / "result", qprof.folder / "link"
    result.write_text("earlier")
    result.chmod(0o640)
    link.symlink_to(result.name)
    ask_for(qprof, *disk_faults)
    before = files_of(qprof)

    limited = subprocess.run(
        ["prlimit", "--fsize=100", qprof.program, *command, "-o", link],
        cwd=qprof.folder, env=BAD_DISK, capture_output=True, text=True, timeout=60,
    )
    assert limited.returncode == 1 and "File too large; free some space" in limited.stderr
    assert files_of(qprof) == before

    qprof.run(*command, "-o", link, env=BAD_DISK)
    assert result.read_text() == qprof.run(*command, "-o", "-").stdout
    assert link.is_symlink() and result.stat().st_mode & 0o777 == 0o640
    assert set(files_of(qprof)) == set(before)


def test_a_result_keeps_its_hard_links(qprof, earlier):
    result, other = qprof.folder / "result", qprof.folder / "other"
    result.write_text("earlier")
    os.link(result, other)
    qprof.run("export", "-fsvg", "-o", result)
    assert other.read_text() == qprof.run("export", "-fsvg").stdout


def test_a_kill_while_the_recording_is_made(qprof, earlier):
    ask_for(qprof, "fatal")
    qprof.run(*MERGE, status=-signal.SIGKILL, env=BAD_DISK)
    try:
        os.close(os.open(qprof.folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        # Only a file system without nameless files keeps the draft.
        (draft,) = qprof.folder.glob(".qprof-*")
        draft.unlink()
    assert files_of(qprof) == earlier


@pytest.mark.parametrize("disk_faults", [(), ("no-tmpfile",)], ids=["nameless", "named"])
def test_either_kind_of_draft_becomes_an_ordinary_file(qprof, earlier, disk_faults):
    ask_for(qprof, *disk_faults)
    mode, count = qprof.data.stat().st_mode, qprof.report()["samples"]["total"]
    qprof.run(*MERGE, env=BAD_DISK)
    assert (qprof.data.stat().st_mode, qprof.report()["samples"]["total"]) == (mode, 2 * count)
    assert set(files_of(qprof)) == set(earlier)


def test_a_recording_that_does_not_reach_the_disk_is_a_failure(qprof, earlier):
    ask_for(qprof, "no-sync")
    assert "Input/output error" in qprof.run(*MERGE, status=1, env=BAD_DISK).stderr
    assert files_of(qprof) == earlier

    command = qemu.command(bare.guest("idle"))
    result = qprof.run("record", "-d", 0.1, "--", *command, status=1, env=BAD_DISK)
    assert "Input/output error" in result.stderr and "wrote" not in result.stderr


def test_a_recording_that_is_being_written_is_not_replaced(boot, qprof, earlier):
    guest = bare.guest("idle")
    (qprof.folder / "part").write_bytes(earlier["qprof.data"])
    late = ("record", "--qmp", boot(guest).qmp, "--watch", "log", "--start-on", "go")
    with qprof.start(*late) as waiting:
        waiting.stderr.wait_for("waiting for")
        with qprof.start("record", "--", *qemu.command(guest)) as first:
            wait_until(lambda: has_new_recording(qprof, earlier))
            (qprof.folder / "log").write_text("go\n")
            assert waiting.wait() == 1 and "another qprof is writing" in waiting.stderr.text
            for command in late, ("merge", "-o", "qprof.data", "part"):
                assert "another qprof is writing" in qprof.run(*command, status=1).stderr
            first.send_signal(signal.SIGINT)
            assert first.wait() == 0
    assert files_of(qprof)["qprof.data.old"] == earlier["qprof.data"]
    assert qprof.report()["complete"]
    qprof.run(*MERGE[:3], "part")
