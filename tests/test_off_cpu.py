"""Where threads wait: record --off-cpu, and dump --threads."""

import json
import re
import signal
import time

import pytest

from harness import linux, qemu, sampling, small, waiter
from harness.waiting import wait_until

BUILDS = ["x86_64 gcc cfi", "aarch64 clang fp", "riscv64 gcc bare", "m3 gcc cfi"]
NAP = ("thread_stub", "first_thread", "napper")
SWITCH = ("sleep_for", "schedule", "switch_context")
TAKERS = {"take_left_then_right", "take_right_then_left"}


def sleepers(build):
    return small.guest("sleepers.c threads.S", build)


def places_of(report, function):
    """Each with its thread."""
    return [(thread, place) for thread in report["waits"] for place in thread["places"]
            if function in place["stack"]]


def assert_waited(report, function, own_ns):
    """The guest's own clock also counts what the host stole while the thread was on its vCPU."""
    places = places_of(report, function)
    waited = sum(place["ns"] for _, place in places)
    stolen = min(report["workload"]["stolen_seconds"] * 1e9, places[0][0]["ran_ns"])
    assert 0.95 * own_ns - stolen <= waited <= 1.05 * own_ns, report


def record_from_reset(boot, qprof, guest, version, *flags):
    machine = boot(guest, version, extra=["-S", *sampling.qemu_flags(qprof, "plugin")], wait=False)
    with qprof.start("record", "--off-cpu", "-k", guest.elf, "--qmp", machine.qmp, *flags,
                     "--start-at", "begin", "--stop-at", "end") as record:
        record.stderr.wait_for("waiting for a call")
        machine.owner.execute("cont")
        assert record.wait() == 0, record.stderr.text
    return machine


@pytest.mark.parametrize("build, version, flags", [
    *((build, "11.1", ()) for build in BUILDS),
    ("riscv64 gcc cfi", "10.0", ("-e", "calls")),
])
def test_sleeps_are_as_long_as_the_guest_says(boot, qprof, build, version, flags):
    guest = sleepers(build)
    machine = record_from_reset(boot, qprof, guest, version, *flags)
    words = machine.owner.monitor(f"x /3wu {linux.link_address(guest.elf, 'account'):#x}")
    long, short, whole = map(int, words.split(":")[1].split())
    report = qprof.report("--off-cpu")
    length_ns = report["workload"]["seconds"] * 1e9
    for function, ticks in ("nap_long", long), ("nap_short", short):
        [(thread, place)] = places_of(report, function)
        assert (place["state"], place["count"]) == ("blocked", 12)
        assert tuple(place["stack"]) == (*NAP, function, *SWITCH)
        assert_waited(report, function, ticks / whole * length_ns)

    # The deadlocked threads never ran, and their waits never end.
    assert report["threads_left_out"] == 2 and not places_of(report, "lock")
    stuck = places_of(qprof.report("--off-cpu", "--idle"), "lock")
    assert {place["stack"][2] for _, place in stuck} == TAKERS
    # They count from when the vCPU lists them, which the host can delay after the mark.
    least_ns = 0.999 * length_ns - report["workload"]["stolen_seconds"] * 1e9
    assert all(place["open"] and least_ns <= place["ns"] <= length_ns + 1000 for _, place in stuck)

    both = qprof.folded("--wall", "--thread", thread["thread"])
    assert sum(both.values()) == pytest.approx(length_ns, rel=0.001)
    assert both[*NAP, "nap_long", *SWITCH, "[blocked]"] == places_of(report, "nap_long")[0][1]["ns"]
    assert any("work" in stack for stack in both)


def test_an_old_qemu_gives_waits_too(qprof):
    guest = sleepers("riscv64 gcc cfi")
    qprof.run("record", "--off-cpu", "-k", guest.elf, "--start-at", "begin", "--stop-at", "end",
              "--", *qemu.command(guest, "7.2"))
    [(_, place)] = places_of(qprof.report("--off-cpu"), "nap_long")
    assert place["count"] == 12 and place["ns"] >= 12 * 29.5e6


