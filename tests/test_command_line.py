"""What every command shares: help, usage errors and a standard output that fails."""

import json
import os
import re
import subprocess

import pytest


def test_every_listed_command_has_help(qprof):
    listing = qprof.run("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    names = [line.split()[0] for line in listing.splitlines()]
    assert "report" in names
    for name in names:
        text = qprof.run("help", name).stdout
        assert f"qprof {name} " in text
        assert qprof.run(name, "--help").stdout == text


def test_completion_offers_the_choices_that_each_option_accepts(qprof):
    commands = json.loads(qprof.run("--describe").stdout)["qprof"]["commands"]
    choices = {(name, option["name"]): option["choices"] for name, command in commands.items()
               for group in command["groups"].values() for option in group
               if option["kind"] == "choice"}
    assert ("export", "format") in choices
    needed = {"diff": ["old.data", "new.data"], "export": ["-f", "svg"], "latency": ["main"]}
    for (name, flag), offered in choices.items():
        refusal = qprof.run(name, *needed.get(name, []), f"--{flag}=nonsense", status=2).stderr
        assert re.search(r"(?:one of:|choose from) (.*)", refusal)[1].split(", ") == offered


def test_version(qprof):
    assert re.fullmatch(r"qprof \d+\.\d+\.\d+\n", qprof.run("--version").stdout)


@pytest.mark.parametrize("arguments, message", [
    ([], "Usage:"),
    (["reprot"], "did you mean `qprof report`"),
    (["\x1b[2Jnothing-like-it"], r"'\x1b[2Jnothing-like-it' is not a command"),
    (["flamegraph"], "did you mean `qprof html`"),
    (["-k", "Kernel"], "a command must come before '-k'"),
    (["record", "-d", "1", "-kKernel", "qemu", "-m", "1"], "if 'qemu' begins a command, put `--`"),
    (["record", "-d", "1", "-g"], "-g; see `qprof record --help`"),
    (["report", "--colour"], "qprof report --help"),
    (["report", "--focus"], "--focus"),
    (["report", "--focus", "("], "--focus"),
    (["report", "--sort", "name"], "self, total"),
    (["report", "--by", "file"], "function, line, address, image, cpu"),
    (["report", "--mode", "idle"], "all, kernel, user"),
    (["report", "--limit", "-1"], "--limit: '-1'"),
    (["report", "-C2-1"], "-C: '2-1'"),
    (["report", "-C", ""], "-C: ''"),
    (["report", "--time", "1"], "FROM,TO"),
    (["report", "--time", "2,1"], "must end after it starts"),
    (["report", "--time", "nan,"], "'nan' is not a time"),
    (["report", "--time", ",1e30"], "too long"),
    (["report", "--tree", "--by", "line"], "leave out --by line"),
    (["report", "--tree", "--min-percent", "nan"], "from 0 to 100"),
    (["report", "one.data", "two.data"], "reads one recording"),
    (["export"], "folded"),
    (["export", "-fgif"], "-f: 'gif'"),
])
def test_wrong_usage(qprof, arguments, message):
    result = qprof.run(*arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("arguments, path", [
    (["-i", "größe.data"], "größe.data"),
    (["-i", os.fsdecode(b"\xff.data")], r"\xff.data"),
    (["-iglued.data"], "glued.data"),
    (["-i", "-Cvalue.data"], "-Cvalue.data"),
    (["--", "-iafter.data"], "-iafter.data"),
])
def test_arguments_arrive_as_typed(qprof, arguments, path):
    assert path in qprof.run("report", *arguments, status=1, env={"LC_ALL": "C"}).stderr


def version_into(qprof, **options):
    return subprocess.run(
        [qprof.program, "--version"], stderr=subprocess.PIPE, text=True, timeout=30, **options
    )


def test_full_output_fails(qprof):
    with open("/dev/full", "w") as full:
        result = version_into(qprof, stdout=full)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_closed_output_fails(qprof):
    result = version_into(qprof, preexec_fn=lambda: os.close(1))
    assert result.returncode == 1
    assert "standard output" in result.stderr


def test_reader_that_left_is_no_failure(qprof):
    reader, writer = os.pipe()
    os.close(reader)
    result = version_into(qprof, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, "")
