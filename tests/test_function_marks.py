"""--start-at and --stop-at, by the plugin and by breakpoints."""

import contextlib
import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import bare, faults, linux, qemu, truth
from harness.files import ROOT
from harness.waiting import wait_until

ONE_PHASE = ("--start-at", "phase_loops", "--stop-at", "phase_calls")
RUN = ("--start-at", "run_begin", "--stop-at", "run_end")


@pytest.fixture
def plugin_flags(qprof):
    return shlex.split(qprof.run("qemu-args").stdout)[2:]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run(["make", "-s", "-C", ROOT / "demo", f"OUT={folder}"], check=True)
    return folder


def mark_names(qprof):
    return [mark["name"] for mark in qprof.report()["marks"]]


def counts(qprof):
    return {row["name"]: row["self"] for row in qprof.report()["functions"]}


@pytest.mark.parametrize(
    "arch, version",
    [("x86_64", "7.2"), ("x86_64", "11.1"), ("i386", "10.0"), ("aarch64", "7.2"),
     ("arm", "10.0"), ("riscv64", "11.1")],
)
def test_one_iteration_of_a_tiny_function(qprof, arch, version):
    command = qemu.command(bare.guest("phases", arch=arch), version)
    marks = ("--start-at", "phases_tiny", "--stop-at", "phases_tiny")
    qprof.run("record", "-e", "instructions", *marks, "--", *command)
    assert mark_names(qprof) == ["start", "stop"]
    assert set(counts(qprof)) == {"phases_tiny", "phase_calls"}
    assert sum(counts(qprof).values()) < 20


@pytest.mark.parametrize("version", qemu.PLUGIN_VERSIONS)
def test_attaching_after_the_code_has_run(boot, qprof, plugin_flags, version):
    machine = boot(bare.guest("phases"), version, extra=plugin_flags)
    machine.serial.wait_for("timing:")
    for _ in range(2):
        result = qprof.run("record", "--qmp", machine.qmp, "-e", "instructions", *ONE_PHASE)
        assert "breakpoint" not in result.stderr
        assert set(counts(qprof)) == {"phase_loops", "phases_run", "cpu_cycles"}


def test_a_length_that_includes_translation_says_so(boot, qprof, plugin_flags):
    guest = linux.guest("echo ready\nwhile :; do sync; ls /; hostname x; done >/dev/null\n")
    machine = boot(guest, "10.0", extra=plugin_flags)
    qprof.run("record", "--qmp", machine.qmp, "-k", guest.elf, "--start-at", "__x64_sys_sync",
              "--stop-at", "__x64_sys_sethostname")
    assert "include QEMU's translation" in " ".join(qprof.report()["warnings"])


def test_a_started_guest_is_not_translated_again(qprof):
    result = qprof.run("record", *ONE_PHASE, "--", *qemu.command(bare.guest("phases"), "10.0"))
    assert "translation" not in result.stderr


def test_a_window_between_two_samples_gives_that_reason(boot, qprof, plugin_flags):
    machine = boot(bare.guest("phases"), "10.0", extra=plugin_flags)
    machine.serial.wait_for("timing:")

    def is_explained():
        stderr = qprof.run("record", "--qmp", machine.qmp, "-F", 100, "--start-at", "phases_tiny",
                           "--stop-at", "phases_tiny").stderr
        return "before one fell due" in stderr

    # Now and then a sample does fall in these microseconds.
    assert any(is_explained() for _ in range(5))


@pytest.mark.parametrize(
    "version, sampler", [("7.2", "direct"), ("10.0", "plugin"), ("11.1", "gdb")]
)
def test_samples_lie_inside_the_demos_workload(qprof, demo, version, sampler):
    path = f"{qemu.binary(version).parent}:/usr/bin:/bin"
    qprof.run("record", "--sampler", sampler, "--max-pause", 50, *RUN, "--", ROOT / "demo/run",
              env={"DEMO_DIR": str(demo), "PATH": path})
    assert mark_names(qprof) == ["start", "stop"]
    stacks = qprof.folded("--idle")
    assert sum(stacks.values()) >= 30
    outside = {"[firmware]", "physical_init", "timer_idle", "run_end"}
    assert truth.share(stacks, lambda stack: bool(outside & set(stack))) <= 0.03


def test_linux_at_an_unknown_offset(qprof):
    script = "echo ready\nsync\ndd if=/dev/urandom of=/dev/null bs=1M count=16\nhostname done\n"
    guest = linux.guest(linux.AWAIT_ENTROPY + script)
    qprof.run("record", "-k", guest.elf, "--start-at", "__x64_sys_sync", "--stop-at",
              "__x64_sys_sethostname", "--", *qemu.command(guest))
    assert mark_names(qprof) == ["start", "stop"]
    stacks = qprof.folded()
    assert "chacha" in qprof.report()["functions"][0]["name"]
    assert not any("kernel_init" in stack for stack in stacks)