def test_a_thread_that_asks_for_pendsv_has_blocked(qprof):
    guest = small.guest("cortex_m_threads.c", "m4f gcc cfi -DPROCESS_STACK")
    qprof.run("record", "--off-cpu", "-k", guest.elf, "--start-at", "second_step", "-d", 0.3,
              "--", *qemu.command(guest, "11.1"))
    report = qprof.report("--off-cpu")
    places = places_of(report, "on_pendsv")
    assert {(*place["stack"][-2:], place["state"]) for _, place in places} == {
        ("first_step", "on_pendsv", "blocked"), ("second_step", "on_pendsv", "blocked")}


def test_a_pause_is_no_wait_and_a_reset_ends_all(boot, qprof):
    guest = sleepers("riscv64 gcc cfi")
    machine = boot(guest, "11.1", extra=["-S", "-action", "reboot=reset",
                                         *sampling.qemu_flags(qprof, "plugin")], wait=False)

    def locked():
        report = qprof.report("--off-cpu", "--idle") if qprof.data.exists() else {"waits": []}
        return [place for _, place in places_of(report, "lock")]

    with qprof.start("record", "--off-cpu", "-k", guest.elf, "--qmp", machine.qmp) as record:
        record.stderr.wait_for("the guest is paused")
        for command, count in ("cont", 2), ("system_reset", 4):
            machine.owner.execute(command)
            wait_until(lambda: sum(place["count"] for place in locked()) == count)
        machine.owner.execute("stop")
        time.sleep(1.5)
        machine.owner.execute("cont")
        time.sleep(0.2)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0, record.stderr.text
    assert all(stack[0] in ("_start", "thread_stub") and stack.count("_start") <= 1
               for stack in qprof.folded("--off-cpu"))
    # Each lock was waited for before the reset and after it, and never by two threads at once.
    assert sum(place["ns"] for place in locked()) / 2e9 <= qprof.report()["seconds"] + 0.01


LINUX_SCRIPT = """
waiter deadlock &
until [ $(ls /proc/$!/task | wc -l) = 3 ]; do :; done
sleep 0.2
echo ready
waiter
spin() { while true; do :; done; }
spin & one=$!
spin & other=$!
sleep 0.5
kill $one $other
wait $one $other
sleep 0.1
echo done
"""


def test_sleeps_on_linux(qprof):
    guest = waiter.guest(LINUX_SCRIPT)
    printed = qprof.run("record", "--off-cpu", "-k", guest.elf, "-k", waiter.program(),
                        "--start-on", "^ready", "--stop-on", "^done",
                        "--", *qemu.command(guest, "11.1"), limit=180).stdout
    report = qprof.report("--off-cpu")
    slept = re.search(r"slept (\d+) (\d+)", printed).groups()
    for function, own in zip(("nap_long", "nap_short"), slept):
        assert_waited(report, function, int(own))
        thread, longest = max(places_of(report, function), key=lambda pair: pair[1]["ns"])
        assert (thread["process"], longest["state"]) == ("waiter", "blocked")
        assert re.search(f"main {function} .* do_nanosleep schedule __schedule",
                         " ".join(longest["stack"]))
    assert not places_of(report, "do_task_dead")
    # The two spinners ran most, and only ever lost their vCPU to an interrupt.
    for spinner in sorted(report["waits"], key=lambda thread: thread["ran_ns"])[-2:]:
        assert spinner["process"] == "init"
        assert spinner["preempted_ns"] > 10 * spinner["blocked_ns"] + 1e8, spinner
    stuck = places_of(qprof.report("--off-cpu", "--process", "waiter"), "futex_wait")
    assert TAKERS <= {function for _, place in stuck for function in place["stack"]}

    spans = json.loads(qprof.run("export", "-f", "chrome", "--thread", thread["tid"]).stdout)
    sleeps = [event for event in spans["traceEvents"] if event["name"] == "blocked"
              and "do_nanosleep" in event["args"]["stack"]]
    assert len(sleeps) == sum(place["count"] for _, place in places_of(report, "do_nanosleep")
                              if "main" in place["stack"] and place["state"] == "blocked") >= 45
    assert sum(event["name"].startswith("system call: entry_SYSCALL_64")
               for event in spans["traceEvents"]) >= 2 * len(sleeps)


