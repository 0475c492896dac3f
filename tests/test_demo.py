"""The demo kernel: it boots in every configuration, and its profile shows what it promises."""

import itertools
import os
import re
import subprocess

import pytest

from harness.files import ROOT
from harness.process import Process
from harness.qemu import PLUGIN_VERSIONS, VERSIONS, binary

DEMO = ROOT / "demo"
CHOICES = [
    ("regions=list", "regions=tree"),
    ("zones=scan", "zones=arithmetic"),
    ("hpet=halves", "hpet=whole"),
]
SLOW_SPOTS = {"regions_find_in_list", "zones_find_by_scan", "hpet_read_halves"}
FIXES = [fast for _, fast in CHOICES]
RUN_END = r"run (\d+) ends after (\d+) ms \((\d+) ms in (\d+) system calls and page faults\)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    built = tmp_path_factory.mktemp("demo")
    subprocess.run(["make", "-s", "-C", DEMO, f"OUT={built}"], check=True)
    # Multiboot would split this name, were the run script to pass it on.
    return built.rename(built.with_name(f"{built.name}, with a space"))


def environment(folder, version):
    return {"DEMO_DIR": str(folder), "PATH": f"{binary(version).parent}:{os.environ['PATH']}"}


def run(folder, version, *arguments, status=0):
    with Process([DEMO / "run", *arguments], 60, env=environment(folder, version)) as demo:
        assert demo.wait() == status, demo.stdout.text + demo.stderr.text
    return demo


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("words", list(itertools.product(*CHOICES)), ids=",".join)
def test_boots_in_each_configuration(folder, version, words):
    lines = run(folder, version, "runs=1", *words).stdout.text.splitlines()

    in_effect = " ".join(words)
    if version == "7.2" and "hpet=whole" in words:
        assert "not atomic; keeping hpet=halves" in lines.pop(0)
        in_effect = in_effect.replace("whole", "halves")
    banner, begin, end = lines
    assert re.fullmatch(rf"demo: kernel at 0x2000200000, \d+ zones, {in_effect}", banner)
    assert begin == "run 1 begins"
    assert re.fullmatch(RUN_END, end)


def test_runs_do_the_same_work_and_tell_the_true_time(folder):
    command = [DEMO / "run", "idle=300", "journal=wake"]
    with Process(command, 60, env=environment(folder, "10.0")) as demo:
        third_begins = demo.stdout.wait_for_line("run 3 begins")
        first_begins = demo.stdout.wait_for_line("run 1 begins")
    runs = [[int(field) for field in end] for end in re.findall(RUN_END, demo.stdout.text)]
    numbers, lengths, kernel_times, entries = zip(*runs[:2])

    assert numbers == (1, 2)
    assert entries[0] == entries[1] > 10000
    assert all(0 < kernel < length for kernel, length in zip(kernel_times, lengths))
    on_the_host = third_begins.time - first_begins.time
    assert sum(lengths) / 1000 + 2 * 0.3 == pytest.approx(on_the_host, rel=0.3)


@pytest.mark.parametrize("arguments, message", [
    (["regions=hash"], "bad boot argument 'regions=hash'; choose from: regions=list|tree"),
    (["runs=1"] * 40, "the boot arguments must be shorter"),
    (["--", "-initrd", "loader"], "-initrd is not a position-independent x86-64 ELF file"),
    (["--", "-machine", "hpet=off"], "this machine has no HPET"),
    (["--", "-m", "4M"], "out of memory; raise QEMU's -m"),
])
def test_bad_input_gets_a_message(folder, arguments, message):
    assert message in run(folder, "10.0", *arguments, status=1).stdout.text


def test_run_says_how_to_build_a_missing_kernel(tmp_path):
    assert "make -C" in run(tmp_path, "7.2", status=1).stderr.text


def record(qprof, folder, version, *words, runs=4):
    command = [DEMO / "run", f"runs={runs}", *words]
    qprof.run("record", "--", *command, env=environment(folder, version))
    return qprof.report()


@pytest.mark.parametrize("version", VERSIONS)
def test_the_slow_spots_lead_the_report(qprof, folder, version):
    # Long enough to outweigh the function in which the host happens to stall.
    report = record(qprof, folder, version, runs=20)

    assert (report["sampler"] == "plugin") == (version in PLUGIN_VERSIONS)
    assert "0x2000200000" in [image["offset"] for image in report["images"]]
    assert all(report["samples"][mode] > 0 for mode in ("kernel", "user", "idle"))
    names = [function["name"] for function in report["functions"]]
    # Firmware's share depends on how fast the host boots it.
    assert set([name for name in names if not name.startswith("[")][:3]) == SLOW_SPOTS


def test_the_fixes_remove_the_slow_spots(qprof, folder):
    report = record(qprof, folder, "10.0", *FIXES)

    total = {function["name"]: function["total"] for function in report["functions"]}
    assert {"regions_find_in_tree", "hpet_read_whole", "workload_touch_buffers"} <= total.keys()
    assert not {"regions_find_in_list", "zones_find_by_scan"} & total.keys()
    # The test of the HPET at boot still reads it in halves.
    assert total.get("hpet_read_halves", 0) < total["hpet_read_whole"] / 5


def test_the_profile_script_records_and_reports(folder, tmp_path):
    recording = tmp_path / "demo.data"
    env = {**environment(folder, "10.0"), "DEMO_RECORDING": str(recording)}
    with Process([DEMO / "profile", "runs=2"], 60, env=env) as profile:
        assert profile.wait() == 0, profile.stderr.text

    assert recording.exists()
    assert str(tmp_path / "demo.html") in profile.stdout.text
    assert "regions_find_in_list" in (tmp_path / "demo.html").read_text()
    for expected in ["run 2 ends", *SLOW_SPOTS]:
        assert expected in profile.stdout.text
    ending = profile.stdout.text[profile.stdout.text.index("Recording  "):]
    assert len(ending.splitlines()) <= 22 and "stuck" not in ending
