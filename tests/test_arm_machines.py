"""Arm's translation regimes and execution states, on each sampler."""

import dataclasses

import pytest

from harness import bare, qemu


def record(boot, qprof, guest, sampler, version, extra=()):
    """Returns the counts of samples by kind."""
    options = ("record", "-k", guest.elf, "-d", 1)
    if sampler == "plugin":
        qprof.run(*options, "--sampler", sampler, "--", *qemu.command(guest, version), *extra)
        return qprof.report()["samples"]
    machine = boot(guest, version, extra=extra, gdb=sampler == "gdb-alone")
    way = ("--qmp", machine.qmp, "--sampler", sampler)
    if sampler == "gdb-alone":
        way = ("--gdb", machine.gdb)
    # A busy machine delivers few samples, and a longer run makes up for it.
    for seconds in (1, 4, 16):
        qprof.run(*options[:-1], seconds, *way, "--max-pause", 50)
        samples = qprof.report()["samples"]
        if samples["total"] >= 100:
            break
    assert machine.owner.status() == "running"
    return samples


def assert_mixed(samples, qprof):
    assert samples["user"] > 0 and samples["idle"] > 0 and samples["stuck"] == 0
    stacks = qprof.folded()
    assert max((stack for stack in stacks if "[user]" not in stack), key=stacks.get)[-2:] == (
        "mixed_run", "mixed_kernel_work")


@pytest.mark.parametrize("sampler, version", [("plugin", "11.1"), ("gdb-alone", "7.2")])
def test_a_host_kernel_at_el2(boot, qprof, sampler, version):
    host = ("-M", "virtualization=on", "-cpu", "max,pauth=off")
    guest = bare.guest("mixed", arch="aarch64")
    assert_mixed(record(boot, qprof, guest, sampler, version, host), qprof)


@pytest.mark.parametrize("sampler, version", [("plugin", "10.0"), ("gdb", "11.1"), ("qmp", "7.2")])
def test_a_32_bit_cpu_in_the_64_bit_emulator(boot, qprof, sampler, version):
    guest = dataclasses.replace(bare.guest("mixed", arch="arm"), arch="aarch64")
    assert_mixed(record(boot, qprof, guest, sampler, version), qprof)


def aarch32_guest():
    return bare.guest("mixed", arch="aarch64", flags=("-DGUEST_AARCH32_USER",))


@pytest.mark.parametrize("sampler, version", [("gdb-alone", "10.0"), ("qmp", "11.1")])
def test_an_aarch32_program_is_user_time(boot, qprof, sampler, version):
    assert_mixed(record(boot, qprof, aarch32_guest(), sampler, version), qprof)


def test_the_plugin_does_not_charge_aarch32_to_the_kernel(boot, qprof):
    samples = record(boot, qprof, aarch32_guest(), "plugin", "11.1")
    entering = sum(count for stack, count in qprof.folded().items() if "user_enter" in stack)
    assert samples["lost"] > 2 * entering
