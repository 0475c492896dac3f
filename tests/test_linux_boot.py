"""A boot of Debian's kernels, from power-on to power-off, has whole stacks with true roots."""

import pytest

from harness import linux, qemu, truth

# By what runs: a function that shows it, and the functions in which its stack may begin.
X86_ENTRIES = {"secondary_startup_64", "secondary_startup_64_no_verify", "common_startup_64"}
ROOTS = {
    "x86_64": {
        "start_kernel": {*X86_ENTRIES, "x86_64_start_kernel"},
        "start_secondary": {*X86_ENTRIES, "start_secondary"},
        "kernel_init": {"ret_from_fork", "ret_from_fork_asm"},
        "kthread": {"ret_from_fork", "ret_from_fork_asm"},
    },
    "aarch64": {
        "start_kernel": {"__primary_switched"},
        "secondary_start_kernel": {"__secondary_switched"},
        "kernel_init": {"ret_from_fork"},
        "kthread": {"ret_from_fork"},
    },
}


@pytest.mark.parametrize("arch, newest", [("x86_64", False), ("x86_64", True), ("aarch64", False)])
def test_a_boot_has_whole_stacks(qprof, arch, newest):
    guest = linux.guest("sleep 0.3\necho ready", arch=arch, newest=newest)
    # On a busy host qprof lags, and needs the guest's memory to finish the last stacks.
    boot = qprof.run("record", "-k", guest.elf, "-F", 2000, "--stop-on", "Power down",
                     "--", *qemu.command(guest, "11.1", smp=2), "-no-shutdown", limit=170)
    assert "ready" in boot.stdout

    names = {row["name"] for row in qprof.report("--idle")["functions"] if row["image"]}
    stacks = {stack: n for stack, n in qprof.folded("--idle").items() if stack[-1] in names}
    assert sum(stacks.values()) >= 2000
    cut = sorted((n, stack[:3]) for stack, n in stacks.items() if stack[0] == "[cut]")
    assert truth.share(stacks, lambda stack: stack[0] != "[cut]") >= 0.99, cut[-10:]

    whole = [stack for stack in stacks if stack[0] != "[cut]"]
    # Once kernel_init has loaded the first program, that is where its stack returns to.
    whole = [stack[1:] if stack[0] == "[user]" and "kernel_init" in stack else stack
             for stack in whole]
    for function, entries in ROOTS[arch].items():
        roots = {stack[0] for stack in whole if function in stack}
        assert roots and roots <= entries, function

    # Each CPU's idle task is the code that started it.
    starters = list(ROOTS[arch])[:2]
    idle = [stack for stack in whole if "do_idle" in stack]
    assert {name for stack in idle for name in starters if name in stack} == set(starters)
    assert [stack for stack in idle if not set(starters) & set(stack)] == []
