"""Stacks cross the frames that a Cortex-M pushes, banked stacks, and frames kept off the stack."""

import pytest

from harness import small

OUTER = "_start guest_main outer"


@pytest.mark.parametrize("build", [
    "m0 clang cfi", "m0 gcc bare -DPROCESS_STACK",
    "m3 gcc cfi", "m3 clang fp -DPROCESS_STACK",
    "m4f clang cfi", "m4f gcc cfi -DPROCESS_STACK",
    "m33f gcc bare", "m33f clang cfi -DPROCESS_STACK",
])
def test_cortex_m_exceptions_alone_nested_and_tail_chained(qprof, build):
    truth = small.paths(
        f"{OUTER} call_supervisor|call_misaligned on_svc leaf",
        f"{OUTER} nest on_irq0 leaf",
        f"{OUTER} nest on_irq0 pend_high on_irq1 leaf",
        f"{OUTER} chain on_irq2 leaf",
        f"{OUTER} chain on_irq3",
    )
    small.check(qprof, small.guest("cortex_m_exceptions.c", build), truth, leaves="leaf on_irq3")


@pytest.mark.parametrize("build", ["m3 gcc cfi", "m4f gcc cfi", "m33f clang cfi"])
def test_a_switch_of_threads_in_pendsv(qprof, build):
    guest = small.guest("cortex_m_threads.c", f"{build} -DPROCESS_STACK")
    truth = small.paths(
        *(f"{thread} {calls}"
          for thread in ("_start guest_main first_step", "second_thread second_step")
          for calls in ("leaf", "on_pendsv choose_thread")),
        # Once the choice is made, the handler counts for the thread that it will return to.
        "second_thread on_pendsv choose_thread",
    )
    small.check(qprof, guest, truth, leaves="leaf choose_thread", may_be_cut="on_pendsv")


@pytest.mark.parametrize("build", [
    "arm clang c-cfi", "thumb gcc c-cfi", "arm clang fp",
    "arm gcc c-cfi -DSRS", "thumb clang bare -DSRS",
    "arm gcc c-cfi -DUSER", "thumb clang c-cfi -DUSER -DSRS",
])
def test_aarch32_traps(qprof, build):
    guest = small.guest("aarch32_traps.c aarch32_traps.S", build)
    on_svc = f"{OUTER} call_supervisor svc_stub on_svc"
    truth = small.paths(
        f"{OUTER} call_supervisor vectors",
        f"{on_svc} leaf",
        *(f"{caller} run_undefined {calls}"
          for caller in (OUTER, on_svc)
          for calls in ("vectors", "undefined_stub on_undefined leaf")),
    )
    small.check(qprof, guest, truth, leaves="leaf svc_stub undefined_stub")


@pytest.mark.parametrize("build", [
    "m0 gcc cfi -DPROCESS_STACK", "m3 clang cfi", "m33f gcc cfi -DPROCESS_STACK",
    "arm gcc c-cfi", "thumb clang c-cfi -DSRS", "thumb gcc c-cfi -DUSER",
    "riscv64 gcc cfi", "riscv32 clang fp",
])
def test_a_timer_interrupts_any_function(qprof, build):
    if build.startswith(("arm", "thumb")):
        guest = small.guest("calls.c timer.c aarch32_traps.S", f"{build} -DTIMER")
        handlers = small.paths("vectors", "irq_stub on_tick tick_leaf")
    else:
        guest = small.guest("calls.c timer.c", build)
        handlers = small.paths("on_tick tick_leaf")
    calls = small.paths(f"{OUTER} middle leaf")
    truth = calls | {(*interrupted, *handler) for interrupted in calls for handler in handlers}
    small.check(qprof, guest, truth, leaves="leaf tick_leaf")


@pytest.mark.parametrize("build", ["riscv64 gcc cfi", "riscv64 clang fp -DUSER"])
def test_machine_mode_interrupts_code_that_has_page_tables(qprof, build):
    guest = small.guest("paged_mode.c paged_mode.S timer.c", f"{build} -DOWN_STACK")
    calls = small.paths(
        "paged_main middle leaf",
        "paged_main middle breakpoint_stub on_breakpoint leaf|overwrite_trap_pc",
    )
    handlers = small.paths("tick_stub on_tick tick_leaf")
    truth = calls | {(*interrupted, *handler) for interrupted in calls for handler in handlers}
    truth |= small.paths("_start|paged_main guest_main")
    small.check(qprof, guest, truth, leaves="leaf tick_leaf")


@pytest.mark.parametrize("build", [
    "riscv64 clang fp", "riscv64 gcc c-cfi",
    "riscv64 gcc fp -DPAGING", "riscv64 clang c-cfi -DPAGING",
    "aarch64 clang c-cfi", "aarch64 gcc c-cfi -DPAGING", "aarch64 clang fp -DPAGING",
])
def test_a_frame_saved_off_the_stack_leads_into_the_program(qprof, build):
    guest = small.guest("trap_frame.c trap_frame.S", build)
    # The stub jumps to its handler, so it need not be shown as that one's caller.
    truth = small.paths(
        "_start guest_main leave_kernel",
        "program leave_kernel",
        *(f"program ask_{kind} request {entry}"
          for kind in ("first", "second")
          for entry in ("leave_kernel", f"on_trap serve_{kind}|leave_kernel",
                        f"enter_kernel on_trap serve_{kind}|leave_kernel")),
    )
    small.check(
        qprof, guest, truth, leaves="serve_first serve_second",
        may_be_cut="enter_kernel leave_kernel",
    )


@pytest.mark.parametrize("build", ["riscv64 gcc c-cfi", "riscv32 clang bare"])
def test_a_trap_that_stayed_on_its_stack_is_over_when_it_returns(qprof, build):
    guest = small.guest("swapped_stack.c swapped_stack.S", build)
    truth = small.paths(*(f"_start guest_main leaf {handler}"
                          for handler in ("trap_stub", "from_kernel on_trap")))
    small.check(qprof, guest, truth, leaves="leaf on_trap", may_be_cut="trap_stub")
