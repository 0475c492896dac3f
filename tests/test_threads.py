"""Processes and threads, told apart with no knowledge of the guest's system."""

from collections import Counter

import pytest

from harness import sampling, small

MARKERS = ("mark_one", "mark_two", "mark_three")


def threads_of(qprof, *flags):
    return Counter({row["name"]: row["self"]
                    for row in qprof.report("--by", "thread", *flags)["threads"]})


@pytest.mark.parametrize("build, sampler", [
    ("x86_64 gcc cfi", "plugin"), ("aarch64 clang fp", "plugin"), ("riscv64 gcc bare", "plugin"),
    ("m3 gcc cfi", "plugin"), ("x86_64 clang bare", "direct"), ("aarch64 gcc cfi", "gdb"),
])
def test_three_threads_that_share_their_code(boot, qprof, build, sampler):
    guest = small.guest("three_threads.c threads.S", build)
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, sampler), wait=False)
    with sampling.recording(qprof, machine, sampler):
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == "leaf" and row["self"] >= 600 for row in report["functions"]))
    owners = {marker: threads_of(qprof, "--focus", marker) for marker in MARKERS}
    own_threads = {counts.most_common(1)[0] for counts in owners.values()}
    assert {name.partition("#")[0] for name, _ in own_threads} == {"thread_stub"}
    assert len({name for name, _ in own_threads}) == 3
    # With the leaves of cut stacks, which show no marker.
    everything = threads_of(qprof, "--focus", "^(leaf|mark_.*)$")
    assert sum(count for _, count in own_threads) >= 0.99 * everything.total(), everything
    processes = qprof.report("--by", "process", "--focus", "thread_stub")["processes"]
    assert [row["name"] for row in processes] == ["[kernel]"]
