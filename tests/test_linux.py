"""Debian's own kernel: KASLR, self-patched code, no frame pointers, two vCPUs."""

import pytest

from harness import linux, sampling, truth
from harness.qprof import Qprof

READ_RANDOM = linux.AWAIT_ENTROPY + """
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
    # One vCPU works and one sleeps. What the host stole, it stole from the first.
    assert samples["idle"] / (samples["total"] + samples["stolen"]) == pytest.approx(0.5, abs=0.1)


def assert_chacha_reaches_the_system_call(stacks, at_least=0.99):
    chacha = {stack: count for stack, count in stacks.items() if "chacha" in stack[-1]}
    assert sum(chacha.values()) >= 50
    calls = ["entry_SYSCALL_64", "do_syscall_64", "ksys_read", "vfs_read", "get_random_bytes_user"]

    def is_true(stack):
        # The stub calls from a label inside it, entry_SYSCALL_64_after_hwframe.
        frames = (name.removesuffix("_after_hwframe") for name in stack)
        return all(call in frames for call in calls)

    assert truth.share(chacha, is_true) >= at_least


def assert_interrupts_reach_the_task(stacks):
    """Their handlers run on another stack, and too seldom for the plugin to have their rules."""
    handlers = [stack for stack in stacks if "sysvec_apic_timer_interrupt" in stack[:-1]]
    cut = [stack for stack in handlers if stack[:2] == ("[cut]", "sysvec_apic_timer_interrupt")]
    assert handlers and len(cut) <= 3 + len(handlers) / 4


def assert_direct_agrees_with_the_plugin(qprof, machine, second_qmp):
    # Both at once, since the host's load shifts the shares from one second to the next.
    beside = Qprof(qprof.folder / "direct")
    beside.folder.mkdir()
    with sampling.recording(qprof, machine, "plugin"):
        with sampling.recording(beside, machine, "direct", qmp=second_qmp):
            sampling.wait_for_report(beside, lambda report: report["samples"]["total"] >= 8000)
    shares = []
    for recorded in qprof, beside:
        report = recorded.report()
        assert len(report["cpus"]) == 2
        assert report["stacks"]["whole"] / report["samples"]["selected"] >= 0.93
        assert_chacha_reaches_the_system_call(recorded.folded(), at_least=0.9)
        shares.append(sampling.self_shares(report))

    plugin, direct = shares
    assert set(list(direct)[:2]) <= set(list(plugin)[:3])
    for name in [*plugin][:10] + [*direct][:10]:
        assert direct.get(name, 0) == pytest.approx(plugin.get(name, 0), abs=0.05), name


def test_samplers_agree_and_stacks_reach_the_system_call(boot, qprof):
    guest = linux.guest(f"{linux.BUSY_ON_TWO_CPUS}echo ready\nwait")
    second_qmp = qprof.folder / "qmp"
    flags = [*sampling.qemu_flags(qprof, "plugin"), "-qmp", f"unix:{second_qmp},server=on,wait=off"]
    machine = boot(guest, "11.1", smp=2, extra=flags)
    record = ("record", "-k", guest.elf, "--qmp", machine.qmp, "-d", 1)

    for method in "auto", "orc", "dwarf":
        qprof.run(*record, "--sampler", "plugin", "-F", 10000, "--call-graph", method)
        assert qprof.report()["samples"]["lost"] == 0
        assert_chacha_reaches_the_system_call(qprof.folded())
        if method == "auto":
            assert_interrupts_reach_the_task(qprof.folded())

    sampling.record_samples(qprof, machine, "gdb", 600)
    assert_chacha_reaches_the_system_call(qprof.folded())

    assert_direct_agrees_with_the_plugin(qprof, machine, second_qmp)
