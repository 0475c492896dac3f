"""A short seeded run of each fuzzer. `make fuzz` makes the long ones."""

import pytest

from harness import fuzz

RUNS = 10000


@pytest.mark.parametrize("name", fuzz.SOURCES)
def test_a_parser_survives_mutated_input(name, tmp_path):
    result = fuzz.run(name, tmp_path, "-seed=1", f"-runs={RUNS}")
    assert result.returncode == 0, result.stderr[-6000:]
    assert f"Done {RUNS} runs" in result.stderr
    # Inputs are kept only if they reach new code, which they cannot if the parser is not reached.
    assert len(list(tmp_path.iterdir())) > 20
