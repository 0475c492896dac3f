"""The plugin sampler, in a guest that qprof starts and in one that it attaches to."""

import re
import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import bare, qemu, sampling, truth

each_version = pytest.mark.parametrize("version", qemu.PLUGIN_VERSIONS)


@pytest.fixture
def plugin_flags(qprof):
    return shlex.split(qprof.run("qemu-args").stdout)[2:]


@each_version
def test_deep_stacks_are_whole_at_a_high_rate(boot, qprof, plugin_flags, version):
    machine = boot(bare.guest("recursion", "fp"), version, extra=plugin_flags)
    qprof.run("record", "--qmp", machine.qmp, "-F", 10000, "-d", 1)
    report = qprof.report()
    assert (report["sampler"], report["paused_seconds"]) == ("plugin", 0)
    assert report["samples"]["lost"] == 0
    # The rate itself is a matter for the benchmarks.
    ticks = sum(report["samples"][kind] for kind in ("total", "stolen", "missed"))
    assert 7000 * report["seconds"] < ticks <= 10000 * report["seconds"] + 100
    assert int(report["images"][0]["offset"], 16) == bare.ARCHITECTURES["x86_64"].offset
    stacks = qprof.folded()
    assert truth.true_share("recursion", stacks) >= 0.99
    assert truth.share(stacks, lambda stack: stack == truth.RECURSION_STACK) > 0.8


@each_version
@pytest.mark.parametrize("compiler", ["clang", "gcc"])
def test_first_and_last_instructions(boot, qprof, plugin_flags, version, compiler):
    machine = boot(bare.guest("calls", "fp", compiler=compiler), version, extra=plugin_flags)
    qprof.run("record", "--qmp", machine.qmp, "-d", 1)
    stacks = qprof.folded()
    assert truth.true_share("calls", stacks) >= 0.99
    assert {"calls_tiny", "calls_leaf", "calls_tail_target"} <= {stack[-1] for stack in stacks}


@each_version
def test_kernel_user_and_idle_on_every_vcpu(boot, qprof, plugin_flags, version):
    machine = boot(bare.guest("mixed"), version, smp=2, extra=plugin_flags)
    sampling.record_samples(qprof, machine, "plugin", 8000)
    for cpu in 0, 1:
        samples = qprof.report("-C", cpu)["samples"]
        # The guest paces its modes by a clock that counts stolen and missed time, of which each
        # mode may have had all or none.
        unplaced = samples["stolen"] + samples["missed"]
        for mode, expected in truth.MIXED_SHARES.items():
            low, high = (
                (samples[mode] + extra) / (samples["total"] + unplaced) for extra in (0, unplaced)
            )
            assert low - 0.04 <= expected <= high + 0.04, (mode, samples)


@each_version
def test_a_started_guest_is_followed_from_power_on(qprof, version):
    command = qemu.command(bare.guest("recursion"), version)
    with qprof.start("record", "--", *command) as record:
        record.stdout.wait_for("^ready$")
        time.sleep(0.5)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    assert qprof.report()["sampler"] == "plugin"
    assert {"[firmware]", "recursion_bottom"} <= {stack[-1] for stack in qprof.folded()}


def test_an_old_qemu_falls_back_and_says_why(qprof):
    command = qemu.command(bare.guest("recursion"), "7.2")
    result = qprof.run("record", "-d", 0.5, "--", *command)
    assert "plugin API 1" in result.stderr and "9.2" in result.stderr
    assert qprof.report()["sampler"] != "plugin"
    result = qprof.run("record", "--sampler", "plugin", "-d", 0.5, "--", *command, status=1)
    assert "plugin API 1" in result.stderr


def test_a_guest_without_the_plugin_is_told_how_to_get_it(boot, qprof):
    machine = boot(bare.guest("recursion"))
    result = qprof.run("record", "--qmp", machine.qmp, "--sampler", "plugin", status=1)
    assert "qprof qemu-args" in result.stderr
    assert not qprof.data.exists()


