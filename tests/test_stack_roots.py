"""A stack is whole where it truly begins, and nowhere else."""

import pytest

from harness import small


@pytest.mark.parametrize("build", [
    "thumb clang cfi", "thumb clang bare", "arm clang cfi", "m0 clang cfi", "m3 gcc cfi",
])
def test_an_endless_function_that_does_not_save_lr(qprof, build):
    guest = small.guest("calls.c", f"{build} -DENDLESS")
    # Its first call overwrites the only record of its caller.
    truth = small.paths("_start guest_main outer middle leaf", "guest_main outer middle leaf")
    small.check(qprof, guest, truth, leaves="leaf")


@pytest.mark.parametrize("build", [
    *(f"x86_64 gcc {variant}" for variant in ("c-cfi", "fp", "bare")),
    "i386 gcc bare", "aarch64 gcc bare", "aarch64 clang fp", "thumb gcc bare",
    "riscv64 gcc fp", "riscv32 gcc bare",
])
def test_code_after_a_call_that_never_returns_is_not_read(qprof, build):
    guest = small.guest("no_return.c no_return.S", f"{build} -Os")
    small.check(qprof, guest, small.paths("_start guest_main culprit die hang"), leaves="hang")


@pytest.mark.parametrize("build", [
    "riscv64 clang fp", "riscv64 gcc cfi", "riscv32 gcc fp", "aarch64 gcc cfi", "aarch64 clang fp",
])
def test_a_change_of_mode_is_no_trap(qprof, build):
    at_el2 = ("-M", "virtualization=on") if "aarch64" in build else ()
    guest = small.guest("lower_mode.c", build, at_el2)
    truth = small.paths(
        "_start guest_main configure",
        *(f"{root} {calls}"
          for root in ("kernel_main", "_start guest_main kernel_main")
          for calls in ("leaf", "leave_stale_trap leaf")),
    )
    small.check(qprof, guest, truth, leaves="leaf")


@pytest.mark.parametrize("build", [
    "x86_64 clang cfi -DRULE=LOST_REGISTER",
    "x86_64 gcc cfi -DRULE=UNMAPPED_MEMORY",
    "i386 clang cfi -DRULE=UNKNOWN_OPERATION",
    "aarch64 clang cfi -DRULE=LOST_REGISTER",
    "arm gcc cfi -DRULE=UNKNOWN_OPERATION",
    "riscv64 clang cfi -DRULE=UNMAPPED_MEMORY",
    *(f"{cpu} gcc c-cfi -DRULE=NO_RULE" for cpu in ("x86_64", "aarch64", "thumb", "riscv32")),
])
def test_a_failed_rule_is_a_cut_and_not_a_root(qprof, build):
    guest = small.guest("failed_rule.c failed_rule.S", build)
    truth = small.paths("_start guest_main outer hide middle leaf")
    small.check(qprof, guest, truth, leaves="leaf hide", may_be_cut="hide")


@pytest.mark.parametrize("build", [
    *(f"{cpu} gcc c-cfi" for cpu in ("x86_64", "i386", "aarch64", "thumb", "riscv64")),
    *(f"{cpu} clang fp" for cpu in ("x86_64", "aarch64", "riscv32")),
    *(f"{cpu} clang cfi" for cpu in ("x86_64", "arm", "riscv64")),
])
def test_new_threads_are_whole_and_a_switch_mixes_no_stacks(qprof, build):
    guest = small.guest("threads.c threads.S", build)
    truth = small.paths(
        "_start guest_main run switch_context",
        "thread_stub first_thread first_step leaf|switch_context",
        "second_thread second_step leaf|switch_context",
        # The switch has moved to a new thread's stack, on which nothing has run yet.
        "switch_context",
        "thread_stub|second_thread switch_context",
    )
    small.check(qprof, guest, truth, leaves="leaf switch_context", may_be_cut="switch_context")
