"""qprof merge: the parts add up, and what differs between them is refused, evened out or said."""

import shutil
from collections import Counter

import pytest

from harness import bare, qemu
from harness.qprof import Qprof


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    recorder = Qprof(tmp_path_factory.mktemp("parts"))
    plans = {
        "calls": (bare.guest("calls"), "-F", 4000),
        "recursion": (bare.guest("recursion"), "-F", 4000),
        "slow": (bare.guest("recursion"), "-F", 1000),
        "rebuilt": (bare.guest("recursion", "cfi"), "-F", 4000),
        "gdb": (bare.guest("recursion"), "--sampler", "gdb"),
        "counts": (bare.guest("recursion"), "-e", "instructions"),
        "arm": (bare.guest("recursion", arch="aarch64"),),
    }
    for name, (guest, *flags) in plans.items():
        kernel = shutil.copy(guest.elf, tmp_path_factory.mktemp(name) / "kernel")
        recorder.run("record", "-o", name, "-k", kernel, "-d", 0.5, "--start-on", guest.ready,
                     *flags, "--", *qemu.command(guest))
    with qemu.Machine(bare.guest("recursion")) as machine:
        recorder.run("record", "-o", "bounded", "--qmp", machine.qmp, "--start-on", "x",
                     "--stop-on", "x", "--", "sh", "-c", "echo x; sleep 0.5; echo x")
    return recorder.folder


@pytest.fixture
def qprof(parts, tmp_path):
    return Qprof(shutil.copytree(parts, tmp_path / "copy"))


def merge(qprof, *names):
    return qprof.run("merge", "-o", "qprof.data", *names).stderr


@pytest.mark.parametrize("names", [("calls", "recursion"), ("counts", "counts")])
def test_the_parts_add_up(qprof, names):
    merge(qprof, *names)

    for flags in [(), ("--inline", "--idle")]:
        stacks = [Counter(qprof.folded("-i", name, *flags)) for name in names]
        assert qprof.folded(*flags) == stacks[0] + stacks[1]
    reports = [qprof.report("-i", name) for name in names]
    merged = qprof.report()
    assert merged["seconds"] == pytest.approx(sum(part["seconds"] for part in reports), abs=0.001)
    assert merged["complete"]


def test_one_part_keeps_its_lines_and_addresses(qprof):
    merge(qprof, "recursion")
    for by in ("line", "address"):
        part = qprof.report("--by", by, "-i", "recursion")
        # A start without a stop is dropped, and a warning gains the part's name.
        assert {**qprof.report("--by", by), "marks": part["marks"], "warnings": []} == {
            **part, "warnings": []}


def test_the_parts_lie_end_to_end(qprof):
    merge(qprof, "calls", "recursion")
    length = qprof.report("-i", "calls")["seconds"]
    assert qprof.folded("--time", f"0,{length - 0.1:.2f}") == qprof.folded(
        "-i", "calls", "--time", f"0,{length - 0.1:.2f}")
    assert set(qprof.folded("--time", f"{length + 0.1:.2f},100")) <= set(
        qprof.folded("-i", "recursion"))


def test_a_second_weighs_the_same_at_any_rate(qprof):
    assert "thinned" in merge(qprof, "calls", "slow")
    slow = qprof.report("-i", "slow")
    merged = qprof.report()
    assert merged["rate"] == pytest.approx(slow["rate"], rel=0.15)
    assert merged["frequency"] == 1000


def test_builds_are_kept_apart(qprof):
    merge(qprof, "recursion", "recursion")
    assert len(qprof.report()["images"]) == 1
    assert "different builds" in merge(qprof, "recursion", "rebuilt")
    assert len(qprof.report()["images"]) == 2


def test_a_samplers_caution_is_kept(qprof):
    merge(qprof, "recursion", "gdb")
    shown = qprof.run("report")
    assert "plugin+gdb" in shown.stdout
    assert "drift" in shown.stdout + shown.stderr


def test_each_bounded_part_is_a_run(qprof):
    merge(qprof, "bounded", "bounded")
    length = qprof.report("-i", "bounded")["workload"]["seconds"]
    workload = qprof.report()["workload"]
    assert (workload["runs"], workload["seconds"]) == (2, pytest.approx(length, abs=0.001))
    assert "only some" in merge(qprof, "bounded", "recursion")
    assert "workload" not in qprof.report()


def test_the_result_may_be_a_part(qprof):
    before = (qprof.folder / "calls").read_bytes()
    qprof.run("merge", "-o", "calls", "calls", "calls")
    assert (qprof.folder / "calls.old").read_bytes() == before
    assert qprof.folded("-i", "calls") == {
        stack: 2 * count for stack, count in qprof.folded("-i", "calls.old").items()}


@pytest.mark.parametrize("other, message", [
    ("arm", "one architecture"), ("counts", "the same -e"), ("absent", "absent"),
])
def test_a_refusal_changes_nothing(qprof, other, message):
    before = (qprof.folder / "calls").read_bytes()
    assert message in qprof.run("merge", "-o", "calls", "calls", other, status=1).stderr
    assert (qprof.folder / "calls").read_bytes() == before


@pytest.mark.parametrize("arguments", [("calls",), ("-o", "out")])
def test_wrong_usage(qprof, arguments):
    assert "-o OUT FILE" in qprof.run("merge", *arguments, status=2).stderr
