"""qprof dump, on real QEMU."""

import json
import os
import pty
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import bare, qemu, truth


def dump(qprof, machine, *arguments):
    """Through the QMP socket, unless the arguments choose otherwise."""
    target = () if {"--gdb", "-p"} & set(arguments) else ("--qmp", machine.qmp)
    return json.loads(qprof.run("dump", "--json", *target, *arguments).stdout)


def stack(cpu):
    return tuple(frame["name"] for frame in reversed(cpu["frames"]))


def eventually(look, test):
    """A guest takes a moment to get where it is going."""
    deadline = time.monotonic() + 30
    while not test(result := look()):
        assert time.monotonic() < deadline, result
    return result


def states(result):
    return [cpu["state"] for cpu in result["cpus"]]


@pytest.fixture
def panicked(boot, qprof):
    def start(*arguments, smp=1, guest=None, **options):
        machine = boot(guest or bare.guest("panic"), *arguments, smp=smp, **options)
        eventually(lambda: dump(qprof, machine), lambda got: "kernel" not in states(got))
        return machine
    return start


@pytest.fixture
def at_the_bottom(boot, qprof):
    """The recursion, paused in its innermost function."""
    machine = boot(bare.guest("recursion"))

    def pause():
        machine.owner.execute("cont")
        time.sleep(0.01)
        machine.owner.execute("stop")
        return stack(dump(qprof, machine)["cpus"][0])
    eventually(pause, lambda got: got == truth.RECURSION_STACK)
    return machine


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_a_panic_is_stuck_with_its_stack_and_lines(panicked, qprof, version):
    machine = panicked(version, smp=2)
    for sampler in ("gdb", "qmp"):
        result = dump(qprof, machine, "--sampler", sampler)
        assert (result["sampler"], result["run_state"]) == (sampler, "running")
        assert result["images"][0]["offset"] == hex(bare.ARCHITECTURES["x86_64"].offset)
        assert [(cpu["cpu"], cpu["state"], cpu["end"], stack(cpu)) for cpu in result["cpus"]] == [
            (number, "stuck", "whole", truth.PANIC_STACK) for number in range(2)]
        frames = result["cpus"][0]["frames"]
        for callee, caller in zip(frames, frames[1:]):
            lines = Path(caller["file"]).read_text().splitlines()
            assert callee["name"] in lines[caller["line"] - 1]
        assert machine.owner.status() == "running"


@pytest.mark.parametrize("sampler", ["gdb", "qmp"])
@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_a_paused_guest_never_runs(boot, qprof, version, sampler):
    machine = boot(bare.guest("calls"), version)
    time.sleep(0.1)
    machine.owner.execute("stop")
    registers = machine.owner.monitor("info registers")
    machine.owner.events.clear()
    result = dump(qprof, machine, "--sampler", sampler)
    assert (result["run_state"], result["paused_seconds"]) == ("paused", 0)
    assert truth.is_true("calls", stack(result["cpus"][0]))
    assert f"RIP={result['cpus'][0]['frames'][0]['address'][2:]}" in registers
    assert machine.owner.status() == "paused"
    assert machine.owner.events == []


def test_all_vcpus_come_from_one_stop(boot, qprof):
    machine = boot(bare.guest("recursion"), smp=3)
    machine.owner.status()
    machine.owner.events.clear()
    assert states(dump(qprof, machine, "--sampler", "qmp")) == ["kernel"] * 3
    assert machine.owner.status() == "running"
    assert [event["event"] for event in machine.owner.events] == ["STOP", "RESUME"]


def test_kernel_user_and_idle_are_told_apart(boot, qprof):
    machine = boot(bare.guest("mixed"))
    leaves = {"kernel": "mixed_kernel_work", "user": "[user]", "idle": "cpu_sleep"}
    seen = set()

    def look():
        cpu = dump(qprof, machine)["cpus"][0]
        seen.add((cpu["state"], stack(cpu)[-1]))
        return seen
    eventually(look, lambda got: got >= leaves.items())
    assert {leaf for state, leaf in seen if state != "kernel"} == {"[user]", "cpu_sleep"}


def test_alike_vcpus_share_a_heading(panicked, qprof):
    machine = panicked(smp=5, guest=bare.guest("panic", solo=True))
    text = qprof.run("dump", "--qmp", machine.qmp, "-C", "0-2,4").stdout
    assert re.findall(r"^(vCPU.*): (\w+)", text, re.MULTILINE) == [
        ("vCPU 0", "stuck"), ("vCPUs 1-2,4", "parked")]
    assert re.search(r"^  #1  0xffffffff802\w{5}  panic\+0x\w+ +\S*/panic\.c:8$", text, re.M)
    assert "[cut]" not in text and "\033" not in text
    refusal = qprof.run("dump", "--qmp", machine.qmp, "-C", "7", status=2)
    assert "no vCPU 7; its highest is 4" in refusal.stderr


