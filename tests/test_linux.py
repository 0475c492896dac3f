"""Debian's own kernel: KASLR, self-patched code, no frame pointers, two vCPUs."""

import pytest

from harness import linux, sampling, truth

READ_RANDOM = """
grep ' _stext$' /proc/kallsyms
echo ready
taskset 1 dd if=/dev/urandom of=/dev/null bs=1M
"""


@pytest.mark.parametrize("version", ["7.2", "11.1"])
def test_profile_through_a_qmp_socket_alone(boot, qprof, version):
    guest = linux.guest(READ_RANDOM)
    machine = boot(guest, version, smp=2)
    running_at = int(machine.serial.wait_for(r"([0-9a-f]{16}) T _stext")[1], 16)

    # A loaded host makes each pause long; the allowance keeps the samples coming all the same.
    qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "-d", 3, "--max-pause", 50)

    assert machine.owner.status() == "running"
    report = qprof.report()
    offset = running_at - linux.link_address(guest.elf, "_stext")
    assert int(report["images"][0]["offset"], 16) == offset
    assert "chacha" in report["functions"][0]["name"]
    samples = report["samples"]
    assert samples["total"] >= 100
    assert samples["idle"] / samples["total"] == pytest.approx(0.5, abs=0.1)


def assert_chacha_reaches_the_system_call(stacks, at_least=0.99):
    chacha = {stack: count for stack, count in stacks.items() if "chacha" in stack[-1]}
    assert sum(chacha.values()) >= 50
    calls = ["entry_SYSCALL_64", "do_syscall_64", "ksys_read", "vfs_read", "get_random_bytes_user"]

    def is_true(stack):
        # The stub calls from a label inside it, entry_SYSCALL_64_after_hwframe.
        frames = (name.removesuffix("_after_hwframe") for name in stack)
        return all(call in frames for call in calls)

    assert truth.share(chacha, is_true) >= at_least


def assert_direct_agrees_with_the_plugin(qprof, machine):
    shares = {}
    for sampler in "plugin", "direct":
        sampling.record_samples(qprof, machine, sampler, 8000)
        report = qprof.report()
        assert len(report["cpus"]) == 2
        assert report["stacks"]["whole"] / report["samples"]["selected"] >= 0.95
        assert_chacha_reaches_the_system_call(qprof.folded(), at_least=0.95)
        shares[sampler] = sampling.self_shares(report)

    plugin, direct = shares.values()
    assert set(list(direct)[:2]) == set(list(plugin)[:2])
    for name in [*plugin][:10] + [*direct][:10]:
        assert direct.get(name, 0) == pytest.approx(plugin.get(name, 0), abs=0.08), name


def test_samplers_agree_and_stacks_reach_the_system_call(boot, qprof):
    guest = linux.guest(f"{linux.BUSY_ON_TWO_CPUS}echo ready\nwait")
    machine = boot(guest, "11.1", smp=2, extra=sampling.qemu_flags(qprof, "plugin"))
    record = ("record", "-k", guest.elf, "--qmp", machine.qmp, "-d", 1)

    for method in "auto", "orc", "dwarf":
        qprof.run(*record, "--sampler", "plugin", "-F", 10000, "--call-graph", method)
        assert qprof.report()["samples"]["lost"] == 0
        assert_chacha_reaches_the_system_call(qprof.folded())

    sampling.record_samples(qprof, machine, "gdb", 600)
    assert_chacha_reaches_the_system_call(qprof.folded())

    assert_direct_agrees_with_the_plugin(qprof, machine)
