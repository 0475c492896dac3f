"""The page's lanes of processes and threads, in Chromium, against `report --process`."""

import pytest
import task_recordings
from task_recordings import HOSTILE, ROUNDS
from page_driver import assert_functions_match, data, fragment, press, rows, visit_every_view

LANES = """[...document.querySelectorAll('#track-names [role=toolbar] button')].map(lane =>
    [lane.children[0].textContent, lane.children[1].textContent, Number(lane.dataset.weight)])"""


@pytest.fixture
def tasks(qprof):
    qprof.data.write_bytes(task_recordings.recording())
    return qprof


def lanes(page):
    page.settle()
    return [tuple(lane) for lane in page.evaluate(LANES)]


def processes(qprof, *flags):
    found = qprof.report("--by=process", *flags)["processes"]
    return sorted((row["name"], row["self"]) for row in found)


def weights(page):
    return sorted((name, weight) for name, _, weight in lanes(page) if weight)


def filters(page):
    return page.on("#filters .lane-name", "allTextContents")


def click_lane(page, row, across=0.5):
    box = page.on("#timeline-canvas", "boundingBox")
    place = {"x": across * box["width"], "y": (row + 0.5) * box["height"] / len(lanes(page))}
    page.call("click", "#timeline-canvas", {"position": place})


def test_a_click_on_a_lane_filters_every_view(show, tasks):
    page = show(tasks, view="functions", range="0.1,0.7")
    time = ("--time", "0.1,0.7")
    assert weights(page) == processes(tasks, *time)
    assert [lane[:2] for lane in lanes(page)[:2]] == [("python", "90"), ("gzip", "81")]
    click_lane(page, 0)
    report = tasks.report("--process=90", *time)
    assert_functions_match(page, report)
    assert filters(page) == ["process python 90"]
    assert_functions_match(show(tasks, **fragment(page)), report)
    page.call("click", "#tab-flame")
    assert int(data(page, "#flame-root")["total"]) == report["samples"]["selected"]
    page.call("click", "#tab-samples")
    assert {row["cells"]["thread"] for row in rows(page, "samples")} == {
        "python 90", "python/worker 91"
    }

    page.call("click", "#tab-functions")
    page.call("click", "[data-lanes=thread]")
    assert [name for name, *_ in lanes(page)] == ["python/worker", "python"]
    click_lane(page, 0)
    page.call("click", "[data-lanes=cpu]")
    page.call("click", "#track-names [data-cpu='1']")
    assert filters(page) == ["vCPU 1", "process python 90", "thread python/worker 91"]
    assert_functions_match(page, tasks.report("--thread=worker", "-C1", *time))
    page.call("click", "[data-filter=process]")
    click_lane(page, 0, across=0.99)
    assert fragment(page) == {"view": "functions", "lanes": "cpu", "cpus": "1"}


def test_the_keyboard_chooses_lanes_and_names_stay_text(show, tasks):
    page = show(tasks, view="functions")
    hostile = [name for name, *_ in lanes(page)].index(HOSTILE)
    press(page, "l", "ArrowDown", "Enter", *["ArrowDown"] * (hostile - 1), "Shift+Enter")
    assert filters(page) == [f"process gzip 81, {HOSTILE} 83"]
    both = ("--process=gzip", "--process=83")  # 81 alone is also the shell before its exec.
    assert_functions_match(page, tasks.report(*both, "--thread=81", "--thread=83"))
    press(page, "l", "End", "Enter")
    assert_functions_match(page, tasks.report("--thread=83"))
    for _ in visit_every_view(page):
        page.call("hover", "#timeline-canvas")
        assert page.on("img", "count") == 0
    press(page, "Escape")
    assert filters(page) == [] and fragment(page).keys() == {"view", "lanes"}


def test_thousands_of_processes_share_lanes_and_lose_no_sample(show, qprof):
    qprof.data.write_bytes(task_recordings.recording(short=3000))
    page = show(qprof, view="functions")
    found = lanes(page)
    assert (len(found), found[0]) == (24, ("ls", "×1,500", 1500))
    assert found[-1] == ("[others]", "×1,485", 1485)
    assert sum(weight for *_, weight in found) == qprof.report()["samples"]["selected"]
    page.call("click", "[data-process='*:ls']")
    assert_functions_match(page, qprof.report("--process=ls"))


def test_the_page_follows_the_commands_filters_and_groups(show, tasks):
    flags = ("--process=gzip", "--process=python", "--group=thread")
    page = show(tasks, "html", *flags, view="functions", thread="stale")
    assert data(page, "#selection")["total"] == "0"
    page.call("click", "[data-filter=thread]")
    assert weights(page) == processes(tasks, *flags[:2])
    assert_functions_match(page, tasks.report(*flags[:2]))
    press(page, "1", "ArrowUp", "Enter")
    root = data(page, "#flame-root")
    assert (root["name"], int(root["total"])) == ("gzip", 10 * ROUNDS)


def test_a_diff_matches_processes_by_name(show, tasks):
    (tasks.folder / "new.data").write_bytes(task_recordings.recording(pid_step=100))
    page = show(tasks, "diff", "--html", "qprof.data", "new.data")
    page.call("click", "[data-process=':gzip']")
    for _ in range(2):
        page.settle()
        assert data(page, "#selection")["total"] == str(10 * ROUNDS)
        page.call("click", "#side")
