"""`qprof top`, in a real terminal and in a pipe."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import bare, qemu, truth
from harness.tmux import PROMPT, Terminal

ROW = r"^ +([\d.]+)% +([\d.]+)% +\d+ +[█-▏]* +(\S+)"
COLOUR = r"\x1b\[[\d;]*3[1-6]m"


@pytest.fixture(scope="module")
def machine():
    with qemu.Machine(bare.guest("calls"), smp=2, limit=600) as running:
        yield running


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path) as opened:
        yield opened


@pytest.fixture
def top(terminal, qprof, machine):
    def start(*flags, before=(), elf=machine.guest.elf):
        terminal.enter(*before, qprof.program, "top", "-k", elf, "--qmp", machine.qmp,
                       "--interval", 0.2, *flags)
        return terminal.wait_for(ROW)
    return start


def rows(screen):
    return [(float(own), float(total), name) for own, total, name in re.findall(ROW, screen, re.M)]


def modes(terminal):
    return subprocess.check_output(["stty", "-g", "-F", terminal.state("pane_tty")])


def assert_given_back(terminal, before):
    terminal.wait_for(PROMPT + r"\s*\Z")
    assert modes(terminal) == before
    assert [terminal.state(name) for name in ("alternate_on", "cursor_flag")] == ["0", "1"]


def test_the_keys_lead_through_a_profile(top, terminal, qprof, machine):
    top("--window", 2)
    terminal.wait_for(r"last 2\.\d s")
    terminal.press("p")
    screen = terminal.wait_for("display paused")
    assert re.search(r"cpu0 +\[\|+ +100%\] +cpu1 +\[\|+ +100%\]", screen)
    assert re.search(COLOUR, terminal.screen(styled=True))
    shares = [own for own, _, _ in rows(screen)]
    assert shares == sorted(shares, reverse=True)
    hottest = rows(screen)[0][2]

    terminal.press("w", "Enter")
    terminal.wait_for(r"Wrote \d+ samples to qprof.data")
    report = qprof.report()
    assert f"{report['samples']['total']} samples:" in screen
    assert report["functions"][0]["name"] == hottest
    assert truth.true_share("calls", qprof.folded()) > 0.8
    terminal.press("w", "C-u", "absent/file", "Enter")
    terminal.wait_for("cannot write the recording absent/file")

    terminal.press("s")
    totals = [total for _, total, _ in rows(terminal.wait_for(">Total"))]
    assert totals == sorted(totals, reverse=True) and totals[0] > 80
    terminal.press("/", f"^{hottest.upper()}$", "Enter")
    assert [row[2] for row in rows(terminal.wait_for("Filter: .*Esc all"))] == [hottest]

    terminal.press("Enter")
    callers = rows(terminal.wait_for("Called by").partition("  Calls")[0])
    expected = {stack[i - 1] for stack in qprof.folded()
                for i in range(1, len(stack)) if stack[i] == hottest}
    assert {row[2] for row in callers} == expected
    terminal.press("a")
    terminal.wait_for(rf"Self +Calls +{hottest}(.|\n)*% +[0-9a-fx]+:? +[a-z]+")
    terminal.press("?")
    terminal.wait_for("Sort by self or by total")
    terminal.press("i")
    terminal.wait_for("^ Sampler +direct")
    terminal.press(*["Left"] * 5, "r")
    terminal.wait_for(r"^qprof top  direct sampler, \d+ Hz, last 0\.\d s(.|\n)*/ filter")
    assert machine.owner.status() == "running"


def test_any_size_of_terminal_will_do(top, terminal):
    top()
    for columns, lines in [(1, 1), (3, 2), (200, 3), (12, 40)]:
        terminal.resize(columns, lines)
        terminal.press("End", "Enter", "PageDown", "i", "End", "Left", "Left", "Home")
        time.sleep(0.3)
    terminal.resize(40, 6)
    terminal.wait_for(r"\Aqprof top(.|\n)*>Self +Total +Function\n +[\d.]+%")
    terminal.resize(120, 30)
    terminal.wait_for(r"\A(.*\n){29}\? help.*q quit")


@pytest.mark.parametrize("ending", ["q", "C-c", signal.SIGTERM, signal.SIGABRT])
def test_the_terminal_is_given_back(top, terminal, machine, ending):
    before = modes(terminal)
    top()
    assert modes(terminal) != before
    if isinstance(ending, str):
        terminal.press(ending)
    else:
        shell = terminal.state("pane_pid")
        os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), ending)
    assert_given_back(terminal, before)
    assert machine.owner.status() == "running"


def test_ctrl_z_gives_back_the_terminal_and_the_guest(top, terminal, machine):
    before = modes(terminal)
    assert "Drift:" in top("--sampler", "gdb")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    assert_given_back(terminal, before)
    assert machine.owner.status() == "running"
    terminal.enter("fg")
    terminal.wait_for(ROW)
    terminal.press("q")
    assert_given_back(terminal, before)


def test_no_colour_and_no_control_codes(top, terminal, machine, qprof, tmp_path):
    qprof.run("record", "-k", machine.guest.elf, "--qmp", machine.qmp, "-d", 0.3)
    hottest = qprof.report()["functions"][0]["name"].encode()
    hostile = b"\x1b[31m\x04".ljust(len(hottest), b"x")[:len(hottest)]
    renamed = tmp_path / "renamed"
    renamed.write_bytes(machine.guest.elf.read_bytes().replace(hottest + b"\0", hostile + b"\0"))
    top(before=["env", "NO_COLOR=1"], elf=renamed)
    terminal.wait_for(r"\\x1[bB]\[")
    assert not re.search(COLOUR, terminal.screen(styled=True))


def test_a_started_guest_has_its_console_on_a_page(terminal, qprof, tmp_path):
    before = modes(terminal)
    terminal.enter(qprof.program, "top", "--interval", 0.2, "-d", 100, "--",
                   *qemu.command(bare.guest("recursion")))
    assert "plugin sampler" in terminal.wait_for(ROW)
    terminal.press("o")
    terminal.wait_for(r"from qprof.console\n(.*\n)*ready$")
    assert "ready" in (tmp_path / "qprof.console").read_text()
    terminal.press("q")
    assert_given_back(terminal, before)


def test_the_table_outlasts_a_host_command(top, terminal, qprof):
    top("--", "sleep", 1)
    terminal.wait_for("the command has ended")
    terminal.press("w", "Enter")
    terminal.wait_for("Wrote")
    assert qprof.report()["samples"]["total"] > 0


def test_a_pipe_gets_plain_tables(qprof, machine):
    result = qprof.run("top", "--qmp", machine.qmp, "-k", machine.guest.elf, "-d", 1.5,
                       "--interval", 0.5, "--limit", 3, "-o", qprof.data)
    assert 2 <= result.stdout.count("Self   Total") <= 3
    assert "\x1b" not in result.stdout
    assert re.findall(r"^Samples +(\d+)", result.stdout, re.M)[-1] == str(
        qprof.report()["samples"]["total"])


def test_a_pattern_that_never_matched_is_warned_of(qprof, machine):
    stderr = qprof.run("top", "--qmp", machine.qmp, "-k", machine.guest.elf, "-d", 0.3,
                       "--focus", ".", "--hide", "sys$read").stderr
    assert "--hide: no function" in stderr and "--focus" not in stderr


def test_tables_share_out_the_samples_or_keep_a_window(qprof, machine):
    def tables(*flags):
        result = qprof.run("top", "--qmp", machine.qmp, "--json", "-d", 2, "--interval", 0.4,
                           *flags)
        parts = re.findall(r"^\{.*?^\}$|^\{[^\n]*\}$", result.stdout, re.M | re.S)
        return [json.loads(part) for part in parts], result.stderr

    reports, messages = tables()
    assert f"sampler: {sum(report['samples']['total'] for report in reports)} samples" in messages
    reports, _ = tables("--window", 0.5)
    assert 0 < reports[-1]["seconds"] < 1.2


@pytest.mark.parametrize("flags", [
    ["--interval", "0"], ["--window", "soon"], ["--sort", "name"], ["--focus", "("],
    ["--console", "log"], ["--time", "1,2"], ["--event", "instructions"],
])
def test_a_bad_flag_is_named(qprof, flags):
    assert flags[0] in qprof.run("top", "--qmp", "absent", *flags, status=2).stderr


def test_a_command_that_fails_has_its_say(qprof):
    result = qprof.run("top", "--", "sh", "-c", "echo no such target; exit 2", status=1)
    assert "no such target" in result.stderr
