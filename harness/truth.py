"""What the bare-metal guest really does, against which a profile is judged."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from harness.process import Output
from harness.qprof import Stack

ROOT_FRAMES = ("_start", "guest_main")
RECURSION_STACK = (*ROOT_FRAMES, "recursion_run", *["recursion_step"] * 25, "recursion_bottom")
PANIC_STACK = (*ROOT_FRAMES, "panic_run", "panic_outer", "panic_inner", "panic", "cpu_halt")
MIXED_SHARES = {"kernel": 0.5, "user": 0.2, "idle": 0.3}
PHASES = ("loops", "calls", "device", "tlb", "faults")


def _with_callers(*paths: Iterable[str]) -> frozenset[Stack]:
    """Each path from the root, and every stack on the way to it."""
    stacks = [(*ROOT_FRAMES, *path) for path in paths]
    return frozenset(stack[:depth] for stack in stacks for depth in range(3, len(stack) + 1))


_FAULT = ("phases_run", "phase_faults", "faults_touch", "fault_stub", "fault_handle")
_TRAP = _FAULT[2:]
TRUE_STACKS = {
    "nested": _with_callers(
        ("nested_run", "fault_arm"),
        ("nested_run", *_TRAP, *_TRAP, "fault_resolve"),
    ),
    "recursion": _with_callers(RECURSION_STACK[len(ROOT_FRAMES):]),
    "calls": _with_callers(
        ("calls_run", "calls_branch", "calls_leaf"),
        ("calls_run", "calls_branch", "calls_tiny"),
        ("calls_run", "calls_branch", "calls_big_frame", "calls_tiny"),
        ("calls_run", *["calls_even", "calls_odd"] * 3, "calls_even", "calls_leaf"),
        # A tail call leaves no frame of its caller.
        ("calls_run", "calls_dispatch", "calls_tail_first"),
        ("calls_run", "calls_dispatch", "calls_tail_second"),
        ("calls_run", "calls_dispatch", "calls_tail_target", "calls_tiny"),
    ),
    "phases": _with_callers(
        ("phases_run", "cpu_cycles"),
        ("phases_run", "phase_loops"),
        ("phases_run", "phase_calls", "phases_tiny"),
        ("phases_run", "phase_device", "device_read"),
        ("phases_run", "phase_tlb", "tlb_flush"),
        ("phases_run", "phase_faults", "fault_arm"),
        ("phases_run", "console_field", "console_print", "console_put"),
        ("phases_run", "console_field", "console_put"),
        ("phases_run", "console_print", "console_put"),
        (*_FAULT, "fault_resolve"),
    ),
}

PHASE_OF_FUNCTION = {
    **{f"phase_{phase}": phase for phase in PHASES},
    "phases_tiny": "calls",
    "device_read": "device",
    "tlb_flush": "tlb",
    **dict.fromkeys((*_FAULT[2:], "fault_arm", "fault_resolve", "vectors"), "faults"),
}


def is_true(workload: str, stack: Stack) -> bool:
    """Whether the workload ever has exactly this stack, from the root."""
    return stack in TRUE_STACKS[workload]


def share(stacks: Mapping[Stack, int], test: Callable[[Stack], bool]) -> float:
    """The share of samples whose stack passes the test."""
    return sum(count for stack, count in stacks.items() if test(stack)) / sum(stacks.values())


def true_share(workload: str, stacks: Mapping[Stack, int]) -> float:
    return share(stacks, lambda stack: is_true(workload, stack))


@dataclass(frozen=True)
class Timing:
    """The guest's own account of a stretch of `phases` or `mixed`."""

    rounds: int  # Of `phases`, each is the same amount of work.
    # By phase or mode; "other" is for printing these. The counter stands still in a pause.
    cycles: dict[str, int]
    seconds: float  # By the host's clock.

    @property
    def shares(self) -> dict[str, float]:
        return {name: count / sum(self.cycles.values()) for name, count in self.cycles.items()}

    @property
    def speed(self) -> float:
        """Rounds a second."""
        return self.rounds / self.seconds


def timing(serial: Output, start: float = 0, end: float = float("inf")) -> Timing:
    """From the first to the last report that arrived between those times (time.monotonic)."""
    lines = [
        line for line in serial.lines
        if start <= line.time <= end and re.fullmatch(r"timing:( \w+=\d+)+ end", line.text)
    ]
    if len(lines) < 2:
        raise ValueError(f"the guest reported {len(lines)} times in that stretch; two are needed")
    first, last = (dict(re.findall(r"(\w+)=(\d+)", line.text)) for line in (lines[0], lines[-1]))
    counts = {name: int(last[name]) - int(first[name]) for name in last}
    return Timing(counts.pop("rounds"), counts, lines[-1].time - lines[0].time)


def misplaced(stacks: Mapping[Stack, int], truth: Timing) -> float:
    """The share of samples charged to the wrong phase (total variation distance).

    Only a stack's leaf counts, so that this judges the sampler and not the unwinder.
    """
    shares = {"other": 0.0, **truth.shares}
    counts = dict.fromkeys(shares, 0)
    for stack, count in stacks.items():
        counts[PHASE_OF_FUNCTION.get(stack[-1], "other")] += count
    return sum(abs(counts[name] / sum(counts.values()) - shares[name]) for name in shares) / 2
