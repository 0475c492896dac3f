"""Time that the host takes from the guest, or from qprof's timer, is charged to no code."""

import json
import signal
import time

import pytest

from harness import bare, load, sampling, stored


def vcpu_seconds(machine):
    thread = machine.owner.execute("query-cpus-fast")[0]["thread-id"]
    return lambda: load.seconds_on_core(machine.pid, thread)


@pytest.mark.parametrize("sampler", ["plugin", "direct", "gdb"])
def test_only_the_time_on_a_core_is_the_guests(boot, qprof, sampler):
    machine = boot(bare.guest("recursion"), "11.1", extra=sampling.qemu_flags(qprof, sampler))
    core = load.CORES[machine.pid % len(load.CORES)]
    load.confine(machine.pid, [core])
    on_core = vcpu_seconds(machine)
    with load.spinners([core, core]), sampling.recording(qprof, machine, sampler):
        before, started = on_core(), time.monotonic()
        time.sleep(2)
        ran = (on_core() - before) / (time.monotonic() - started)
    report = qprof.report()
    samples = report["samples"]
    stolen = sampling.stolen_share(report)
    assert report["stolen_known"] and ran < 0.5
    # While qprof has the guest paused, it neither runs nor waits for a core.
    paused = report["paused_seconds"] / report["seconds"]
    assert 1 - ran - paused - 0.06 < stolen < 1 - ran + 0.06
    assert samples["idle"] == 0
    assert sum(qprof.folded().values()) == samples["total"]
    assert f"{100 * stolen:.1f}% stolen" in qprof.run("report").stdout


def test_four_spinners_on_two_cores_are_in_user_mode(boot, qprof):
    flags = sampling.qemu_flags(qprof, "plugin")
    # With the HPET for its clock, the kernel really spins while another vCPU reads that.
    machine = boot(load.spinning_guest("tsc=reliable"), "11.1", smp=4, extra=flags, limit=240)
    load.confine(machine.pid, load.CORES[:2])
    for sampler in "plugin", "direct":
        with sampling.recording(qprof, machine, sampler, "-F", 1000):
            # At first the kernel's code is translated anew.
            start = sampling.wait_for_report(qprof, lambda report: report["seconds"] >= 1.5)
            enough = start["samples"]["total"] + 2500
            sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= enough)
        report = qprof.report("--time", f"{start['seconds']},")
        samples, stolen = report["samples"], sampling.stolen_share(report)
        # Timer interrupts come by the wall clock, so their true share grows as time is stolen.
        assert samples["kernel"] / samples["total"] <= 0.06 / (1 - stolen), (sampler, samples)
        # A vCPU often loses its core here, so this is where an overlooked wait would show.
        entry = sampling.self_shares(report).get("asm_sysvec_apic_timer_interrupt", 0)
        assert entry <= 0.02 / (1 - stolen), sampler
        assert stolen >= 0.4


def test_nothing_is_stolen_from_a_halted_vcpu(boot, qprof):
    machine = boot(bare.guest("panic"), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    core = load.CORES[0]
    load.confine(machine.pid, [core])
    with load.spinners([core]):
        sampling.record_samples(qprof, machine, "plugin", 2000)
    samples = qprof.report()["samples"]
    assert samples["stolen"] < 0.05 * samples["total"]


@pytest.mark.parametrize("sampler", ["plugin", "direct"])
def test_ticks_that_the_timer_missed_are_not_made_up(boot, qprof, sampler):
    machine = boot(bare.guest("calls"), "11.1", extra=sampling.qemu_flags(qprof, sampler))
    # Slow holds would make direct lower its rate, and fewer ticks would fall due.
    pace = ("--max-pause", 0) if sampler == "direct" else ()
    flags = ("--qmp", machine.qmp, "--sampler", sampler, "-F", 2000, *pace)
    with qprof.start("record", *flags) as record:
        record.stderr.wait_for("sampling with")
        timer = machine if sampler == "plugin" else record
        for _ in range(8):
            time.sleep(0.03)
            timer.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            timer.send_signal(signal.SIGCONT)
        time.sleep(0.1)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    report = qprof.report()
    samples = report["samples"]
    assert samples["total"] <= 2000 * (report["seconds"] - 0.6)
    assert samples["missed"] > 0 and samples["missed"] + samples["stolen"] >= 2000 * 0.6
    assert f"{samples['missed']} missed" in qprof.run("report").stdout


def test_diff_leaves_stolen_time_out_of_a_workloads_length(boot, qprof):
    machine = boot(bare.guest("recursion"), "11.1", extra=sampling.qemu_flags(qprof, "plugin"))
    core = load.CORES[-1]
    load.confine(machine.pid, [core])
    on_core = vcpu_seconds(machine)
    with load.spinners([core, core]):
        before, started = on_core(), time.monotonic()
        qprof.run("record", "--qmp", machine.qmp, "--start-on", "go", "--stop-on", "end", "--",
                  "sh", "-c", "echo go; sleep 2; echo end")
        ran = (on_core() - before) / (time.monotonic() - started)
    workload = qprof.report()["workload"]
    own = workload["seconds"] - workload["stolen_seconds"]
    assert own / workload["seconds"] == pytest.approx(ran, abs=0.08)
    result = json.loads(qprof.run("diff", "--json", qprof.data, qprof.data).stdout)
    assert result["workload"]["before_seconds"] == pytest.approx(own, abs=0.01)


def test_a_recording_that_knows_no_stolen_time_says_so(qprof):
    qprof.data.write_bytes(stored.recording(1))
    report = qprof.report()
    assert (report["clock"], report["stolen_known"]) == ("host", False)
    assert "stolen time is not known" in qprof.run("report").stdout
