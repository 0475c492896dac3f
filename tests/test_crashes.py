"""A guest that has crashed is called that, and `dump` explains it."""

import json

import pytest

from harness import crash, qemu, sampling
from harness.waiting import wait_until

CALLERS = ["work", "guest_main", "_start"]


def dump_when(qprof, machine, ready):
    """The first vCPU, once the guest has come that far."""
    found = []

    def look():
        command = ("dump", "--json", "-k", machine.guest.elf, "--qmp", machine.qmp)
        found[:] = json.loads(qprof.run(*command).stdout)["cpus"]
        return ready(found[0])

    wait_until(look)
    return found[0]


def names(cpu, first=0):
    return [frame["name"] for frame in cpu["frames"][first:]]


@pytest.mark.parametrize(
    "board, cause, address",
    [
        ("riscv32", "store access fault", "0xf00000"),
        ("aarch64", "data abort: external abort on a write", "0x7f000000"),
        ("arm", "data abort: external abort on a write", "0x7f000000"),
        ("cortex-m", "HardFault: data bus error", "0x7f000000"),
        ("x86_64", "page fault", "0x7f000000"),
        ("i386", "page fault", "0x7f000000"),
    ],
)
@pytest.mark.parametrize("handler, version", [("hang", "7.2"), ("panic", "11.1")])
def test_a_fault_is_explained(boot, qprof, board, cause, address, handler, version):
    machine = boot(crash.guest(board, "store", handler), version, wait=False)
    cpu = dump_when(qprof, machine, lambda cpu: names(cpu)[0] in ("handler", "panic"))
    fault = cpu["fault"]
    assert (fault["kind"], fault["cause"], fault["address"]) == ("handling", cause, address)
    assert fault["certain"] and not fault["overwritten"]
    # A leaf's return address is hidden in AArch32's banked lr, or lost when the handler calls.
    lost = board == "arm" or (handler == "panic" and board in ("riscv32", "aarch64"))
    if board == "arm" and handler == "panic":
        assert fault["frame"] is None or names(cpu, fault["frame"])[0] == "crash"
    else:
        assert names(cpu, fault["frame"]) == ["crash", *([] if lost else CALLERS)]
        assert (cpu["end"] == "whole") != lost


@pytest.mark.parametrize("board", ["riscv64", "opensbi", "aarch64"])
def test_a_missing_vector_is_a_loop_that_has_overwritten_its_cause(boot, qprof, board):
    machine = boot(crash.guest(board, "illegal", "none"), "11.1", wait=False)
    cpu = dump_when(qprof, machine, lambda cpu: "work" in names(cpu))
    assert cpu["fault"]["kind"] == "loop" and cpu["fault"]["overwritten"]
    callers = names(cpu, cpu["fault"]["frame"] + 1)
    # OpenSBI's handler has a stack of its own, so the rest may be cut.
    assert callers == CALLERS or (board, callers, cpu["end"] != "whole") == (
        "opensbi", ["work"], True
    )


@pytest.mark.parametrize("board", ["riscv64", "aarch64", "x86_64"])
def test_a_handler_that_mends_nothing_is_a_loop(boot, qprof, board):
    machine = boot(crash.guest(board, "illegal", "return"), wait=False)
    cpu = dump_when(qprof, machine, lambda cpu: cpu["fault"] and cpu["fault"]["kind"] == "loop")
    assert names(cpu, cpu["fault"]["frame"]) == ["crash", *CALLERS]


@pytest.mark.parametrize(
    "board, fault, place",
    [
        *((board, "survived", "panic") for board in ("riscv64", "aarch64", "arm", "cortex-m")),
        ("aarch64", "then_interrupt", "interrupt_handler"),
        ("x86_64", "then_interrupt", "handler"),
    ],
)
def test_a_fault_that_is_over_is_not_shown(boot, qprof, board, fault, place):
    machine = boot(crash.guest(board, fault, "skip"), wait=False)
    assert dump_when(qprof, machine, lambda cpu: names(cpu)[0] == place)["fault"] is None


def test_a_triple_fault_is_shown_where_it_began(boot, qprof):
    machine = boot(crash.guest("x86_64", "illegal", "none"), wait=False, extra=["-no-shutdown"])
    cpu = dump_when(qprof, machine, lambda cpu: cpu["fault"])
    assert cpu["fault"]["cause"] == "triple fault" and names(cpu) == ["crash", *CALLERS]


def test_a_reset_loop_is_named(qprof):
    command = qemu.command(crash.guest("x86_64", "illegal", "none"))
    command.remove("-no-reboot")
    assert "reset loop" in qprof.run("record", "-d", 3, "--", *command).stderr


@pytest.mark.parametrize(
    "board, sampler",
    [
        # The direct sampler cannot find a pc that is always 0, as RISC-V's is here.
        *(("riscv64", sampler) for sampler in ("plugin", "gdb", "qmp")),
        *(("aarch64", sampler) for sampler in ("plugin", "direct", "gdb", "qmp")),
    ],
)
def test_a_fault_loop_is_sampled_and_called_that(boot, qprof, board, sampler):
    flags = sampling.qemu_flags(qprof, sampler)
    machine = boot(crash.guest(board, "illegal", "none"), "11.1", wait=False, extra=flags)
    sampling.record_samples(qprof, machine, sampler, 50)
    report = qprof.report()
    assert report["samples"]["kernel"] >= 50
    assert any("fault loop" in warning for warning in report["warnings"])
    assert machine.owner.status() == "running"
