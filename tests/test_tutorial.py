"""docs/tutorial.md: its commands work, and show what it says that they show."""

import json
import re

import pytest

from harness.files import ROOT
from harness.process import Process
from harness.qprof import Qprof


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Returns qprof in the folder that the commands worked in, and what they printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.M | re.S)
    script = "".join(blocks) + "pwd\n"
    with Process(["bash", "-ec", script], 300, ROOT, {"TMPDIR": str(folder)}) as shell:
        shell.end_input()
        assert shell.wait() == 0, shell.stderr.text
    return Qprof(folder / shell.stdout.lines[-1].text), shell.stdout.text


def changes(qprof, before, after):
    result = json.loads(qprof.run("diff", "--json", f"{before}.data", f"{after}.data").stdout)
    return {function["name"]: function for function in result["functions"]}


def test_each_slow_spot_is_found_and_its_fix_proved(session):
    qprof, printed = session
    leaders = {function["name"] for function in qprof.report("-i", "slow.data")["functions"][:3]}
    assert leaders == {"regions_find_in_list", "zones_find_by_scan", "hpet_read_halves"}

    for before, after, old, new in [
        ("slow", "tree", "regions_find_in_list", "regions_find_in_tree"),
        ("tree", "zones", "zones_find_by_scan", "zones_find_by_arithmetic"),
        ("zones", "hpet", "hpet_read_halves", "hpet_read_whole"),
    ]:
        assert re.search(rf"faster .* {old} \(gone\)", printed)
        functions = changes(qprof, before, after)
        assert functions[old]["verdict"] == "faster"
        assert functions.get(new, {"after": 0})["after"] < functions[old]["before"]

    assert "keeping hpet=halves" in printed
    assert changes(qprof, "old-halves", "old-whole")["hpet_read_halves"]["verdict"] == "same"


def test_the_wait_is_found_counted_and_removed(session):
    qprof, printed = session

    def commits(name):
        [thread] = qprof.report("-i", name, "--off-cpu", "--focus", "journal_commit")["waits"]
        [place] = thread["places"]
        assert (place["state"], place["count"]) == ("blocked", 18)
        return place["ns"]

    assert commits("waits.data") > 18 * 5e6 > 2 * commits("woken.data")
    assert re.search(r"Function +journal_commit\nCalls +18\n", printed)
