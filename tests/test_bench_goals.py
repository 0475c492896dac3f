"""`make bench` fails, and says why, when a benchmark misses a goal or does not finish."""

import pytest

import bench.__main__ as runner
from bench import goals


def meets(effort):
    print(goals.at_least("speed", [0.5, 0.98, 1.0], 0.97, ".2f"))


def misses(effort):
    print(goals.at_most("misplaced", 0.03, 0.02, ".0%"))


def breaks(effort):
    goals.at_least("speed", [0.5, 0.6, 1.0], 0.97, ".2f")
    raise TimeoutError


@pytest.fixture
def run(monkeypatch):
    def run_sections(*sections):
        monkeypatch.setattr(runner, "BENCHMARKS", {each.__name__: each for each in sections})
        monkeypatch.setattr("sys.argv", ["bench"])
        runner.main()

    return run_sections


def test_a_goal_is_met_by_the_median(run, capsys):
    run(meets)
    assert "\n0.98 (0.50 to 1.00)\n" in capsys.readouterr().out


def test_every_miss_is_listed(run, capsys):
    with pytest.raises(SystemExit) as ending:
        run(breaks, meets, misses)
    assert ending.value.code.splitlines() == [
        "Goals missed:",
        "- breaks: speed: 0.60 (0.50 to 1.00); the goal is at least 0.97",
        "- breaks: did not finish (TimeoutError)",
        "- misses: misplaced: 3%; the goal is at most 2%",
    ]
    assert "**3%**" in capsys.readouterr().out