def test_recursion_is_folded_and_a_cut_says_why(at_the_bottom, qprof):
    text = qprof.run("dump", "--qmp", at_the_bottom.qmp).stdout
    assert "paused, and left so" in text
    assert "... #2 repeats 23 more times" in text
    assert re.search(r"#26 .* recursion_run", text)
    text = qprof.run("dump", "--qmp", at_the_bottom.qmp, "--max-stack", 3).stdout
    assert re.search(r"#2 .*\n +\[cut\] .*--max-stack\n$", text)
    cpu = dump(qprof, at_the_bottom, "--call-graph", "none")["cpus"][0]
    assert (stack(cpu), cpu["end"]) == (("recursion_bottom",), "not_walked")


def test_inlined_functions_are_frames_on_request(at_the_bottom, qprof):
    def pause():
        at_the_bottom.owner.execute("cont")
        time.sleep(0.01)
        at_the_bottom.owner.execute("stop")
        return dump(qprof, at_the_bottom, "--inline")["cpus"][0]["frames"]
    frames = eventually(pause, lambda got: got[0]["inlined"])
    assert [(frame["name"], Path(frame["file"]).name) for frame in frames[:2]] == [
        ("spin", "guest.h"), ("recursion_bottom", "recursion.c")]
    assert "spin (inlined)" in qprof.run("dump", "--qmp", at_the_bottom.qmp, "--inline").stdout


def test_names_are_shortened_and_stay_text(panicked, qprof, tmp_path):
    machine = panicked(guest=bare.guest("panic", "fp"))
    renamed = tmp_path / "renamed.elf"
    subprocess.check_call([
        "objcopy", "--redefine-sym=panic=_ZN6Kernel5panicIiEEvT_",
        "--redefine-sym=panic_inner=in\033[2Jner", machine.guest.elf, renamed])
    arguments = ("dump", "--qmp", machine.qmp, "-k", renamed)
    text = qprof.run(*arguments).stdout
    assert re.search(r" Kernel::panic\+0x\w+ +renamed\.elf 0x10\w{4}\n", text)
    assert r"in\x1b[2Jner" in text
    assert "void Kernel::panic<int>(int)" in qprof.run(*arguments, "--full-names").stdout


def test_a_terminal_gets_colour(panicked, qprof):
    machine = panicked()
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(
            [qprof.program, "dump", "--qmp", machine.qmp, "--max-stack=1"], stdout=terminal,
            check=True, timeout=30, env={**os.environ, "TERM": "xterm", "NO_COLOR": ""})
        eventually(lambda: screen.read(4096), lambda got: b"\033[1;31mstuck" in got)


def test_a_busy_gdbstub_is_left_to_its_debugger(panicked, qprof):
    machine = panicked(gdb=True)
    with socket.socket(socket.AF_UNIX) as debugger:
        debugger.connect(str(machine.gdb))
        eventually(machine.owner.status, lambda got: got == "paused")
        result = dump(qprof, machine)
        assert (result["sampler"], stack(result["cpus"][0])) == ("qmp", truth.PANIC_STACK)
        assert machine.owner.status() == "paused"


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_a_gdbstub_alone_is_enough(panicked, qprof, version):
    machine = panicked(version, gdb=True)
    cpu = dump(qprof, machine, "--gdb", machine.gdb)["cpus"][0]
    assert (cpu["state"], stack(cpu)) == ("stuck", truth.PANIC_STACK)
    assert machine.owner.status() == "running"


def test_by_pid(panicked, qprof):
    machine = panicked()
    assert stack(dump(qprof, machine, "-p", machine.pid)["cpus"][0]) == truth.PANIC_STACK


@pytest.mark.parametrize("sampler", ["gdb", "qmp"])
def test_a_guest_that_has_shut_down(panicked, qprof, sampler):
    machine = panicked(extra=["-no-shutdown"])
    machine.owner.execute("system_reset")  # Under -no-reboot, as a triple fault does.
    machine.owner.execute("stop")
    state = machine.owner.status()
    result = dump(qprof, machine, "--sampler", sampler)
    assert result["run_state"] == state == machine.owner.status() == "shutdown"
    assert stack(result["cpus"][0]) == truth.PANIC_STACK


def test_a_started_guest_is_dumped_after_the_delay(qprof):
    command = qemu.command(bare.guest("panic"))
    with qprof.start("dump", "-D", 60, "--", *command) as process:
        process.stdout.wait_for("^panic:")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0, process.stderr.text
    assert "panic_outer" in process.stdout.text
    assert "vCPU 0" in qprof.run("dump", "-D", "50ms", "--", *command).stdout


def test_with_a_target_the_dump_follows_the_command(panicked, qprof):
    machine = panicked()
    text = qprof.run("dump", "--qmp", machine.qmp, "--", "sh", "-c", "sleep 0.1; echo done").stdout
    assert text.startswith("done\n") and "panic_outer" in text


@pytest.mark.parametrize("flag", ["--sampler=plugin", "-Cx", "--max-stack=0", "--delay=soon"])
def test_wrong_usage_is_refused_before_the_guest_is_touched(qprof, flag):
    result = qprof.run("dump", "--qmp", "absent", flag, status=2)
    assert flag.partition("=")[0].removesuffix("x") in result.stderr
