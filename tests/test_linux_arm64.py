"""Debian's arm64 kernel: KASLR, signed return addresses, and stubs without unwind data."""

import dataclasses
import shlex

import pytest

from harness import linux, truth

READ_RANDOM = linux.AWAIT_ENTROPY + """
grep ' _stext$' /proc/kallsyms
echo ready
dd if=/dev/urandom of=/dev/null bs=1M
"""
# QEMU's own signature algorithm is much faster than the architected one.
WITH_SIGNATURES = ("-cpu", "max,pauth-impdef=on,lpa2=off")
SYSTEM_CALL = ("el0t_64_sync", "el0t_64_sync_handler", "el0_svc", "do_el0_svc")


def enters_by_system_call(stack):
    return tuple(name for name in stack if name != "[user]")[: len(SYSTEM_CALL)] == SYSTEM_CALL


@pytest.mark.parametrize(
    "sampler, version, cpu", [("plugin", "10.0", WITH_SIGNATURES), ("gdb", "7.2", ())]
)
def test_stacks_reach_the_system_call_entry(boot, qprof, sampler, version, cpu):
    guest = linux.guest(READ_RANDOM, arch="aarch64")
    guest = dataclasses.replace(guest, arguments=(*guest.arguments, *cpu))
    flags = shlex.split(qprof.run("qemu-args").stdout)[2:] if sampler == "plugin" else []
    machine = boot(guest, version, extra=flags)
    running_at = int(machine.serial.wait_for(r"([0-9a-f]{16}) T _stext")[1], 16)

    qprof.run(
        "record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", sampler, "-d", 3,
        *(("--max-pause", 50) if sampler == "gdb" else ()),
    )

    assert machine.owner.status() == "running"
    report = qprof.report()
    offset = running_at - linux.link_address(guest.elf, "_stext")
    assert int(report["images"][0]["offset"], 16) == offset
    assert "chacha" in report["functions"][0]["name"]
    in_chacha = {stack: count for stack, count in qprof.folded().items() if "chacha" in stack[-1]}
    assert sum(in_chacha.values()) >= 20
    assert truth.share(in_chacha, enters_by_system_call) >= 0.95


def test_the_isolation_trampoline_invents_nothing(boot, qprof):
    script = "echo ready\ndd if=/dev/zero of=/dev/null bs=1"
    guest = linux.guest(script, arch="aarch64", kernel_options="kpti=1")
    machine = boot(guest, "10.0", extra=shlex.split(qprof.run("qemu-args").stdout)[2:])

    qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "-F", 3000, "-d", 2)

    assert set(qprof.folded("--mode", "user")) <= {("[user]",), ("[cut]", "[user]")}
    assert ("[user]",) in qprof.folded("--mode", "user")
    in_trampoline = [stack for stack in qprof.folded() if "tramp_vectors" in stack]
    assert {stack[-1] for stack in in_trampoline} == {"tramp_vectors"}
    assert not any(name == "[unknown]" or name.startswith("vmlinux+")
                   for stack in in_trampoline for name in stack)
