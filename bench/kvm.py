"""In the emulated KVM host: what a sample costs a guest, and whether pauses or kills harm it."""

import random
import statistics
import time

from bench import goals
from bench.attached import bare_speed
from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import bare, kvm_faults, pit, qemu, sampling
from harness.kvm_host import InsideQprof, KvmHost

KILLS_A_ROUND = 20  # Of each way.
PIT_CASES = ("With the plugin", "With the right to trace", "With neither",
             "With neither, split irqchip", "With --sampler gdb")


def measure(qprof: InsideQprof, machine: qemu.Machine, sampler: str, seconds: float) -> tuple[
        float, float]:
    """The guest's speed, which only time away from it lowers; and the samples a second."""
    if sampler == "none":
        return bare_speed(machine, seconds), 0
    with sampling.recording(qprof, machine, sampler, "-F", 2000):
        time.sleep(0.5)
        result = bare_speed(machine, seconds)
    report = qprof.report()
    return result, (sampling.total_of(report) + report["samples"]["stolen"]) / report["seconds"]


def cost_row(host: KvmHost, way: str, effort: Effort) -> list[str]:
    machine = kvm_faults.boot(host, bare.guest("gaps", flags=("-DGUEST_GAPS",)), way, limit=900)
    qprof = host.user.qprof()
    results = alternate(("none", "kvm", "gdb"),
                        lambda sampler: measure(qprof, machine, sampler, effort.seconds),
                        effort.rounds)
    host.reset()
    costs = {
        sampler: [(1 - speed / alone) / rate * 1e6
                  for (speed, rate), (alone, _) in zip(results[sampler], results["none"])]
        for sampler in ("kvm", "gdb")
    }
    return [f"From {way}", f"{statistics.median(rate for _, rate in results['kvm']):.0f}",
            spread(costs["kvm"], ".0f"), spread(costs["gdb"], ".0f"),
            goals.at_most(f"from {way}, cost against gdb", ratios(costs["kvm"], costs["gdb"]), 0.05,
                          ".3f")]


def pit_row(host: KvmHost, case: str, effort: Effort) -> list[str]:
    split = ("-machine", "kernel-irqchip=split") if "split" in case else ()
    way = "inside" if "plugin" in case else "outside"
    machine = kvm_faults.boot(host, pit.guest(), way, extra=split)
    host.set_ptrace_scope(int("right to trace" not in case))
    named = ("--sampler", "gdb", "--max-pause", "50") if "--sampler" in case else ()
    qprof = host.user.qprof()
    before = pit.read(machine)
    qprof.run("record", "-k", machine.guest.elf, "--qmp", machine.qmp, "-F", 300,
              "-d", 6 * effort.seconds, *named)
    after = pit.read(machine)
    host.reset()
    report = qprof.report()
    ticks = (after.elapsed - before.elapsed) / pit.TICK
    lost = max(pit.lost_ticks(before, after), 0) / ticks
    return [case, report["sampler"], f"{report['rate']:.0f}", f"{ticks:.0f}",
            f"{lost:.1%}" if named else goals.at_most(f"{case}: ticks lost", lost, 0.01, ".1%")]


def kill_row(host: KvmHost, way: str, count: int) -> list[str]:
    subject = kvm_faults.Subject(host, way)
    setup_seconds = subject.time_setup()
    dice = random.Random()
    outcomes = [subject.kill_at_random(setup_seconds, dice) for _ in range(count)]
    host.reset()
    frozen = sum("frozen" in amiss for _, amiss in outcomes)
    left = sum(bool({*amiss} - {"frozen"}) for _, amiss in outcomes)
    return [f"From {way}", str(count), str(sum(not sampled for sampled, _ in outcomes)),
            goals.at_most(f"from {way}, frozen guests", frozen, 0, "d"),
            goals.at_most(f"from {way}, kills that left something", left, 0, "d")]


def run(effort: Effort) -> None:
    with KvmHost() as host:
        print("A sample's cost is the guest's lost time, in µs, at -F 2000 --max-pause 50.\n")
        print_table(("kvm sampler", "Samples a second", "Cost", "gdb's cost", "Ratio"),
                    [cost_row(host, way, effort) for way in kvm_faults.WAYS])
        print(flush=True)
        print_table(("The PIT at -F 300", "Sampler", "Samples a second", "Ticks", "Lost"),
                    [pit_row(host, case, effort) for case in PIT_CASES])
        print(flush=True)
        print_table(("kvm sampler", "Kills", "In set-up", "Frozen", "Left something"),
                    [kill_row(host, way, KILLS_A_ROUND * effort.rounds) for way in kvm_faults.WAYS])
