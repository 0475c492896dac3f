"""Processes that come and go, each at new addresses, keep their names and cost no new pages."""

from harness import exec_loop, sampling


def test_short_lived_programs_keep_their_files(boot, qprof):
    root = exec_loop.write_sysroot(qprof.folder / "sysroot")
    machine = boot(exec_loop.guest(), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    with sampling.recording(qprof, machine, "plugin", "--symbol-dir", root):
        settled = sampling.wait_for_report(qprof, lambda report: report["samples"]["user"] >= 1000)
        sampling.wait_for_report(qprof, lambda report: report["samples"]["user"] >= 2500)
    late = qprof.report("--by", "image", "--mode", "user", "--time", f"{settled['seconds']},")
    assert exec_loop.share_with_file(late) >= 0.99
    assert late["samples"]["lost"] == 0
