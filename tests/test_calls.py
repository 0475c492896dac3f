"""-e calls, against the counts and stacks that follow from each guest's source."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import bare, counted, linux, qemu, sampling, small, truth

RECORD = ("record", "-e", "calls")
MAIN = ("_start", "guest_main")
OUTER = "_start guest_main outer"
ROUNDS = 300  # Of every_call.c.


def calls_of(qprof, *flags):
    return qprof.folded("--metric", "calls", *flags)


def under(root, counts):
    return {(*root, *path.split()): count for path, count in counts.items()}


def every_call():
    turns = {"yield": ROUNDS, "yield switch_context": ROUNDS}
    once_a_round = (
        *(" ".join(["recurse"] * depth) for depth in range(1, 6)), "tail_first", "tail_maybe",
        "through_pointer", "through_pointer pointed_to", "pointed_to", "catcher",
        "catcher switch_context", "catcher throw_outer", "catcher throw_outer throw_inner",
        "catcher throw_outer throw_inner switch_context", "catcher after_catch", "yield leaf",
    )
    # The other threads are still waiting for their last turn when the first one ends the run.
    waiting = {**turns, "yield leaf": ROUNDS - 1}
    return {
        **under(MAIN, {
            **dict.fromkeys(once_a_round, ROUNDS), **turns, "begin": 1,
            "tail_last": ROUNDS // 3, "tail_last leaf": ROUNDS // 3,
            "even": 11 * ROUNDS, "odd": 10 * ROUNDS,
        }),
        **under(("thread_stub",), {"": 1, "first_thread": 1}),
        **under(("thread_stub", "first_thread"), waiting),
        **under(("second_thread",), {"": 1, **waiting}),
    }


@pytest.mark.parametrize("build", [
    "x86_64 gcc bare", "x86_64 clang bare -mretpoline", "i386 clang fp", "aarch64 gcc bare",
    "arm clang bare", "thumb gcc cfi", "m3 clang bare", "riscv64 clang bare",
    "riscv32 gcc bare",
])
def test_tail_calls_longjmp_and_threads_on_every_qemu(qprof, build):
    guest = small.guest("every_call.c threads.S", f"{build} -foptimize-sibling-calls")
    for version in qemu.VERSIONS:
        qprof.run(*RECORD, "-k", guest.elf, "--start-at", "begin", "--stop-at", "end",
                  "--", *qemu.command(guest, version))
        calls = {stack: n for stack, n in calls_of(qprof).items() if "retpoline" not in stack[-1]}
        assert calls == every_call(), version


def record_until(qprof, guest, version, function, times, *flags, qemu_flags=()):
    """From the first call of guest_main, until the function has been called so often."""
    with qprof.start(*RECORD, "-k", guest.elf, "--start-at", "guest_main", *flags,
                     "--", *qemu.command(guest, version), *qemu_flags) as record:
        record.stderr.wait_for("counting calls")
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == function and row["calls"] >= times for row in report["functions"]))
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0, record.stderr.text
    return calls_of(qprof)


def assert_in_step(calls, per_round):
    """The recording ends within a round, so each count is that of one of two neighbouring ones."""
    rounds = max(calls.get(stack, 0) / times for stack, times in per_round.items())
    wrong = {stack: calls.get(stack, 0) for stack, times in per_round.items()
             if calls.get(stack, 0) < (rounds - 1) * times}
    assert rounds > 10 and not wrong, (rounds, wrong)


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("build", [
    "m0 gcc bare -DPROCESS_STACK", "m33f clang bare", "arm gcc bare", "thumb clang bare -DUSER",
    "riscv64 gcc bare", "riscv32 clang fp",
])
def test_interrupts_stand_apart_and_disturb_no_count(qprof, build, version):
    if build.startswith(("arm", "thumb")):
        guest = small.guest("calls.c timer.c aarch32_traps.S", f"{build} -DTIMER")
    else:
        guest = small.guest("calls.c timer.c", build)
    calls = record_until(qprof, guest, version, "tick_leaf", 300)
    own = under(MAIN, {"outer": 1, "outer middle": 5, "outer middle leaf": 15})
    assert_in_step(calls, own)
    others = calls.keys() - own.keys() - {MAIN}
    assert others <= small.paths("on_tick tick_leaf", "vectors", "irq_stub on_tick tick_leaf")
    interrupts = qprof.report("--by", "process", "--focus", "tick_leaf")["processes"]
    assert [row["name"] for row in interrupts] == ["[interrupts]"]


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("build", ["m0 gcc bare -DPROCESS_STACK", "m4f clang bare"])
def test_cortex_m_exceptions_alone_nested_and_tail_chained(qprof, build, version):
    guest = small.guest("cortex_m_exceptions.c", build)
    calls = record_until(qprof, guest, version, "outer", 300)
    paths = small.paths(
        f"{OUTER} call_supervisor|call_misaligned on_svc leaf", f"{OUTER} nest|chain",
        "on_irq0 leaf|pend_high", "on_irq1|on_irq2 leaf", "on_irq3",
    ) - {MAIN[:1], MAIN}
    assert calls.keys() == paths | {MAIN}
    assert_in_step(calls, dict.fromkeys(paths, 1))


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("build", ["m3 gcc bare", "m4f clang bare"])
def test_threads_that_an_interrupt_switches(qprof, build, version):
    guest = small.guest("cortex_m_threads.c", f"{build} -DPROCESS_STACK")
    calls = record_until(qprof, guest, version, "second_step", 300)
    per_round = {
        **under(MAIN, {"first_step": 1, "first_step leaf": 1}),
        **under(("second_thread",), {"second_step": 1, "second_step leaf": 1}),
        **under(("on_pendsv",), {"": 2, "choose_thread": 2}),
    }
    assert calls.keys() == per_round.keys() | {MAIN, ("second_thread",)}
    assert_in_step(calls, per_round)


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("build", ["riscv64 gcc bare -DPAGING", "aarch64 clang bare -DPAGING"])
def test_system_calls_through_another_page_table(qprof, build, version):
    guest = small.guest("trap_frame.c trap_frame.S", build)
    calls = record_until(qprof, guest, version, "serve_second", 300)
    served = {stack: 1 for stack in calls if stack[-1].startswith("serve_")}
    assert served.keys() == {("program", f"ask_{kind}", "request", "on_trap", f"serve_{kind}")
                             for kind in ("first", "second")}
    assert_in_step(calls, served)


@pytest.mark.parametrize("build", ["riscv64 gcc bare", "aarch64 clang bare"])
def test_code_that_is_entered_by_a_change_of_mode_gets_its_own_time(qprof, build):
    at_el2 = ("-M", "virtualization=on") if "aarch64" in build else ()
    record_until(qprof, small.guest("lower_mode.c", build, at_el2), "11.1", "leaf", 3000)
    rows = {row["name"]: row for row in qprof.report("--metric", "instructions")["functions"]}
    assert rows["guest_main"]["self"] < 20 and rows["kernel_main"]["self"] > 3000


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("arch", ["x86_64", "i386", "aarch64", "riscv64"])
def test_nested_faults_belong_to_the_code_that_faulted(qprof, arch, version):
    calls = record_until(qprof, bare.guest("nested", "fp", arch), version, "fault_resolve", 300)
    handled = {stack: 1 for stack in calls if stack[-1] == "fault_handle"}
    assert sorted(stack.count("fault_handle") for stack in handled) == [1, 2]
    assert all(truth.is_true("nested", stack[stack.index("_start"):]) for stack in handled)
    assert_in_step(calls, handled)


@pytest.mark.parametrize("arch", bare.ARCHITECTURES)
def test_instructions_with_stacks_are_those_of_the_disassembly(qprof, arch):
    guest = counted.guest(arch)
    for version in qemu.VERSIONS:
        qprof.run("record", "-e", "instructions", "--call-graph", "auto", *counted.MARKS,
                  "--", *qemu.command(guest, version))
        counts = {row["name"]: row["self"] for row in qprof.report()["functions"]}
        assert counted.expected(guest).items() <= counts.items(), version
        assert qprof.folded() == qprof.folded("--metric", "instructions")


@pytest.mark.parametrize("version", qemu.PLUGIN_VERSIONS)
def test_a_start_in_mid_run_marks_the_callers_that_it_has_not_seen(boot, qprof, version):
    machine = boot(bare.guest("calls", "fp"), version, smp=2,
                   extra=sampling.qemu_flags(qprof, "plugin"))
    for _ in range(2):
        with sampling.recording(qprof, machine, "plugin", "-e", "calls"):
            sampling.wait_for_report(qprof, lambda report: any(
                row["name"] == "calls_branch" and row["calls"] > 300
                for row in report["functions"]))
        calls = calls_of(qprof)
        inner_parts = {("[cut]", *stack[depth:])
                       for stack in truth.TRUE_STACKS["calls"] for depth in range(len(stack))}
        assert calls.keys() <= inner_parts
        assert calls["[cut]", "calls_run", "calls_branch"] > 250
    qprof.run("record", "--sampler", "plugin", "--qmp", machine.qmp, "-d", 0.3)
    assert any(stack[-1] == "calls_leaf" for stack in qprof.folded())


def test_a_paused_guest_is_charged_nothing(boot, qprof):
    machine = boot(bare.guest("calls"), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    with sampling.recording(qprof, machine, "plugin", "-e", "calls"):
        sampling.wait_for_report(qprof, sampling.total_of)
        machine.owner.execute("stop")
        time.sleep(2)
        machine.owner.execute("cont")
        time.sleep(0.3)
    report = qprof.report()
    # The pause is no part of the recording's seconds.
    charged = (sampling.total_of(report) + report["samples"]["stolen"]) / 1e9
    assert charged == pytest.approx(report["seconds"], abs=0.7)


@pytest.mark.parametrize("ending, status", [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_counts_are_whole_only_if_qemu_exits_in_order(boot, qprof, ending, status):
    machine = boot(bare.guest("calls"), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    with qprof.start(*RECORD, "--qmp", machine.qmp) as record:
        sampling.wait_for_report(qprof, sampling.total_of)
        machine.send_signal(ending)
        assert record.wait() == status, record.stderr.text
    assert ("are incomplete" in qprof.run("report").stderr) == bool(status)


def test_the_guest_goes_on_if_qprof_is_killed(boot, qprof):
    machine = boot(bare.guest("phases"), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    for _ in range(2):
        qprof.data.unlink(missing_ok=True)
        with qprof.start(*RECORD, "--qmp", machine.qmp) as record:
            sampling.wait_for_report(qprof, sampling.total_of)
            record.send_signal(signal.SIGKILL)
        machine.serial.wait_for_line("^timing", new=True)


def test_deep_recursion_folds_with_a_warning_and_loses_no_call(qprof):
    guest = bare.guest("recursion")
    calls = record_until(qprof, guest, "11.1", "recursion_bottom", 20, "--max-stack", 12)
    steps, bottoms = (sum(n for stack, n in calls.items() if stack[-1] == name)
                      for name in ("recursion_step", "recursion_bottom"))
    assert 25 * bottoms <= steps <= 25 * (bottoms + 1)
    assert max(len(stack) for stack in calls) <= 13
    assert "--max-stack" in qprof.run("report").stdout


@pytest.mark.parametrize("flag, calls, warning", [
    ("-DDEPTH=100000", 100_000, "65,536 calls"),
    ("-DTHREADS", 9000, "8,192 threads"),
    ("-DCALLS=4300000", 4_300_000, "4 million single calls"),
])
def test_a_limit_is_reported_and_loses_no_call(qprof, flag, calls, warning):
    guest = small.guest("runaway.c threads.S", f"arm clang bare {flag}")
    qprof.run(*RECORD, "-k", guest.elf, "--trace", "descend", "--start-at", "guest_main",
              "--stop-at", "end", "--", *qemu.command(guest, "11.1"))
    report = qprof.report()
    assert {row["name"]: row["calls"] for row in report["functions"]}["descend"] == calls
    assert [warning in text for text in report["warnings"]] == [True]


def test_exceptions_and_longjmp_in_a_program_on_linux(qprof, tmp_path):
    source, program = Path(__file__).parent / "programs" / "throws.cpp", tmp_path / "throws"
    subprocess.check_call(
        ["g++", "-O2", "-fno-optimize-sibling-calls", "-static", source, "-o", program])
    guest = linux.without_dwarf(linux.guest(
        "echo ready; /bin/throws; echo done; sleep 100", {"bin/throws": program}))
    qprof.run(*RECORD, "-k", guest.elf, "-k", program, "--stop-on", "^done",
              "--", *qemu.command(guest, "11.1", 2), limit=300)
    calls = {stack[stack.index("main") + 1:]: count
             for stack, count in calls_of(qprof, "--focus", "^(catcher|jumper)$").items()}
    expected = small.paths(
        "catcher after_catch", "catcher throw_outer throw_inner|clean_up",
        "jumper jump_inner|after_jump",
    )
    own = {stack[-1] for stack in expected}
    found = {stack: count for stack, count in calls.items() if stack[-1] in own}
    assert found == dict.fromkeys(expected, 200)


@pytest.mark.parametrize("arch, version", [("x86_64", "7.2"), ("aarch64", "11.1")])
def test_dd_on_debians_kernel(qprof, arch, version):
    script = "echo ready; dd if=/dev/zero of=/dev/null count=200000; echo done; sleep 100"
    guest = linux.guest(script, arch=arch)
    qprof.run(*RECORD, "-k", guest.elf, "--stop-on", "^done", "--", *qemu.command(guest, version),
              limit=300)
    calls = calls_of(qprof, "--focus", "^read_zero$")
    reads = {stack: n for stack, n in calls.items() if stack[-1] == "read_zero"}
    assert sum(reads.values()) == 200_000
    assert {stack[-3:-1] for stack in reads} == {("ksys_read", "vfs_read")}
