"""A CPU without a port gets a flat profile through the plugin; QEMU's user mode gets a refusal."""

import signal
import subprocess

import pytest

from harness import bare, qemu, sampling
from harness.files import built

SOURCE = bare.SOURCES / "flat/flat.c"
# All three are big-endian.
CPUS = {
    "ppc": ("--target=powerpc-linux-gnu -Wl,-Ttext=0x100000", "-M ppce500 -bios"),
    "mips": ("--target=mips-linux-gnu -mno-abicalls -G0 -Wl,--image-base=0x80100000,-e,_start",
             "-M malta -kernel"),
    "s390x": ("--target=s390x-linux-gnu -march=z10 -Wl,-Ttext=0x100000", "-kernel"),
}


def flat_guest(cpu, *flags):
    command = ["clang-19", *CPUS[cpu][0].split(), *flags, "-O1", "-g", "-fno-pic", "-nostdlib",
               "-static", "-fno-unroll-loops", "-fuse-ld=lld", "-Wl,-N", str(SOURCE)]
    elf = built(f"flat-{cpu}.elf", [*command, SOURCE],
                lambda output: subprocess.check_call([*command, "-o", output]))
    return qemu.Guest(cpu, elf, (*CPUS[cpu][1].split(), str(elf)), ready="")


def record(qprof, guest, version, enough, *flags):
    with qprof.start("record", "-k", guest.elf, *flags, "--", *qemu.command(guest, version)) as run:
        sampling.wait_for_report(qprof, enough)
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0, run.stderr.text


@pytest.mark.parametrize("version", ["7.2", "11.1"])
@pytest.mark.parametrize("cpu", CPUS)
def test_a_known_split(qprof, cpu, version):
    record(qprof, flat_guest(cpu), version, lambda report: report["samples"]["kernel"] >= 4000)
    shares = sampling.self_shares(qprof.report())
    assert shares["often"] + shares["seldom"] > 0.95
    # Four standard deviations.
    assert shares["often"] / (shares["often"] + shares["seldom"]) == pytest.approx(0.75, abs=0.028)
    line = qprof.report("--by", "line")["lines"][0]
    assert SOURCE.read_text().splitlines()[line["line"] - 1] == "WORK(often)"
    assert f"none, since qprof cannot read {cpu}'s registers" in qprof.run("report").stdout


@pytest.mark.parametrize("cpu, version", [("ppc", "11.1"), ("mips", "7.2"), ("s390x", "11.1")])
def test_counts_are_exact(qprof, cpu, version):
    guest = flat_guest(cpu)
    qprof.run("record", "-e", "instructions", "-k", guest.elf, "--start-at", "mark",
              "--stop-at", "mark", "--", *qemu.command(guest, version))
    counts = {row["name"]: row["self"] for row in qprof.report()["functions"]}
    assert counts["often"] == 3 * counts["seldom"] >= 3 * 2000


def test_a_halt_is_idle(qprof):
    record(qprof, flat_guest("mips", "-DHALT"), "11.1",
           lambda report: report["samples"]["total"] >= 1000)
    samples = qprof.report()["samples"]
    assert samples["idle"] > 0.9 * samples["total"]


def test_attaching_twice_and_what_is_refused(boot, qprof):
    guest = flat_guest("s390x")
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, "plugin"), wait=False)
    for _ in range(2):
        qprof.data.unlink(missing_ok=True)
        with sampling.recording(qprof, machine, "auto"):
            sampling.wait_for_report(qprof, lambda report: "seldom" in sampling.self_shares(report))
    for command in "dump", "record -e calls", "record --off-cpu", "record --sampler gdb":
        said = qprof.run(*command.split(), "--qmp", machine.qmp, status=1).stderr
        assert "cannot read the registers of s390x" in said
    assert machine.owner.status() == "running"


def test_user_mode_is_refused_before_the_program_runs(qprof):
    said = qprof.run("record", "--", "qemu-x86_64", "/bin/touch", "ran", status=2).stderr
    assert "qemu-x86_64 is QEMU's user mode" in said
    assert not (qprof.folder / "ran").exists()
