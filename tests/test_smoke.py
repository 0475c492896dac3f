"""From a guest to its stacks, on the QEMU that Debian ships. `make check` runs this."""

import pytest

from harness import bare, sampling, truth


@pytest.mark.parametrize("sampler", ["direct", "gdb", "qmp"])
def test_a_running_guest_gives_its_true_stack(boot, qprof, sampler):
    sampling.record_samples(qprof, boot(bare.guest("recursion"), "7.2"), sampler, 30)
    stacks = qprof.folded()
    assert max(stacks, key=stacks.get) == truth.RECURSION_STACK
