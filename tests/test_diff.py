"""`qprof diff` on real recordings. tests/unit/test_diff.c holds the statistics."""

import json

import pytest

from harness import bare, sampling

SUBJECT = "shares_subject"


def record(qprof, boot, workload, name):
    machine = boot(bare.guest(workload), "10.0", extra=sampling.qemu_flags(qprof, "plugin"))
    sampling.record_samples(qprof, machine, "plugin", 20000)
    machine.owner.execute("stop")
    qprof.data.rename(qprof.folder / name)


def diff(qprof, *arguments, status=0):
    result = json.loads(qprof.run("diff", "--json", *arguments, status=status).stdout)
    return result, {row["name"]: row for row in result["functions"]}


def test_finds_a_doubled_function(boot, qprof):
    record(qprof, boot, "shares", "before.data")
    record(qprof, boot, "shares subject=doubled", "qprof.data")
    (qprof.folder / "before.data").rename(qprof.folder / "qprof.data.old")

    # Whether a busy host lets the default floor pass it is a matter for the benchmark.
    _, rows = diff(qprof, "--noise", 5, "--fail-above", 5, status=3)
    subject = rows[SUBJECT]
    assert subject["verdict"] == "slower"
    assert subject["low"] < subject["after"] - subject["before"] < subject["high"]
    assert subject["after"] == pytest.approx(
        sampling.self_shares(qprof.report())[SUBJECT], abs=1e-5
    )
    assert rows["shares_run"]["total"]["after"] > 0.95
    result, rows = diff(qprof, "--fail-above", 100)
    assert rows["shares_large"]["verdict"] == "same"
    assert result["workload"] is None

    table = qprof.run("diff", "--noise", 5, "qprof.data", "qprof.data.old").stdout
    assert any("faster" in row and row.endswith(SUBJECT) for row in table.splitlines())
    assert SUBJECT not in diff(qprof, "--ignore", SUBJECT)[1]

    result, rows = diff(qprof, "--fail-above", 0, "qprof.data", "qprof.data", "vs", "qprof.data")
    assert (result["before"]["recordings"], result["after"]["recordings"]) == (2, 1)
    assert {row["verdict"] for row in rows.values()} == {"same"}
    assert "no samples" in qprof.run("diff", "--focus", "absent", status=1).stderr


def test_marks_give_seconds(boot, qprof):
    machine = boot(bare.guest("shares"), "10.0", extra=sampling.qemu_flags(qprof, "plugin"))
    log = qprof.folder / "log"
    log.touch()
    marks = ("--watch", log, "--start-on", "begin", "--stop-on", "end")
    for name in ("qprof.data.old", "qprof.data"):
        with qprof.start("record", "--qmp", machine.qmp, *marks) as recorder, log.open("a") as file:
            recorder.stderr.wait_for("waiting")
            print("begin", file=file, flush=True)
            sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] > 1000)
            print("end", file=file, flush=True)
            assert recorder.wait() == 0
        qprof.data.rename(qprof.folder / name)

    result, rows = diff(qprof)
    length = result["workload"]["after_seconds"]
    report = qprof.report()
    stolen = report["workload"].get("stolen_seconds", 0)
    assert length == pytest.approx(report["seconds"] - stolen, abs=0.2)
    assert sum(row["after_seconds"] for row in rows.values()) == pytest.approx(length, rel=0.2)
    assert "Workload" in qprof.run("diff").stdout
    assert diff(qprof, "--time", "0.001,")[0]["workload"] is None


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ((), 1, "no qprof.data.old"),
        (("absent.data", "b"), 1, "absent.data"),
        (("a", "b", "c"), 2, "put 'vs' between"),
        (("a", "vs"), 2, "put 'vs' between"),
        (("-i", "c", "a", "b"), 2, "leave out -i"),
        (("--fail-above", "much"), 2, "not a percentage"),
        (("--noise", "nan"), 2, "not a percentage"),
    ],
)
def test_bad_arguments(qprof, arguments, status, message):
    assert message in qprof.run("diff", *arguments, status=status).stderr
