"""`report --by trap` on real guests, judged by functions that each kind of trap alone runs."""

from collections import Counter

import pytest

from harness import bare, linux, sampling, small

KINDS = ["user", "system call", "fault", "interrupt", "kernel thread"]


def record(boot, qprof, guest, sampler, functions, count=30):
    """Until each of the functions has that many samples, with its callees."""
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, sampler), wait=bool(guest.ready))
    with sampling.recording(qprof, machine, sampler, "-F", 4000):
        sampling.wait_for_report(qprof, lambda report: set(functions) <= {
            row["name"] for row in report["functions"] if row["total"] >= count})


def traps(qprof, *flags):
    """The weight of each kind, entry and handler; every sample must be in just one."""
    report = qprof.report("--by", "trap", *flags)
    assert [trap["name"] for trap in report["traps"]][:5] == KINDS
    rows = Counter()
    for trap in report["traps"]:
        parts = trap["handlers"] or [{"entry": None, "name": None, "self": trap["self"]}]
        assert sum(part["self"] for part in parts) == trap["self"]
        for part in parts:
            rows[trap["name"], part["entry"], part["name"]] += part["self"]
    assert rows.total() == report["samples"]["selected"]
    return +rows


def assert_row(qprof, row, *flags):
    """Nearly all samples that pass the filters are in rows that start so, unless their stacks are
    cut, and hardly any claim another kind."""
    rows = traps(qprof, *flags)
    del rows["[unknown]", None, None]
    right = sum(weight for key, weight in rows.items() if key[:len(row)] == row)
    wrong = sum(weight for (kind, *_), weight in rows.items() if kind in KINDS and kind != row[0])
    assert right >= 0.9 * rows.total() > 0 and wrong <= 0.01 * rows.total() + 1, (flags, rows)


@pytest.mark.parametrize("arch, sampler", [
    ("x86_64", "plugin"), ("aarch64", "plugin"), ("riscv64", "plugin"), ("x86_64", "direct"),
])
def test_faults_beside_a_kernels_own_work(boot, qprof, arch, sampler):
    record(boot, qprof, bare.guest("phases", "cfi", arch), sampler, ["fault_handle", "phase_loops"])
    assert_row(qprof, ("fault", "fault_stub", "fault_handle"), "--focus", "fault_handle")
    assert_row(qprof, ("fault",), "--focus", "fault_stub")
    assert_row(qprof, ("kernel thread",), "--ignore", "fault_stub")
    assert_row(qprof, ("kernel thread", "_start", "phase_loops"), "--focus", "phase_loops")


def test_a_timer_on_riscv(boot, qprof):
    record(boot, qprof, small.guest("calls.c timer.c", "riscv64 gcc cfi"), "plugin", ["tick_leaf"])
    assert_row(qprof, ("interrupt", "on_tick", "tick_leaf"), "--focus", "tick_leaf")
    assert_row(qprof, ("kernel thread",), "--ignore", "on_tick")


def test_the_exceptions_of_a_cortex_m(boot, qprof):
    handlers = {"on_svc": "system call", "on_irq1": "interrupt", "on_irq3": "interrupt"}
    record(boot, qprof, small.guest("cortex_m_exceptions.c", "m3 gcc cfi"), "plugin", handlers)
    for handler, kind in handlers.items():
        assert_row(qprof, (kind, handler), "--focus", handler)
    # The plugin reads the exception number when the handler is about to run, but charges the
    # code before it.
    assert_row(qprof, ("kernel thread",), "--ignore", "^on_")


# Two system calls of unequal cost, and a shell that forks, and so faults.
SCRIPT = linux.AWAIT_ENTROPY + """
dd if=/dev/urandom of=/dev/null bs=512 &
while true; do (true); done &
echo ready
wait
"""


def test_linux(boot, qprof):
    functions = ["ksys_read", "ksys_write", "do_user_addr_fault", "hrtimer_interrupt"]
    record(boot, qprof, linux.guest(SCRIPT), "plugin", functions)
    # A trap may strike inside another, and a sample counts for the innermost.
    interrupts = ("--ignore", "^asm_(sysvec|common)|_return$|^error_entry$")
    for call in "read", "write":
        assert_row(qprof, ("system call", "entry_SYSCALL_64", f"ksys_{call}"),
                   "--focus", f"^ksys_{call}$", "--ignore", "^asm_exc", *interrupts)
    assert_row(qprof, ("fault", "asm_exc_page_fault"),
               "--focus", "do_user_addr_fault", *interrupts)
    assert_row(qprof, ("interrupt", "asm_sysvec_apic_timer_interrupt"),
               "--focus", "^hrtimer_interrupt$")
    assert traps(qprof, "--mode", "user").keys() == {("user", None, None)}
