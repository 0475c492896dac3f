"""True stacks, and what each sample counts as, on every architecture and sampler.

The cells take turns at the QEMU versions, which covers each version at a third of the cost.
"""

import itertools
import signal

import pytest

from harness import bare, qemu, sampling, truth

ARCHES = ("x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32", "loongarch64")
SAMPLERS = ("plugin", "gdb", "qmp")
ICOUNT = ("-icount", "shift=2")
# Enough that a rare false stack cannot fail a test by chance.
STACK_SAMPLES = {"plugin": 1500, "gdb": 400}


def cells(arches, samplers, turn):
    """Parameters for each pair. Another `turn` gives each pair another QEMU."""
    return pytest.mark.parametrize("arch, sampler, version", [
        (arch, sampler, sampling.version_for(sampler, turn + row + column))
        for (row, arch), (column, sampler) in itertools.product(
            enumerate(arches), enumerate(samplers)
        )
    ])


@pytest.fixture
def start(boot, qprof, arch, sampler, version):
    """Boots a workload for the test's cell."""
    def start_workload(workload, variant="fp", solo=False, extra=(), **options):
        guest = bare.guest(workload, variant, arch, solo=solo)
        flags = (*sampling.qemu_flags(qprof, sampler), *extra)
        return boot(guest, version, extra=flags, **options)
    return start_workload


def each_mode_seen(counts, times):
    return all(counts[mode] >= times for mode in truth.MIXED_SHARES)


def check_calls(qprof, machine, sampler):
    sampling.record_samples(qprof, machine, sampler, STACK_SAMPLES[sampler])
    stacks = qprof.folded()
    false = {stack: count for stack, count in stacks.items() if not truth.is_true("calls", stack)}
    assert truth.true_share("calls", stacks) >= 0.99, false
    assert len(stacks) >= 6
    offset = qprof.report()["images"][0]["offset"]
    assert int(offset, 16) == bare.ARCHITECTURES[machine.guest.arch].offset


@cells(ARCHES, ("plugin", "gdb"), turn=0)
def test_stacks_are_true_with_frame_pointers_alone(start, qprof, sampler):
    check_calls(qprof, start("calls", "fp"), sampler)


@cells(ARCHES, ("plugin", "gdb"), turn=1)
def test_stacks_are_true_with_cfi_alone(start, qprof, sampler):
    check_calls(qprof, start("calls", "cfi"), sampler)


def check_mixed(qprof, machine, sampler, parked):
    """The first vCPU works, and any other was never started."""
    with sampling.recording(qprof, machine, sampler):
        sampling.wait_for_report(qprof, lambda report: each_mode_seen(report["samples"], 20))
    report = qprof.report()
    assert (report["samples"]["stuck"], report["parked_cpus"]) == (0, parked)
    assert [cpu["cpu"] for cpu in report["cpus"]] == [0]
    # Each kind lies in its own code. Without a halted flag, a vCPU that has just woken looks idle.
    leaves = {
        "[user]": qprof.folded("--mode", "user"),
        "mixed_kernel_work": qprof.folded("--focus", "mixed_kernel_work", "--idle"),
    }
    for leaf, stacks in leaves.items():
        assert truth.share(stacks, lambda stack: stack[-1] == leaf) > 0.9
    assert leaves["mixed_kernel_work"] == qprof.folded("--focus", "mixed_kernel_work")
    asleep, awake = (
        sum(count for stack, count in qprof.folded(*flags).items() if stack[-1] == "cpu_sleep")
        for flags in (("--idle",), ())
    )
    assert asleep - awake >= 0.9 * report["samples"]["idle"]


@cells(ARCHES, SAMPLERS, turn=0)
def test_kernel_user_idle_and_parked_are_told_apart(start, qprof, sampler):
    check_mixed(qprof, start("mixed", solo=True, smp=2), sampler, parked=[1])


@cells(ARCHES[::2], ("plugin", "gdb"), turn=1)
def test_icount_changes_no_kind(start, qprof, sampler):
    smp = 1 if sampler == "plugin" else 2
    machine = start("mixed", solo=True, smp=smp, extra=ICOUNT)
    check_mixed(qprof, machine, sampler, parked=list(range(1, smp)))


@cells(ARCHES[:2], ("plugin",), turn=0)
def test_the_plugin_stands_aside_where_vcpus_share_a_thread(start, qprof):
    machine = start("recursion", smp=2, extra=ICOUNT)
    refusal = qprof.run("record", "--qmp", machine.qmp, "--sampler", "plugin", status=1)
    assert "all vCPUs in one thread" in refusal.stderr
    qprof.run("record", "--qmp", machine.qmp, "-d", 0.3)
    report = qprof.report()
    assert (report["sampler"], len(report["cpus"])) == ("direct", 2)