def dumped_threads(qprof, *arguments):
    result = qprof.run("dump", "--threads", "--json", *arguments)
    return json.loads(result.stdout)["threads"], result.stderr


def names_in(thread):
    return [frame["name"] for frame in thread["frames"]]


@pytest.mark.parametrize("build, version", [(BUILDS[0], "11.1"), (BUILDS[3], "7.2")])
def test_dump_shows_a_deadlock(qprof, build, version):
    guest = sleepers(build)
    for delay in 0.5, 5:
        arguments = ("-k", guest.elf, "-D", delay, "--", *qemu.command(guest, version))
        threads, _ = dumped_threads(qprof, *arguments)
        if any("napper" in names_in(thread) for thread in threads):
            break
    assert {(thread["state"], *names_in(thread)[:4]) for thread in threads
            if "lock" in names_in(thread)} == {
        ("blocked", "switch_context", "schedule", "lock", taker) for taker in TAKERS}
    assert len(threads) == 4 and sum(thread["cpu"] == 0 for thread in threads) == 1


def test_dump_says_what_it_cannot_know(boot, qprof):
    guest = sleepers("riscv64 gcc cfi")
    bare = boot(guest, "11.1", wait=False)
    failure = qprof.run("dump", "--threads", "-k", guest.elf, "--qmp", bare.qmp, status=1).stderr
    assert "--threads needs the plugin" in failure and "qemu-args" in failure
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, "plugin"), wait=False)
    result = qprof.run("dump", "--threads", "-k", guest.elf, "--qmp", machine.qmp)
    assert "only the threads that switched while qprof watched" in result.stderr
    assert "Thread: blocked" in result.stdout


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_dump_follows_linuxs_own_list(boot, qprof, arch):
    if arch == "x86_64":
        guest, wanted = waiter.guest(LINUX_SCRIPT.replace("waiter\n", "cat\n")), TAKERS
    else:
        guest = linux.guest("sleep 1000 & echo ready; cat", arch=arch,
                            kernel_options="cryptomgr.notests")
        wanted = {"do_nanosleep"}
    machine = boot(guest, "11.1")
    files = ("-k", guest.elf, *(("-k", waiter.program()) if arch == "x86_64" else ()))
    threads = []

    def all_are_asleep():
        threads[:], _ = dumped_threads(qprof, *files, "--qmp", machine.qmp)
        return wanted | {"n_tty_read"} <= {name for thread in threads for name in names_in(thread)}

    wait_until(all_are_asleep)
    tids = [thread["tid"] for thread in threads]
    assert len(tids) == len(set(tids)) > 30
    workers = [thread for thread in threads if "kthread" in names_in(thread)]
    assert len(workers) > 20 and all(thread["end"] == "whole" for thread in workers)
    for thread in threads:
        if TAKERS & set(names_in(thread)):
            assert thread["process"] == "waiter"
            assert "pthread_mutex_lock" in " ".join(names_in(thread))


@pytest.mark.parametrize("flags, message", [
    (("--sampler", "gdb"), "only the plugin sees threads switch"),
    (("-e", "instructions"), "records no threads"),
    (("--call-graph", "none"), "does not go with --call-graph none"),
])
def test_flags_that_rule_out_waits(qprof, flags, message):
    assert message in qprof.run("record", "--off-cpu", *flags, status=2).stderr
