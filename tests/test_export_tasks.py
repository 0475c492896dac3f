"""Processes and threads in the exports, as their real readers see them."""

import json
import re
from collections import Counter

import export_readers as readers
import pytest
import task_recordings
from task_recordings import HOSTILE, ROUNDS, TOLD
from test_exports import agree, export

from harness import stored

FLUSH, IDLE = 5 * ROUNDS, 7 * ROUNDS
MADE_UP = 2 * 10**9


@pytest.fixture
def tasks(qprof):
    qprof.data.write_bytes(task_recordings.recording())
    return qprof


def told(field):
    sums = Counter()
    for task, samples in TOLD:
        sums[str(task[field])] += samples * ROUNDS
    return sums


def test_pprof_has_labels(tasks):
    path = export(tasks, "pprof", "--group=process")
    labels = readers.pprof_labels(path)
    assert labels["process"] == told(0) | {"[kernel]": FLUSH}
    assert labels["thread"] == told(2) | {"flush": FLUSH}
    assert labels["vcpu"].keys() == {"0", "1"}
    made_up = []
    for key, field in (("pid", 1), ("tid", 3)):
        made_up += [text for text in labels[key] if int(text) >= MADE_UP]
        assert labels[key] == told(field) | {made_up[-1]: FLUSH}
    assert len(set(made_up)) == 2

    found = readers.pprof(path, "-tagfocus=process=^gzip$")
    assert found.pop("gzip") == (0, told(0)["gzip"])
    agree(found, tasks, "--process=gzip")


def firefox_categories(run, threads):
    shown = json.loads(run("thread", "samples", "--json", "--include-idle", "--thread", threads))
    return {row["name"]: row["samples"] for row in shown["categoryBreakdown"]["categories"]}


def test_firefox_has_threads_in_processes_and_knows_idle(tasks):
    with readers.firefox_profiler(export(tasks, "firefox", "--idle")) as run:
        threads = readers.firefox_threads(run)
        found = {(row["processName"], row["pid"], row["name"], str(row["tid"])) for row in threads}
        [kernel] = [row for row in threads if row["name"] == "flush"]
        assert MADE_UP <= int(kernel["pid"]) < kernel["tid"]
        assert found == {
            ("python", "90", "python", "90"), ("python", "90", "python/worker", "91"),
            ("gzip", "81", "gzip", "81"), ("sh", "81.1", "sh", "81.1"),
            ("gzip", "82", "gzip", "82"), (HOSTILE, "83", HOSTILE, "83"),
            ("init", "1000000000", "init", "1000000000"),
            ("[kernel]", kernel["pid"], "flush", str(kernel["tid"])),
        }
        [worker] = [row["threadHandle"] for row in threads if row["tid"] == 91]
        agree(readers.firefox_functions(run, worker), tasks, "--thread=worker")
        assert firefox_categories(run, kernel["threadHandle"]) == {"Kernel": FLUSH, "Idle": IDLE}


def test_perf_has_ids_and_vcpus_and_its_kernel_frames_are_known(tasks):
    path = export(tasks, "perf", "--thread=worker", "--thread=83", "--thread=flush")
    assert set(re.findall(r"^python/worker 90/91 (\S+)", path.read_text(), re.MULTILINE)) == {
        "[000]", "[001]"
    }
    with readers.firefox_profiler(path) as run:
        threads = {row["name"]: row for row in readers.firefox_threads(run)}
        hostile = threads["_" + HOSTILE.replace(" ", "_")]
        assert (hostile["pid"], hostile["tid"], len(threads)) == ("83", 83, 3)
        agree(readers.firefox_functions(run, hostile["threadHandle"]), tasks, "--thread=83")
        assert firefox_categories(run, threads["flush"]["threadHandle"]) == {"Kernel": FLUSH}


def profiles(qprof, *flags):
    found = json.loads(export(qprof, "speedscope", *flags).read_text())["profiles"]
    return {each["name"].removesuffix(" (samples)"): sum(each["weights"]) for each in found}


def test_speedscope_opens_at_the_busiest_thread(tasks, browser):
    agree(readers.speedscope(browser, export(tasks, "speedscope")), tasks, "--thread=worker")
    assert profiles(tasks, "--process=python") == {
        "python/worker, pid 90, tid 91": 9 * ROUNDS, "python, pid 90, tid 90": 2 * ROUNDS
    }
    assert profiles(tasks, "--process=python", "--by=process") == {"python, pid 90": 11 * ROUNDS}
    assert list(profiles(tasks, "--by=cpu")) == ["vCPU 0", "vCPU 1"]


def test_thousands_of_short_processes_share_tracks(qprof):
    qprof.data.write_bytes(task_recordings.recording(short=3000))
    found = profiles(qprof)
    assert len(found) == 100 and sum(found.values()) == qprof.report()["samples"]["selected"]
    assert found["ls (1500 small threads)"] == 1500 and found["gzip, pid 82, tid 82"] == 4 * ROUNDS
    assert found["[others] (1410 small threads)"] == 1410
    with readers.firefox_profiler(export(qprof, "firefox")) as run:
        threads = readers.firefox_threads(run)
        assert len({row["tid"] for row in threads}) == 100
        handles = ",".join(row["threadHandle"] for row in threads)
        agree(readers.firefox_functions(run, handles), qprof)


def test_by_needs_tracks_and_evidence(qprof):
    qprof.data.write_bytes(stored.recording(1))
    assert "use --group" in qprof.run("export", "-ffolded", "--by=cpu", status=2).stderr
    result = qprof.run("export", "-fperf", "--by=thread")
    assert "does not tell" in result.stderr and result.stdout.startswith("vCPU")