def wait_for_stuck(qprof, cpus):
    return sampling.wait_for_report(
        qprof, lambda report: sum(cpu["stuck"] >= 20 for cpu in report["cpus"]) == cpus
    )


@cells(ARCHES, SAMPLERS, turn=1)
def test_a_panic_is_stuck_with_its_stack(start, qprof, sampler):
    machine = start("panic", smp=2)
    with sampling.recording(qprof, machine, sampler):
        wait_for_stuck(qprof, cpus=2)
    report = qprof.report()
    assert (report["samples"]["idle"], report["parked_cpus"]) == (0, [])
    stacks = qprof.folded()
    assert stacks[truth.PANIC_STACK] == report["samples"]["stuck"]


# QEMU 7.2 has at most four for LoongArch.
@cells(ARCHES[:6:2], ("plugin", "gdb"), turn=2)
def test_eight_vcpus_are_each_accounted_for(start, qprof, sampler):
    machine = start("mixed", smp=8)
    with sampling.recording(qprof, machine, sampler, "-F", 500):
        sampling.wait_for_report(
            qprof, lambda report: sum(each_mode_seen(cpu, 1) for cpu in report["cpus"]) == 8
        )
    report = qprof.report()
    assert (report["samples"]["stuck"], report["parked_cpus"]) == (0, [])
    totals = [cpu["total"] for cpu in report["cpus"]]
    assert sum(totals) == report["samples"]["total"]
    ticks = [cpu["total"] + cpu["stolen"] for cpu in report["cpus"]]
    assert min(ticks) > 0.5 * max(ticks)


@cells(ARCHES[::2], SAMPLERS, turn=2)
def test_a_recording_goes_on_across_a_reset(start, qprof, sampler):
    machine = start("recursion", solo=True, smp=2)
    machine.owner.execute("set-action", {"reboot": "reset"})
    with sampling.recording(qprof, machine, sampler):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 50)
        machine.owner.execute("system_reset")
        before = sampling.wait_for_report(
            qprof, lambda _: machine.serial.text.count("ready") == 2
        )["seconds"]
        sampling.wait_for_report(qprof, lambda report: report["seconds"] > before + 0.8)
    # The file lags behind, so only what comes well after `before` is surely of the second boot.
    after = ("--time", f"{before + 0.5},{before + 100}")
    assert truth.true_share("recursion", qprof.folded(*after)) >= 0.99
    assert qprof.report(*after)["parked_cpus"] == [1]
    assert qprof.report()["samples"]["stuck"] == 0


@cells(ARCHES[:1], SAMPLERS, turn=0)
def test_an_added_vcpu_is_parked_until_the_guest_starts_it(start, qprof, sampler):
    machine = start("recursion", extra=("-smp", "1,maxcpus=2"))
    machine.owner.execute("set-action", {"reboot": "reset"})
    slot = machine.owner.execute("query-hotpluggable-cpus")[0]
    with sampling.recording(qprof, machine, sampler):
        machine.owner.execute("device_add", {"driver": slot["type"], **slot["props"]})
        sampling.wait_for_report(qprof, lambda report: report["parked_cpus"] == [1])
        # This guest counts its CPUs only as it boots.
        machine.owner.execute("system_reset")
        sampling.wait_for_report(
            qprof, lambda report: len(report["cpus"]) == 2 and
            truth.RECURSION_STACK in qprof.folded("-C", 1)
        )
    assert qprof.report()["parked_cpus"] == []


@pytest.mark.parametrize("arch", ["x86_64", "riscv64"])
def test_vcpus_that_only_firmware_woke_stay_parked(qprof, arch):
    command = qemu.command(bare.guest("recursion", arch=arch, solo=True), smp=32)
    with qprof.start("record", "-F", 500, "--", *command) as record:
        record.stdout.wait_for("^ready")
        sampling.wait_for_report(qprof, lambda report: report["parked_cpus"] and any(
            row["name"] == "recursion_bottom" for row in report["functions"]))
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    report = qprof.report()
    first, *others = (cpu["cpu"] for cpu in report["cpus"])
    assert first == 0 and len(others) + len(report["parked_cpus"]) == 31
    # OpenSBI boots on any hart, which may be seen in the guest as it hands over to hart 0.
    assert len(others) <= (arch == "riscv64")
    assert all(any("_start" in stack for stack in qprof.folded("-C", cpu)) for cpu in others)
