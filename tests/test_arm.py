"""What 32-bit Arm alone has: Thumb, calls between the two encodings, and .ARM.exidx."""

import pytest

from harness import bare, sampling, truth

ARM, THUMB = "-marm", "-mthumb"
QEMUS = {"plugin": "11.1", "gdb": "7.2"}
SAMPLES = {"plugin": 2000, "gdb": 100}


def record(boot, qprof, guest, sampler, method):
    machine = boot(guest, QEMUS[sampler], extra=sampling.qemu_flags(qprof, sampler))
    with sampling.recording(qprof, machine, sampler, "--call-graph", method):
        sampling.wait_for_report(
            qprof, lambda report: report["samples"]["total"] >= SAMPLES[sampler]
        )
    return qprof.folded()


@pytest.mark.parametrize("sampler", QEMUS)
@pytest.mark.parametrize("encoding, variant, method", [
    (THUMB, "fp", "fp"),
    (THUMB, "cfi", "dwarf"),
    (THUMB, "exidx", "dwarf"),
    (ARM, "exidx", "dwarf"),
])
def test_stacks_are_true(boot, qprof, encoding, variant, method, sampler):
    guest = bare.guest("calls", variant, "arm", flags=(encoding,))
    assert truth.true_share("calls", record(boot, qprof, guest, sampler, method)) >= 0.99


@pytest.mark.parametrize("encoding, variant", [(THUMB, "fp"), (THUMB, "exidx"), (ARM, "exidx")])
def test_stacks_go_through_the_fault_stub(boot, qprof, encoding, variant):
    guest = bare.guest("phases", variant, "arm", flags=(encoding,))
    stacks = record(boot, qprof, guest, "plugin", "auto")
    handling = {stack: count for stack, count in stacks.items() if "fault_handle" in stack}
    assert truth.true_share("phases", handling) >= 0.97


def test_a_function_that_drops_its_link_register_gets_its_one_caller(boot, qprof):
    # Without asynchronous tables, clang does not save it in a function that never returns.
    stacks = record(boot, qprof, bare.guest("calls", "debug-frame", "arm"), "plugin", "auto")
    root = ("_start", "guest_main", "calls_run")
    assert truth.share(stacks, lambda stack: stack[:3] == root) == 1
