"""--clock guest: under -icount, shares are those of the instructions."""

import re

import pytest

from harness import bare, qemu, sampling, small


def record(qprof, guest, icount, *flags, version="11.1", smp=1, status=0):
    command = [*qemu.command(guest, version, smp), *(("-icount", icount) if icount else ())]
    return qprof.run("record", "-k", guest.elf, *flags, "--", *command, status=status)


def shares(qprof, *flags):
    report = qprof.report(*flags)
    rows = report["addresses" if flags else "functions"]
    return {row.get("address", row["name"]): row["self"] / report["samples"]["selected"]
            for row in rows}


def misplaced(first, second):
    return sum(abs(first.get(key, 0) - second.get(key, 0)) for key in {*first, *second}) / 2


@pytest.mark.parametrize("build, version", [
    ("m3 gcc cfi", "11.1"), ("riscv64 clang cfi", "10.0"), ("x86_64", "11.1"), ("aarch64", "10.0"),
])
def test_shares_are_those_of_the_instructions(boot, qprof, build, version):
    guest = small.guest("calls.c timer.c", build) if " " in build else bare.guest(
        "phases", arch=build
    )
    flags = [*sampling.qemu_flags(qprof, "plugin"), "-icount", "shift=0"]
    machine = boot(guest, version, extra=flags, wait=bool(guest.ready))
    with sampling.recording(qprof, machine, "plugin", "-F", 100000):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 20000)
    report = qprof.report()
    assert (report["clock"], report["samples"]["stolen"]) == ("guest", 0)
    assert sampling.whole_share(report) > 0.98
    by_function, by_address = shares(qprof), shares(qprof, "--by", "address")

    for seconds in 0.3, 2, 10:
        qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "-e", "instructions",
                  "-d", seconds)
        if qprof.report()["samples"]["total"] > 100e6:
            break
    assert misplaced(by_function, shares(qprof)) <= 0.02
    # Chance alone misplaces some 3% among so many addresses; whole blocks would make it over 50%.
    assert misplaced(by_address, shares(qprof, "--by", "address")) <= 0.06


def test_idle_time_follows_the_host_while_the_guest_sleeps(boot, qprof):
    flags = [*sampling.qemu_flags(qprof, "plugin"), "-icount", "shift=3"]
    machine = boot(bare.guest("mixed"), "11.1", extra=flags)
    sampling.record_samples(qprof, machine, "plugin", 3000)
    report = qprof.report()
    samples = report["samples"]
    assert report["idle_known"] and samples["idle"] > 0
    busy = samples["kernel"] + samples["user"]
    assert samples["kernel"] / busy == pytest.approx(5 / 7, abs=0.02)
    # The guest makes up for a sleep that a busy host has drawn out.
    # A missed tick may have fallen in a sleep or not.
    low = samples["idle"] / (samples["total"] + samples["missed"])
    high = (samples["idle"] + samples["missed"]) / (samples["total"] + samples["missed"])
    assert low - 0.06 <= 0.3 <= high + 0.05, samples
    assert "idle time is measured by the host's clock" in qprof.run("report").stdout


@pytest.mark.parametrize("icount, words", [
    ("shift=6,align=off,sleep=off", "at 64 ns an instruction\n.*sleep=off skips it"),
    ("auto", "shift=auto changes it\n.*idle time is not measured"),
    (None, "QEMU has no -icount\n.*idle time is not measured"),
])
def test_the_header_says_where_idle_time_is_not_measured(qprof, icount, words):
    record(qprof, bare.guest("mixed"), icount, "--clock", "guest", "--start-on", "^ready",
           "-d", 0.5)
    report = qprof.report()
    assert not report["idle_known"] and report["samples"]["idle"] == 0 < report["samples"]["total"]
    assert re.search(words, qprof.run("report").stdout)


def test_the_hosts_clock_under_icount_is_a_caution(qprof):
    guest = bare.guest("recursion")
    record(qprof, guest, "2", "-d", 0.3, "-o", "guest.data")
    for flags, smp in (("--clock", "host"), 1), ((), 2):
        record(qprof, guest, "2", "-d", 0.3, *flags, smp=smp)
        assert qprof.report()["clock"] == "host"
        assert "not the guest's time" in qprof.run("report").stdout
    assert "clocks differ" in qprof.run("diff", "guest.data", qprof.data, status=1).stderr
    merged = qprof.run("merge", "-o", "both", "guest.data", qprof.data, status=1)
    assert "different clocks" in merged.stderr


def test_the_guests_clock_is_refused_where_it_cannot_be_kept(qprof):
    guest = bare.guest("recursion")
    for options in {"version": "7.2"}, {"smp": 2}:
        result = record(qprof, guest, "0", "--clock", "guest", "-d", 0.1, status=1, **options)
        assert "--clock guest needs the plugin" in result.stderr
    for flags in ("guest", "--sampler", "gdb"), ("host", "-e", "instructions"), ("wall",):
        assert "clock" in qprof.run("record", "--clock", *flags, status=2).stderr
    assert not qprof.data.exists()
