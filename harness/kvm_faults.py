"""A guest in the emulated KVM host under the kvm sampler; and what qprof leaves behind on it."""

import contextlib
import random
import signal
import time

from harness import bare, faults, qemu, sampling
from harness.kvm_host import KvmHost
from harness.process import Argument, Process
from harness.waiting import wait_until

# With the plugin loaded, a signal handler samples. Without it, ptrace does.
WAYS = ("inside", "outside")

# Prints a word for each thing of qprof's that is in effect in the process $0, which has $1 vCPUs.
# The number is where struct kvm_run has kvm_valid_regs.
LEFTOVERS = r"""PATH=/rescue; cd /proc/$0
grep -q '^TracerPid:.[1-9]' task/*/status && echo traced
grep -q memfd:qprof maps && echo shared-memory
runs=$(grep kvm-vcpu: maps | cut -d- -f1)
[ $(echo $runs | wc -w) = $1 ] || echo vcpu-mappings
for run in $runs; do
    flags=$(dd if=mem bs=8 skip=$((0x$run / 8 + 288 / 8)) count=1 status=none | od -An -td4 -N4)
    [ $flags = 0 ] || echo stored-registers
done
true
"""


def boot(
    host: KvmHost, guest: qemu.Guest, way: str, version: str = "7.2", smp: int = 1,
    extra: tuple[Argument, ...] = (), limit: float = 300,
) -> qemu.Machine:
    """As the unprivileged user, who under Yama could not trace it but for the plugin's way."""
    host.set_ptrace_scope(int(way == "inside"))
    flags = sampling.qemu_flags(host.user.qprof().outside, "plugin") if way == "inside" else []
    return host.user.boot(guest, version, smp=smp, extra=[*flags, *extra], limit=limit)


def leftovers(host: KvmHost, machine: qemu.Machine) -> list[str]:
    vcpus = len(machine.owner.execute("query-cpus-fast"))
    return host.root.run("/rescue/sh", "-c", LEFTOVERS, machine.pid, vcpus).stdout.split()


class Subject:
    """A guest that prints a line now and then for as long as it runs."""

    def __init__(self, host: KvmHost, way: str, version: str = "7.2") -> None:
        self.host = host
        self.qprof = host.user.qprof()
        self.machine = boot(host, bare.guest("split", solo=True), way, version, smp=2,
                            limit=3000)

    def start(self) -> Process:
        return self.qprof.start("record", "--qmp", self.machine.qmp, "--sampler", "kvm",
                                "-F", 5000, "--max-pause", 90, "-k", self.machine.guest.elf)

    def runs_on(self) -> bool:
        with contextlib.suppress(TimeoutError):
            self.machine.serial.wait_for("^timing:", new=True)
            return self.machine.owner.status() == "running"
        return False

    def settle(self) -> list[str]:
        """What is amiss once qprof's processes have had time to clean up."""
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not leftovers(self.host, self.machine))
        return leftovers(self.host, self.machine) + ([] if self.runs_on() else ["frozen"])

    def time_setup(self) -> float:
        started = time.monotonic()
        with self.start() as record:
            record.stderr.wait_for("sampling with")
            return time.monotonic() - started

    def kill_at_random(self, setup_seconds: float, dice: random.Random) -> tuple[bool, list[str]]:
        """Returns whether sampling had begun, and what is amiss."""
        number = signal.SIGKILL if dice.random() < 0.75 else dice.choice(faults.ENDING_SIGNALS)
        with self.start() as record:
            if dice.random() < 0.3:
                time.sleep(dice.uniform(0, setup_seconds))
            else:
                record.stderr.wait_for("sampling with")
                time.sleep(dice.uniform(0, 0.1))
            record.send_signal(number)
            record.wait()
            return "sampling with" in record.stderr.text, self.settle()
