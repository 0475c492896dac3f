"""-e instructions, against counts worked out from the guest's disassembly."""

import os
import re
import signal
import time

import pytest

from harness import bare, counted, qemu
from harness.counted import MARKS, expected, per_call

COUNT = ("record", "-e", "instructions")


def counts_of(qprof, *arguments):
    return {row["name"]: row["self"] for row in qprof.report(*arguments)["functions"]}


def count_whole_run(qprof, command, cpus=1):
    with qprof.start(*COUNT, "--", *command) as record:
        deadline = time.monotonic() + 60
        while record.stdout.text.count("~") < cpus:
            assert record.alive and time.monotonic() < deadline, record.stderr.text
            time.sleep(0.02)
        os.kill(record.pid, signal.SIGINT)
        assert record.wait() == 0, record.stderr.text
    return counts_of(qprof)


@pytest.mark.parametrize("arch", bare.ARCHITECTURES)
def test_counts_between_marks_are_those_of_the_disassembly_on_every_qemu(qprof, arch):
    guest = counted.guest(arch)
    runs = []
    for version in (*qemu.VERSIONS, "10.0"):
        qprof.run(*COUNT, *MARKS, "--", *qemu.command(guest, version))
        runs.append(counts_of(qprof))
    assert expected(guest).items() <= runs[0].items()
    assert not {"counted_end", "guest_main"} & runs[0].keys()
    assert all(run == runs[0] for run in runs)


@pytest.mark.parametrize("version", qemu.VERSIONS)
@pytest.mark.parametrize("accel", ["tcg,thread=multi", "tcg,thread=single"])
def test_vcpus_in_the_same_code_lose_no_count(qprof, version, accel):
    guest = counted.guest("x86_64", "-DCOUNTED_ON_ALL_CPUS")
    counts = count_whole_run(qprof, qemu.command(guest, version, 2, accel), cpus=2)
    indistinct = accel.endswith("single") and version != "7.2"
    for name, count in expected(guest, alone=False).items():
        # A rep can be missed at each change of vCPU, where QEMU does not say which one runs.
        slack = 5 if indistinct and name == "counted_repeat" else 0
        assert 2 * count - slack <= counts[name] <= 2 * count, name


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_counts_survive_flushes_and_restarts_for_io(qprof, version):
    guest = counted.guest("x86_64", '-DCOUNTED_BLOCKS="5000"')
    command = [*qemu.command(guest, version, accel="tcg,tb-size=1"), "-icount", "shift=0"]
    assert expected(guest).items() <= count_whole_run(qprof, command).items()


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_user_mode_is_told_apart_where_qemu_allows(qprof, version):
    command = qemu.command(bare.guest("mixed"), version)
    qprof.run(*COUNT, "--start-on", "^ready", "-d", 0.5, "--", *command)
    assert (qprof.report()["samples"]["user"] > 0) == (version != "7.2")
    assert ("does not tell kernel from user" in qprof.run("report").stdout) == (version == "7.2")


def boot_with_plugin(boot, qprof, version):
    plugin = qprof.program.parent / "qprof-plugin.so"
    return boot(bare.guest("calls"), version, extra=("-plugin", plugin))


@pytest.mark.parametrize("version", qemu.PLUGIN_VERSIONS)
def test_a_running_guest_is_counted_again_and_again(boot, qprof, version):
    machine = boot_with_plugin(boot, qprof, version)
    for _ in range(2):
        qprof.run(*COUNT, "--qmp", machine.qmp, "-d", 0.3)
        calls = counts_of(qprof)["calls_tiny"] / per_call(machine.guest.elf, "calls_tiny")
        rounds = counts_of(qprof)["calls_dispatch"] / per_call(machine.guest.elf, "calls_dispatch")
        assert rounds > 100 and calls == pytest.approx(4 * rounds, rel=0.01)
    qprof.run("record", "--sampler", "plugin", "--qmp", machine.qmp, "-d", 0.3)
    assert "calls_leaf" in counts_of(qprof)


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("ending, status", [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_counts_are_whole_only_if_qemu_exits_in_order(boot, qprof, version, ending, status):
    plugin = qprof.program.parent / "qprof-plugin.so"
    machine = boot(bare.guest("calls"), version, extra=("-plugin", plugin, "-S"), wait=False)
    with qprof.start(*COUNT, "--qmp", machine.qmp) as record:
        record.stderr.wait_for("the guest is paused")
        machine.owner.execute("cont")
        machine.serial.wait_for("ready")
        machine.send_signal(ending)
        assert record.wait() == status, record.stderr.text
    assert ("are incomplete" in record.stderr.text) == bool(status)
    assert ("are incomplete" in qprof.run("report").stderr) == bool(status)


@pytest.mark.parametrize("victim", ["qprof", "qemu"])
def test_a_killed_process_keeps_what_was_counted(boot, qprof, victim):
    machine = boot_with_plugin(boot, qprof, "10.0")
    with qprof.start(*COUNT, "--qmp", machine.qmp) as record:
        while "calls_leaf" not in qprof.run("report", status=None).stdout:
            assert record.alive, record.stderr.text
            time.sleep(0.1)
        os.kill((record if victim == "qprof" else machine).pid, signal.SIGKILL)
        record.wait()
    assert counts_of(qprof)["calls_leaf"] > 0
    assert victim == "qemu" or machine.owner.status() == "running"


def test_what_cannot_be_counted_is_refused(boot, qprof):
    plain = boot(bare.guest("idle"))
    assert "started without it" in qprof.run(*COUNT, "--qmp", plain.qmp, status=1).stderr
    old = boot_with_plugin(boot, qprof, "7.2")
    assert "has already run" in qprof.run(*COUNT, "--qmp", old.qmp, status=1).stderr
    assert not qprof.data.exists()
    for flags in (("-e", "cycles"), ("--sampler", "gdb"), ("-F", 99), ("--call-graph", "fp")):
        assert re.search("leave out|choose from", qprof.run(*COUNT, *flags, status=2).stderr)
