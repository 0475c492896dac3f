"""The bare guest's `pit` workload, for x86: a kernel that keeps time by the PIT, at 20 Hz.

    machine = kvm.user.boot(pit.guest())
    before = pit.read(machine)
    ...                                       # Whatever might cost it ticks.
    pit.check_kept(machine, before)

It spends its time under pit_run, in pit_first_half and pit_second_half alike, and calls pit_report
five times a second.
"""

import re
from dataclasses import dataclass

from harness import bare
from harness.qemu import Guest, Machine
from harness.waiting import wait_until

REPORT = re.compile(r"^ t=(\d+) b=(\d+)\r?\n", re.MULTILINE)
REPORTS_PER_READING = 3
TICK = 305  # In a Reading's units.


@dataclass(frozen=True)
class Reading:
    """Both are in units of 164 µs."""

    elapsed: int  # By the HPET.
    behind: int  # How much less has passed by the PIT, plus a constant.


def guest(arch: str = "x86_64", solo: bool = False) -> Guest:
    return bare.guest("pit", arch=arch, flags=("-DGUEST_PIT",), solo=solo)


def read(machine: Machine) -> Reading:
    """The best of the next few reports: KVM delivers ticks late that a busy host has held up."""

    def reports() -> list[Reading]:
        found = REPORT.findall(machine.serial.text)
        return [Reading(int(elapsed), int(behind)) for elapsed, behind in found]

    seen = len(reports())
    wait_until(lambda: len(reports()) >= seen + REPORTS_PER_READING)
    return min(reports()[seen:], key=lambda report: report.behind)


def lost_ticks(before: Reading, after: Reading) -> float:
    return (after.behind - before.behind) / TICK


def check_kept(machine: Machine, before: Reading, bound: float = 0.01) -> None:
    """Fails if more than that share of the ticks since `before` are lost.

    A late tick is told from a lost one by waiting, which does not widen the bound.
    """
    after = read(machine)
    allowed = before.behind + bound * (after.elapsed - before.elapsed)
    if after.behind > allowed:
        wait_until(lambda: read(machine).behind <= allowed, timeout=10)
