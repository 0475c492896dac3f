"""Frames that the stack pointer, frame pointer and link register alone do not describe."""

import pytest

from harness import small

CPUS = ("x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32")
OUTER = "_start guest_main outer"


@pytest.mark.parametrize("build", [
    *(f"{cpu} clang cfi" for cpu in CPUS),
    *(f"{cpu} gcc c-cfi" for cpu in ("x86_64", "aarch64", "thumb", "riscv64")),
    *(f"{cpu} clang fp" for cpu in ("x86_64", "aarch64", "riscv64")),
    *(f"{cpu} gcc bare" for cpu in ("i386", "m3", "riscv32")),
])
def test_helpers_that_keep_their_frame_elsewhere(qprof, build):
    helpers = "call_on_stack|call_on_linked_stack|call_further_down|call_keeping_return"
    guest = small.guest("helpers.c helpers.S", build)
    truth = small.paths(f"{OUTER} {helpers} middle leaf")
    small.check(qprof, guest, truth, leaves=f"leaf {helpers.replace('|', ' ')}")


@pytest.mark.parametrize("build", [
    *(f"x86_64 gcc {variant}" for variant in ("cfi", "fp", "bare")),
    "x86_64 clang cfi",
    "i386 gcc cfi",
    "aarch64 gcc cfi --param=stack-clash-protection-guard-size=12",
    "thumb gcc cfi",
    "riscv64 gcc cfi",
])
def test_probed_variable_and_realigned_frames(qprof, build):
    guest = small.guest("large_frames.c", f"{build} -fstack-clash-protection")
    truth = small.paths(f"{OUTER} probed|variable|realigned leaf")
    small.check(qprof, guest, truth, leaves="leaf probed variable realigned")


@pytest.mark.parametrize("build", [
    "aarch64 clang cfi", "aarch64 clang bare", "m3 clang cfi",
    "riscv64 clang cfi", "riscv32 clang bare",
])
def test_outlined_code(qprof, build):
    guest = small.guest("outlined.c", f"{build} -Oz -mllvm -enable-machine-outliner")
    truth = small.paths(
        f"{OUTER} caller leaf",
        f"{OUTER} caller OUTLINED_FUNCTION leaf",
        f"{OUTER} frameless OUTLINED_FUNCTION",
        f"{OUTER} OUTLINED_FUNCTION",  # By a tail call.
    )
    small.check(qprof, guest, truth, leaves="OUTLINED_FUNCTION leaf")


@pytest.mark.parametrize("build", [
    "riscv64 gcc cfi", "riscv64 gcc bare", "riscv32 gcc cfi", "riscv32 gcc bare",
])
def test_millicode_that_saves_and_restores_registers(qprof, build):
    guest = small.guest("calls.c", f"{build} -Os -msave-restore")
    # A function calls the first through t0, and leaves by a tail call of the second.
    truth = small.paths(
        f"{OUTER} middle leaf|__riscv_save",
        f"{OUTER} __riscv_save|__riscv_restore",
        "_start guest_main __riscv_save|__riscv_restore",
    )
    small.check(qprof, guest, truth, leaves="leaf __riscv_save __riscv_restore")


@pytest.mark.parametrize("build", ["arm gcc cfi", "thumb gcc bare"])
def test_calls_between_arm_and_thumb_and_through_veneers(qprof, build):
    caller = "_start guest_main arm_caller"
    truth = small.paths(
        f"{caller} thumb_leaf|__thumb_leaf_from_arm|__thumb_caller_from_arm",
        f"{caller} thumb_caller arm_leaf",
    )
    guest = small.guest("interworking.S", build)
    small.check(qprof, guest, truth, leaves="thumb_leaf arm_leaf thumb_caller")
