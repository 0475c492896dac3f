"""The report's warning of a socket sampler's drift, and its marks."""

import re
import time

import pytest

from harness import bare, sampling, truth

NEVER_LOCK = {"phase_loops", "phase_calls", "phases_tiny", "fault_handle"}


def record_phases(boot, qprof, arch, version, sampler):
    machine = boot(bare.guest("phases", "fp", arch), version)
    machine.serial.wait_for("^timing:")
    start = time.monotonic()
    sampling.record_samples(qprof, machine, sampler, 400)
    machine.serial.wait_for("^timing:", new=True)
    return truth.timing(machine.serial, start)


@pytest.mark.parametrize(
    "arch, sampler", [("x86_64", "gdb"), ("aarch64", "qmp"), ("riscv64", "gdb"), ("arm", "gdb")]
)
def test_marks_agree_with_the_guests_own_account(boot, qprof, arch, sampler):
    timing = record_phases(boot, qprof, arch, "11.1", sampler)

    report = qprof.report()
    rows = report["functions"]
    marked = {row["name"] for row in rows if row.get("inflated")}
    assert "device_read" in marked
    assert not marked & NEVER_LOCK
    assert report["drift"]["suspect"] == sum(row.get("suspect", 0) for row in rows)
    entry = "vectors" if arch == "arm" else "fault_stub"
    assert next(row for row in rows if row["name"] == entry)["suspect"] > 0

    # What a phase got beyond its true share must be among the suspect samples.
    trusted = dict.fromkeys(timing.shares, 0)
    for row in rows:
        if phase := truth.PHASE_OF_FUNCTION.get(row["name"]):
            trusted[phase] += (row["self"] - row.get("suspect", 0)) / report["samples"]["total"]
    for phase, share in timing.shares.items():
        assert trusted[phase] < share + 0.2, phase
    assert trusted["device"] < timing.shares["device"]


def test_every_layout_warns_and_marks(boot, qprof):
    record_phases(boot, qprof, "x86_64", "10.0", "gdb")

    for layout in [], ["--by", "address"], ["--tree"], ["--inverted"], ["--peek", "device_read"]:
        text = qprof.run("report", *layout).stdout
        assert re.search(r"^Drift +under TCG.*\n +cure: .*--sampler direct", text, re.MULTILINE)
        assert re.search(r"device_read.*\(likely inflated\)", text)
        assert not re.search(r"phase_loops.*inflated", text)
    assert any(node.get("inflated") for node in qprof.report("--tree")["tree"])
    assert qprof.report("--focus", "phase_loops")["drift"]["suspect"] == 0


def test_a_gdbstub_alone_gives_a_warning_without_marks(boot, qprof):
    machine = boot(bare.guest("phases", "fp"), gdb=True)
    qprof.run("record", "-k", machine.guest.elf, "--gdb", machine.gdb, "-d", 0.3)

    report = qprof.report()
    assert report["accelerator"] is None
    assert "unless the guest ran under KVM" in report["drift"]["warning"]
    assert report["drift"]["suspect"] == 0


@pytest.mark.parametrize("sampler", ["plugin", "direct"])
def test_other_samplers_get_no_warning(boot, qprof, sampler):
    machine = boot(bare.guest("phases", "fp"), extra=sampling.qemu_flags(qprof, sampler))
    sampling.record_samples(qprof, machine, sampler, 200)

    assert qprof.report()["drift"] is None
    assert not re.search("Drift|inflated", qprof.run("report").stdout)
