"""Unwind tables on their own: --call-graph dwarf never falls back on frame pointers."""

import subprocess

import pytest

from harness import bare, truth

QUICKLY = ("--sampler", "gdb", "-F", 500, "--max-pause", 50, "-d", 1)


def test_a_stripped_guest_is_unwound_through_its_debug_link(boot, qprof, tmp_path):
    guest = bare.guest("calls", "debug-frame")
    debug, stripped = tmp_path / "kernel.debug", tmp_path / "kernel"
    subprocess.check_call(
        ["objcopy", "--only-keep-debug", "--compress-debug-sections", guest.elf, debug]
    )
    subprocess.check_call(
        ["objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", guest.elf, stripped]
    )
    record = ("record", "-k", stripped, "--qmp", boot(guest).qmp, "--call-graph", "dwarf", *QUICKLY)

    qprof.run(*record)
    assert truth.true_share("calls", qprof.folded()) >= 0.99

    debug.unlink()
    assert ".debug_frame" in qprof.run(*record, status=1).stderr


@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_eh_frame(boot, qprof, compiler):
    machine = boot(bare.guest("calls", "cfi", compiler=compiler))
    qprof.run("record", "--qmp", machine.qmp, "--call-graph", "dwarf", *QUICKLY)
    assert truth.true_share("calls", qprof.folded()) >= 0.99


def test_a_method_that_no_file_offers_is_refused(boot, qprof):
    machine = boot(bare.guest("calls", "cfi"))
    result = qprof.run("record", "--qmp", machine.qmp, "--call-graph", "orc", "-d", 1, status=1)
    assert "CONFIG_UNWINDER_ORC" in result.stderr and "--call-graph auto" in result.stderr
    assert machine.owner.status() == "running"


def test_a_file_without_tables_is_named_and_not_asked_for_again(boot, qprof):
    guest = bare.guest("calls", "fp")
    result = qprof.run(
        "record", "-k", guest.elf, "--qmp", boot(guest).qmp, "--call-graph", "dwarf", status=1
    )
    assert f"which {guest.elf} lacks; use --call-graph auto" in result.stderr
    assert " -k" not in result.stderr
