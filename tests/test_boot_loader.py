"""A guest that relocates itself, begins a stack outside its entry point, and may be stripped."""

import json
import re
import signal
import subprocess

import pytest

from harness import loader, qemu, sampling

STACK = ("loader_main", "loader_run", "loader_dispatch", "loader_work", "loader_spin")


def record(qprof, guest, elf, version="11.1", sampler="plugin"):
    """From power-on, until nearly all samples are from after the move."""
    def has_moved(report):
        moved = [row["self"] for row in qprof.report("--by", "address")["addresses"]
                 if int(row["address"], 16) >= 0x40200000 + loader.OFFSET]
        return sum(moved) >= max(300, 0.9 * report["samples"]["total"])

    command = qemu.command(guest, version)
    with qprof.start("record", "-k", elf, "--sampler", sampler, "--", *command) as recording:
        recording.stderr.wait_for("sampling with")
        sampling.wait_for_report(qprof, has_moved)
        recording.send_signal(signal.SIGINT)
        assert recording.wait() == 0
    return qprof.report()


@pytest.mark.parametrize("arch", ["arm", "aarch64"])
@pytest.mark.parametrize("sampler, version", [("plugin", "11.1"), ("direct", "7.2")])
def test_moved_code_has_names_and_whole_stacks(qprof, arch, sampler, version):
    guest = loader.guest(arch)
    report = record(qprof, guest, guest.elf, version, sampler)
    assert report["warnings"] == []
    assert qprof.folded().get(STACK, 0) > 0.7 * report["samples"]["total"]


def test_annotate_shows_the_copy_that_took_the_time_and_takes_its_addresses(qprof):
    guest = loader.guest("aarch64")
    record(qprof, guest, guest.elf)
    hottest = qprof.report("--by", "address")["addresses"][0]["address"]
    for address in hottest, hex(int(hottest, 16) - loader.OFFSET):
        annotation = json.loads(qprof.run("annotate", "--json", address).stdout)
        assert annotation["name"] == "loader_spin"
        assert hottest in [row.get("address") for row in annotation["rows"]]
    assert "no function holds 0x10" in qprof.run("annotate", "0x10", status=1).stderr
    assert "goes after -i" in qprof.run("annotate", "qprof.data", status=1).stderr


def test_a_stripped_file_gives_no_false_names_and_is_not_asked_for_again(qprof, tmp_path):
    guest = loader.guest("aarch64")
    stripped = tmp_path / "stripped.elf"
    subprocess.check_call(["llvm-strip", "-o", stripped, guest.elf])
    assert b"loader_exported" in subprocess.check_output(["llvm-nm", "-D", stripped])
    report = record(qprof, guest, stripped)
    assert all(row["name"].startswith("stripped.elf+") for row in report["functions"])
    for advice in report["stacks"]["cure"], *report["hints"]:
        assert "stripped.elf" in advice and "before `strip`" in advice

    running, in_file = re.search(r"0x(\w+) stripped.elf\+0x\w+ at stripped.elf 0x(\w+)",
                                 qprof.run("report", "--by", "address").stdout).groups()
    assert int(running, 16) - int(in_file, 16) == loader.OFFSET
    assert qprof.report("-k", guest.elf)["functions"][0]["name"] == "loader_spin"

    dump = qprof.run("dump", "-k", stripped, "-D", "200ms", "--", *qemu.command(guest))
    assert "overwritten" not in dump.stdout
