"""A short seeded run of each fuzzer. `make fuzz` makes the long ones."""

import pytest

from harness import fuzz

RUNS = 10000
# These do much with each input: every view, or thousands of steps round a loop.
FEWER_RUNS = {"views": 1500, "code": 1500}


@pytest.mark.timeout(600)  # The views take long to compile with sanitizers.
@pytest.mark.parametrize("name", fuzz.SOURCES)
def test_a_parser_survives_mutated_input(name, tmp_path):
    runs = FEWER_RUNS.get(name, RUNS)
    result = fuzz.run(name, tmp_path, "-seed=1", f"-runs={runs}")
    assert result.returncode == 0, result.stderr[-6000:]
    assert f"Done {runs} runs" in result.stderr
    # Inputs are kept only if they reach new code, which they cannot if the parser is not reached.
    assert len(list(tmp_path.iterdir())) > len(fuzz.SEEDS[name]) + 10