@each_version
def test_the_plugin_outlives_a_killed_qprof(boot, qprof, plugin_flags, version):
    machine = boot(bare.guest("recursion"), version, extra=plugin_flags)
    with qprof.start("record", "--qmp", machine.qmp) as record:
        record.stderr.wait_for("sampling with the plugin")
        time.sleep(0.3)
        record.send_signal(signal.SIGKILL)
        record.wait()
    qprof.run("record", "--qmp", machine.qmp, "--sampler", "plugin", "-d", 0.3)
    assert truth.true_share("recursion", qprof.folded()) >= 0.99
    deadline = time.monotonic() + 20
    while "memfd:qprof" in Path(f"/proc/{machine.pid}/maps").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_first_stack_after_attaching_is_true(boot, qprof, plugin_flags):
    # QEMU then translates all code anew, and only a tick in the first moment shows a stale block.
    machine = boot(bare.guest("calls"), "11.1", smp=2, extra=plugin_flags)
    stacks = set()
    for _ in range(80):
        qprof.run("record", "--qmp", machine.qmp, "-F", 100000, "-d", 0.02)
        stacks.update(qprof.folded())
    assert len(stacks) > 10
    assert {stack for stack in stacks if not truth.is_true("calls", stack)} == set()


def test_samples_that_do_not_fit_are_counted_as_lost(boot, qprof, plugin_flags):
    machine = boot(bare.guest("recursion"), extra=plugin_flags)
    with qprof.start("record", "--qmp", machine.qmp, "-F", 20000) as record:
        record.stderr.wait_for("sampling with the plugin")
        time.sleep(0.3)
        for _ in range(8):
            # The ring holds about half a second of these; a starved vCPU takes longer to fill it.
            record.send_signal(signal.SIGSTOP)
            time.sleep(4)
            record.send_signal(signal.SIGCONT)
            time.sleep(0.7)
            if qprof.report()["samples"]["lost"]:
                break
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    assert "were lost" in record.stderr.text
    assert qprof.report()["samples"]["lost"] > 0
    assert truth.true_share("recursion", qprof.folded()) >= 0.99


def test_a_pause_by_the_owner_gives_no_samples(boot, qprof, plugin_flags):
    machine = boot(bare.guest("recursion"), extra=plugin_flags)
    with qprof.start("record", "--qmp", machine.qmp, "-F", 1000) as record:
        record.stderr.wait_for("sampling with the plugin")
        started = time.monotonic()
        time.sleep(0.3)
        machine.owner.execute("stop")
        time.sleep(2)
        machine.owner.execute("cont")
        time.sleep(0.3)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    running = time.monotonic() - started - 2
    report = qprof.report()
    assert report["seconds"] < running + 0.7
    assert 0 < report["samples"]["total"] < 1000 * (running + 0.7)


def test_a_guest_that_halted_before_qprof_came_shows_where(boot, qprof, plugin_flags):
    machine = boot(bare.guest("panic"), extra=plugin_flags)
    time.sleep(0.2)
    qprof.run("record", "--qmp", machine.qmp, "-d", 0.3)
    assert truth.share(qprof.folded(), lambda stack: stack == truth.PANIC_STACK) > 0.9


@pytest.mark.parametrize("arch, version", [
    ("x86_64", "10.0"), ("x86_64", "11.1"), ("aarch64", "11.1"), ("riscv64", "10.0"),
    ("loongarch64", "11.1"),
])
def test_time_goes_to_the_right_phase(boot, qprof, plugin_flags, arch, version):
    machine = boot(bare.guest("phases", "fp", arch), version, extra=plugin_flags)
    sampling.check_phases(qprof, machine, "plugin", 10000, 0.015)
    # The device's time must not slip to the loop that the read returns to.
    shares = sampling.self_shares(qprof.report())
    assert shares.get("phase_device", 0) < shares["device_read"] / 4


def flushes(machine):
    text = machine.owner.execute("x-query-jit")["human-readable-text"]
    return int(re.search(r"TB flush count +(\d+)", text)[1])


@each_version
def test_an_inactive_plugin_is_woken_for_each_recording(boot, qprof, plugin_flags, version):
    machine = boot(bare.guest("recursion"), version, smp=2, extra=plugin_flags)
    for _ in range(2):
        before = flushes(machine)
        sampling.record_samples(qprof, machine, "plugin", 500)
        for cpu in 0, 1:
            assert truth.true_share("recursion", qprof.folded("-C", cpu)) >= 0.99
        samples = qprof.report()["samples"]
        assert samples["idle"] == 0
        # The code is dropped as qprof comes, and again as it goes.
        deadline = time.monotonic() + 20
        while flushes(machine) < before + 2:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert machine.owner.status() == "running"


def test_waking_leaves_a_paused_guest_paused(boot, qprof, plugin_flags):
    machine = boot(bare.guest("recursion"), extra=plugin_flags)
    machine.owner.execute("stop")
    with sampling.recording(qprof, machine, "plugin"):
        assert machine.owner.status() == "paused"
        machine.owner.execute("cont")
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 200)
    assert truth.true_share("recursion", qprof.folded()) >= 0.99
