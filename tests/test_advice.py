"""Advice is given only where it applies."""

import shutil

import pytest

from harness import bare, crash, qemu, sampling

EH_FRAME = "-fasynchronous-unwind-tables"  # Which the guest's linker script discards.


def record(qprof, guest, *flags):
    qprof.run("record", *flags, "--start-at", "crash", "-d", 0.2, "--", *qemu.command(guest))
    return qprof.report()


@pytest.mark.parametrize(
    "flags, advice",
    [(("-g",), None), ((), "build it with -g"), (("-g", EH_FRAME), "keep .eh_frame")],
)
def test_building_is_advised_only_for_what_the_file_lacks(qprof, flags, advice):
    guest = crash.guest("x86_64", "smash", "hang", flags)
    cure = record(qprof, guest)["stacks"]["cure"]
    dump = qprof.run("dump", "-D", 1, "--", *qemu.command(guest)).stdout
    assert cure.startswith("most stop in crash") and "[cut]" in dump
    for text in cure, dump:
        assert advice in text if advice else "build it" not in text
        assert ("with -g" in text) == (not flags)


def test_nothing_is_said_of_a_file_that_is_gone(qprof):
    guest = crash.guest("x86_64", "smash", "hang", ())
    copy = shutil.copy(guest.elf, qprof.folder / "kernel")
    assert "with -g" in record(qprof, guest, "-k", copy)["stacks"]["cure"]
    copy.unlink()
    assert qprof.report()["stacks"]["cure"] == "most stop in crash"


def test_a_file_that_was_given_is_not_asked_for(boot, qprof):
    machine = boot(bare.guest("recursion"))
    other = crash.guest("x86_64", "smash", "hang").elf
    qprof.run("record", "-k", other, "--qmp", machine.qmp, "-d", 0.3)
    (hint,) = qprof.report()["hints"]
    assert "crash.elf was given" in hint and "Add it" not in hint


@pytest.mark.parametrize("arch, offered", [("x86_64", True), ("riscv64", False)])
def test_the_direct_sampler_is_offered_only_where_it_works(boot, qprof, arch, offered):
    machine = boot(bare.guest("recursion", arch=arch), "7.2")
    sampling.record_samples(qprof, machine, "gdb", 1)
    assert ("--sampler direct" in qprof.report()["drift"]["cure"]) == offered
    direct = ("record", "--qmp", machine.qmp, "--sampler", "direct", "-d", 0.1)
    qprof.run(*direct, status=0 if offered else 1)


def test_the_plugin_is_not_offered_where_vcpus_share_a_thread(boot, qprof):
    machine = boot(bare.guest("recursion"), smp=2, accel="tcg,thread=single")
    sampling.record_samples(qprof, machine, "gdb", 1)
    assert "qprof record --" not in qprof.report()["drift"]["cure"]
