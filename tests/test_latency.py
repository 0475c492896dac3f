"""qprof latency, on a guest in which one call of 100,000 is slow."""

import json

import pytest

from harness import qemu, small

STACK = ["_start", "guest_main", "serve_even", "handle"]
# At a nanosecond an instruction, no stall of the host can outdo the slow call.
GUEST_CLOCK = ("-icount", "shift=0")


def record(qprof, *flags, build="x86_64 gcc bare", version="11.1", qemu_flags=GUEST_CLOCK):
    guest = small.guest("slow_call.c", build)
    qprof.run("record", "-e", "calls", "-k", guest.elf, "--start-at", "guest_main",
              "--stop-at", "end", *flags, "--", *qemu.command(guest, version), *qemu_flags)


def latency(qprof, *arguments):
    return json.loads(qprof.run("latency", "--json", *arguments).stdout)


@pytest.mark.parametrize("flags", [(), ("--trace", "^handle$")])
@pytest.mark.parametrize("version", ["7.2", "11.1"])
def test_the_planted_call_is_the_first(qprof, flags, version):
    record(qprof, *flags, version=version)
    result = latency(qprof, "handle")
    assert result["calls"] == result["returned"] == 100_000
    assert sum(row["calls"] for row in result["histogram"]) == 100_000
    assert result["max_ns"] == pytest.approx(5e6, abs=100)
    assert result["p999_ns"] < 100
    assert result["mean_ns"] == pytest.approx(result["p50_ns"] + 50, abs=2)
    slowest = result["slowest"][0]
    assert (slowest["ns"], slowest["stack"]) == (result["max_ns"], STACK)
    assert result["exact"] == bool(flags) == bool(slowest["time"])


@pytest.mark.parametrize("qemu_flags", [GUEST_CLOCK, ()])
def test_its_span_shows_what_it_did_and_nothing_else(qprof, qemu_flags):
    record(qprof, "--trace", "^handle$", build="m3 clang bare", qemu_flags=qemu_flags)
    start = latency(qprof, "rare_work")["slowest"][0]["seconds"]
    call = next(call for call in latency(qprof, "handle")["slowest"]
                if 0 <= start - call["seconds"] <= call["elapsed_ns"] / 1e9)
    times = qprof.folded("--time", call["time"])
    assert times[(*STACK, "rare_work")] + times[tuple(STACK)] == pytest.approx(call["ns"], rel=0.01)
    assert qprof.folded("--time", call["time"], "--metric", "calls")[(*STACK, "rare_work")] == 1
    assert qprof.report("--time", call["time"], "--metric", "calls")["samples"]["total"] < 100


def test_filters_choose_among_the_calls(qprof):
    record(qprof)
    result = latency(qprof, "handle", "--focus", "serve_odd")
    assert result["calls"] == 50_000 and result["max_ns"] < 100


def test_what_cannot_be_answered_is_refused_with_a_remedy(qprof):
    record(qprof)
    assert "serve_odd" in qprof.run("latency", "serve_", status=2).stderr
    assert "--metric calls" in qprof.run("latency", "absent", status=1).stderr
    guest = small.guest("calls.c", "x86_64 gcc bare")
    command = ("-k", guest.elf, "-d", 0.2, "--", *qemu.command(guest, "11.1"))
    assert "-e calls" in qprof.run("record", "--trace", "leaf", *command, status=2).stderr
    qprof.run("record", *command)
    assert "-e calls" in qprof.run("latency", "leaf", status=2).stderr
    assert "-e calls" in qprof.run("report", "--metric", "calls", status=2).stderr
