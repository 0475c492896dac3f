"""What a sample costs a guest under KVM, in the emulated host, and whether kills harm it."""

import random
import statistics
import time

from bench import goals
from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import bare, kvm_faults, qemu, sampling, truth
from harness.kvm_host import InsideQprof, KvmHost

KILLS_A_ROUND = 20  # Of each way.


def measure(qprof: InsideQprof, machine: qemu.Machine, sampler: str, seconds: float) -> tuple[
        float, float]:
    """The guest's speed by its own count of rounds, and the samples a second."""
    def speed() -> float:
        start = time.monotonic()
        time.sleep(seconds)
        return truth.timing(machine.serial, start).speed

    if sampler == "none":
        return speed(), 0
    with sampling.recording(qprof, machine, sampler, "-F", 2000):
        time.sleep(0.5)
        result = speed()
    report = qprof.report()
    return result, (sampling.total_of(report) + report["samples"]["stolen"]) / report["seconds"]


def cost_row(host: KvmHost, way: str, effort: Effort) -> list[str]:
    machine = kvm_faults.boot(host, bare.guest("split"), way, limit=900)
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
            goals.at_most(f"from {way}, cost against gdb", ratios(costs["kvm"], costs["gdb"]), 0.1,
                          ".3f")]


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
        print_table(("kvm sampler", "Kills", "In set-up", "Frozen", "Left something"),
                    [kill_row(host, way, KILLS_A_ROUND * effort.rounds) for way in kvm_faults.WAYS])
