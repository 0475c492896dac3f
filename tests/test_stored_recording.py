"""Every version of qprof must open each released format, and show the same profile."""

import json

import pytest

from harness import stored

WHOLE = stored.recording(1)


@pytest.fixture(autouse=True)
def recording(qprof):
    qprof.data.write_bytes(WHOLE)


def test_the_report_is_as_recorded(qprof):
    report = qprof.report()
    expected = {
        "sampler": "plugin", "arch": "x86_64", "qemu_version": "10.0.0", "accelerator": "tcg",
        "event": "time", "call_graph": "fp", "frequency": 1000, "complete": True,
        "seconds": 0.005, "paused_seconds": 0.00025, "warnings": ["a stored warning"],
        "images": [{"path": "kernel", "offset": "0x100000"}],
        "marks": [{"name": "halfway", "seconds": 0.0025}],
    }
    assert {key: report[key] for key in expected} == expected
    assert [report["samples"][key] for key in ("kernel", "user", "idle", "lost")] == [5, 1, 1, 2]
    assert [cpu["total"] for cpu in report["cpus"]] == [5, 2]
    rows = report["functions"]
    assert [(row["name"], row["self"], row["total"], row["file"]) for row in rows] == [
        ("work", 5, 5, "kernel.c"), ("[user]", 1, 1, None), ("main", 0, 5, "kernel.c"),
    ]


def test_the_stacks_are_as_recorded(qprof):
    assert qprof.folded("--inline") == {
        ("main", "work", "step"): 4, ("main", "work"): 1, ("[user]",): 1,
    }


def test_a_newer_format_is_refused(qprof):
    qprof.data.write_bytes(WHOLE[:8] + b"\xff" + WHOLE[9:])
    assert "from a newer qprof" in qprof.run("report", status=1).stderr


def test_format_2_is_as_recorded(qprof):
    qprof.data.write_bytes(stored.recording(2))
    report = qprof.report()
    assert (report["complete"], report["clock"], report["stolen_known"]) == (True, "host", True)
    assert [report["samples"][key] for key in ("total", "user", "stolen", "missed")] == [5, 5, 3, 2]
    assert qprof.folded() == qprof.folded("--focus", "toil") == {("main", "work"): 5}
    # The instruction comes from a page that borrows another's bytes.
    assert "nop" in qprof.run("annotate", "work").stdout
    assert qprof.report("--by-label", "space")["by_label"] == [
        {"text": "0x6000", "self": 4}, {"text": "0x5000", "self": 1},
    ]
    assert qprof.folded("--label", "space=0x5000") == {("main", "work"): 1}
    for flags in ("--label", "space"), ("--label", "pid=1"), ("--by-label", "pid"):
        assert flags[0] in qprof.run("report", *flags, status=2).stderr


def test_calls_in_format_2_are_as_recorded(qprof):
    qprof.data.write_bytes(stored.recording("2-calls"))
    assert qprof.folded() == {
        ("main", "work"): 3_100_000, ("main", "last"): 50_000, ("[cut]", "on_tick"): 50_000}
    assert qprof.folded("--metric", "calls") == {
        ("main", "work"): 101, ("main", "last"): 40, ("[cut]", "on_tick"): 5}
    assert qprof.folded("--metric", "instructions")["main", "last"] == 1100
    work = json.loads(qprof.run("latency", "--json", "work").stdout)
    assert (work["calls"], work["returned"], work["mean_ns"]) == (101, 101, 30_693)
    assert [(call["seconds"], call["ns"], call["elapsed_ns"]) for call in work["slowest"]] == [
        (0.001, 2_000_000, 2_500_000), (0.0088, 100_000, 100_000)]
    assert work["p50_ns"] == pytest.approx(5000, rel=0.07)
