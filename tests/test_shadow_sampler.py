"""Samples whose stacks come from the shadow stack: on old QEMUs, and as a witness of the others."""

import signal

import pytest

from bench.audit import read_audit
from harness import bare, qemu, sampling, small, truth

OUTER = "_start guest_main outer"


def record(qprof, guest, version, *flags):
    with qprof.start("record", "-k", guest.elf, *flags,
                     "--", *qemu.command(guest, version)) as recorder:
        sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 4000)
        recorder.send_signal(signal.SIGINT)
        assert recorder.wait() == 0, recorder.stderr.text


def audit(qprof, guest, *flags):
    record(qprof, guest, "11.1", "--witness", *flags)
    return read_audit(qprof)


@pytest.mark.parametrize("build", [
    "riscv64 gcc bare", "riscv32 clang bare", "m0 gcc bare -DPROCESS_STACK", "m4f clang bare",
])
def test_qemu_7_2_gives_true_stacks(qprof, build):
    guest = small.guest("calls.c timer.c", build)
    record(qprof, guest, "7.2", "--start-at", "guest_main")
    calls = small.paths(f"{OUTER} middle leaf")
    handlers = small.paths("on_tick tick_leaf")
    stacks = qprof.folded()
    assert stacks.keys() <= calls | {(*call, *handler) for call in calls for handler in handlers}
    assert {"leaf", "tick_leaf"} <= {stack[-1] for stack in stacks}
    assert qprof.report()["sampler"] == "shadow"


def test_a_halt_in_the_middle_of_a_block_is_idle_time(qprof):
    guest = bare.guest("mixed", arch="riscv64")
    record(qprof, guest, "7.2", "--start-on", guest.ready)
    report = qprof.report()
    samples = report["samples"]
    # The guest paces itself by a clock that counts stolen and missed time, which may lie anywhere.
    unplaced = samples["stolen"] + samples["missed"]
    low, high = ((samples["idle"] + n) / (samples["total"] + unplaced) for n in (0, unplaced))
    assert report["sampler"] == "shadow" and samples["idle"] > 0
    assert low - 0.06 <= truth.MIXED_SHARES["idle"] <= high + 0.06, samples


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "riscv64"])
def test_the_witness_agrees_with_true_stacks(qprof, arch):
    guest = bare.guest("nested", "cfi", arch)
    found = audit(qprof, guest, "--start-on", guest.ready)
    assert found.false_share <= 0.001 and found.whole["agrees"] > 0.9 * found.whole.total(), found


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
def test_the_witness_catches_false_stacks(qprof, cpu):
    guest = small.guest("forged_return.c", f"{cpu} gcc fp")
    found = audit(qprof, guest, "--start-at", "guest_main")
    assert 0.4 < found.false_share < 0.6, found
