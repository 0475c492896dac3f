"""Processes that come and go, each at new addresses, keep their names and cost no new pages."""

import signal
import time

from harness import exec_loop, linux, sampling


def test_short_lived_programs_keep_their_files(boot, qprof):
    root = exec_loop.write_sysroot(qprof.folder / "sysroot")
    machine = boot(exec_loop.guest(), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    with sampling.recording(qprof, machine, "plugin", "--symbol-dir", root):
        settled = sampling.wait_for_report(qprof, lambda report: report["samples"]["user"] >= 1000)
        sampling.wait_for_report(qprof, lambda report: report["samples"]["user"] >= 2500)
    late = qprof.report("--by", "image", "--mode", "user", "--time", f"{settled['seconds']},")
    assert exec_loop.share_with_file(late) >= 0.99
    assert late["samples"]["lost"] == 0


def test_they_keep_them_while_qprof_is_behind(boot, qprof):
    """It reads the samples of a process that has ended, and whose stack there was no room for."""
    root = exec_loop.write_sysroot(qprof.folder / "sysroot")
    guest = linux.without_dwarf(exec_loop.guest())
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    flags = ("-k", guest.elf, "--qmp", machine.qmp, "--symbol-dir", root, "-F", 20000)
    with qprof.start("record", *flags) as record:
        record.stderr.wait_for("sampling with the plugin")
        record.send_signal(signal.SIGSTOP)
        time.sleep(4)
        record.send_signal(signal.SIGCONT)
        sampling.wait_for_report(qprof, lambda report: report["seconds"] >= 4)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    report = qprof.report("--mode", "user", "--by", "image")
    assert not [hint for hint in report["hints"] if "no code could be read" in hint]
    # The rest is the vDSO, whose first call takes long to translate.
    assert exec_loop.share_with_file(report) >= 0.95