@pytest.mark.parametrize(
    "version, sampler, has_plugin",
    [("7.2", "direct", False), ("7.2", "qmp", False), ("10.0", "gdb", False),
     ("11.1", "qmp", False), ("7.2", "direct", True)],
)
def test_breakpoints(boot, qprof, plugin_flags, version, sampler, has_plugin):
    machine = boot(bare.guest("phases"), version, extra=plugin_flags if has_plugin else [])
    machine.serial.wait_for("timing:")
    result = qprof.run("record", "--qmp", machine.qmp, "--sampler", sampler, "--max-pause", 50,
                       "--start-at", "phase_loops", "--stop-at", "phase_loops")
    assert "hundredfold" in result.stderr
    assert mark_names(qprof) == ["start", "stop"]
    assert_runs_on(machine)


def assert_runs_on(machine):
    time.sleep(0.3)
    assert machine.owner.status() == "running"


@contextlib.contextmanager
def suspended_before_a_breakpoint(boot, qprof, version, sampler):
    guest = bare.guest("phases")
    machine = boot(guest, version, extra=["-S"], gdb=True, wait=False)
    placed = f"{guest.elf}@{bare.ARCHITECTURES['x86_64'].offset:#x}"
    with qprof.start("record", "--qmp", machine.qmp, "--gdb", machine.gdb, "-k", placed,
                     "--sampler", sampler, *ONE_PHASE) as record:
        record.stderr.wait_for("waiting for a call of phase_loops")
        time.sleep(0.5)
        record.send_signal(signal.SIGSTOP)
        yield machine, record


@pytest.mark.parametrize("version", ["7.2", "11.1"])
def test_a_guest_at_a_breakpoint_is_freed_when_qprof_dies(boot, qprof, version):
    with suspended_before_a_breakpoint(boot, qprof, version, "qmp") as (machine, record):
        # The guard is held, or it would wake qprof.
        (guard,) = faults.client_pids(machine) - {record.pid}
        os.kill(guard, signal.SIGSTOP)
        try:
            machine.owner.execute("cont")
            wait_until(lambda: machine.owner.status() == "debug")
            record.send_signal(signal.SIGKILL)
            record.wait()
        finally:
            os.kill(guard, signal.SIGCONT)
        machine.serial.wait_for("timing:")
        assert_runs_on(machine)


@pytest.mark.parametrize("version, sampler", [("7.2", "qmp"), ("11.1", "gdb")])
def test_a_breakpoint_does_not_wait_for_a_suspended_qprof(boot, qprof, version, sampler):
    with suspended_before_a_breakpoint(boot, qprof, version, sampler) as (machine, record):
        machine.owner.execute("cont")
        machine.serial.wait_for("timing:", 10)
        wait_until(lambda: "T (stopped)" in Path(f"/proc/{record.pid}/status").read_text())
        record.send_signal(signal.SIGKILL)
        machine.serial.wait_for("timing:", new=True)
        assert_runs_on(machine)


@pytest.mark.parametrize(
    "name, message",
    [("phase_lops", "near names: phase_loops"), ("lap", "inlined everywhere"),
     ("calls.c:phase_loops", "there is no function")],
)
def test_a_bad_name_is_refused_before_the_guest_runs(qprof, name, message):
    command = qemu.command(bare.guest("phases"))
    result = qprof.run("record", "--stop-at", name, "--", *command, status=1)
    assert message in result.stderr
    assert "ready" not in result.stdout and not qprof.data.exists()


def test_an_ambiguous_name_lists_the_choices(qprof):
    guest, other = bare.guest("phases"), bare.guest("phases", "fp")
    files = ("-k", guest.elf, "-k", other.elf)
    result = qprof.run("record", *files, *ONE_PHASE, "--", *qemu.command(guest), status=1)
    assert "2 functions are called phase_loops" in result.stderr and "phases.c" in result.stderr


def test_marks_that_never_come(boot, qprof, plugin_flags):
    machine = boot(bare.guest("phases"), extra=plugin_flags)
    attach = ("record", "--qmp", machine.qmp)
    # It has the same bytes as phases_tiny, which runs all the time.
    result = qprof.run(*attach, "--start-at", "calls_tiny", "--", "sleep", 0.5, status=1)
    assert "start mark never came" in result.stderr and not qprof.data.exists()
    result = qprof.run(*attach, "--start-at", "phases.c:phase_tlb", "--stop-at", "calls_tiny",
                       "-d", 0.3)
    assert "stop mark never came" in result.stderr
    assert mark_names(qprof) == ["start"]
