"""Records a running guest with a named sampler, for as long as it takes to get enough samples."""

import contextlib
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from typing import Any

from harness import qemu, truth
from harness.process import Argument
from harness.qprof import Qprof

PATIENCE_SECONDS = 60


def qemu_flags(qprof: Qprof, sampler: str) -> list[str]:
    """What a Machine needs as `extra` for that sampler."""
    if sampler != "plugin":
        return []
    flags = shlex.split(qprof.run("qemu-args").stdout)
    return flags[flags.index("-plugin"):][:2]


def version_for(sampler: str, turn: int) -> str:
    """The QEMUs that the sampler works on, in turn."""
    versions = qemu.PLUGIN_VERSIONS if sampler == "plugin" else qemu.VERSIONS
    return versions[turn % len(versions)]


@contextlib.contextmanager
def recording(
    qprof: Qprof, machine: qemu.Machine, sampler: str, *flags: Argument, qmp: Argument | None = None
) -> Iterator[None]:
    """Samples throughout the `with` block, as fast as a guest can bear."""
    pace = [] if sampler == "plugin" else ["--max-pause", "50"]
    target: tuple[Argument, ...] = ("-k", machine.guest.elf, "--qmp", qmp or machine.qmp)
    qprof.data.unlink(missing_ok=True)
    with qprof.start("record", *target, "--sampler", sampler, *pace, *flags) as record:
        record.stderr.wait_for("sampling with|counting calls")
        try:
            yield
        except Exception as error:
            error.add_note(f"record said:\n{record.stderr.text}")
            raise
        record.send_signal(signal.SIGINT)
        if record.wait() != 0:
            raise AssertionError(f"record failed:\n{record.stderr.text}")


def wait_for_report(qprof: Qprof, enough: Callable[[Any], bool]) -> Any:
    """Reads the growing recording until its report is enough."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    report = None
    while time.monotonic() < deadline:
        time.sleep(0.22)  # The file is written five times a second.
        if qprof.data.exists() and enough(report := qprof.report()):
            return report
    raise TimeoutError(f"the recording got no further than {str(report)[:4000]}")


def record_samples(qprof: Qprof, machine: qemu.Machine, sampler: str, count: int) -> None:
    """At least that many, however busy the host is."""
    with recording(qprof, machine, sampler):
        wait_for_report(qprof, lambda report: total_of(report) >= count)


def check_phases(
    qprof: Qprof, machine: qemu.Machine, sampler: str, count: int, bound: float
) -> None:
    """Records the phases guest, of whose samples no more than `bound` may be misplaced.

    The guest's own account includes the time that a busy host steals from it. That is mostly noise,
    which shrinks as the recording grows, so this goes on past `count` samples while patience lasts.
    But a thread also loses its core more often in the phases that take QEMU's lock. The account is
    off by that, so the bound grows a little with the stolen share.
    """
    with recording(qprof, machine, sampler, "-F", 10000 if sampler == "plugin" else 5000):
        start = time.monotonic()
        while True:
            report = wait_for_report(qprof, lambda report: total_of(report) >= count)
            misplaced = truth.misplaced(qprof.folded(), truth.timing(machine.serial, start))
            if misplaced <= bound + 0.03 * stolen_share(report):
                return
            if time.monotonic() > start + PATIENCE_SECONDS:
                raise AssertionError(f"{misplaced:.1%} are misplaced, of {report['samples']}")


def total_of(report: Any) -> int:
    return int(report["samples"]["total"])


def stolen_share(report: Any) -> float:
    samples = report["samples"]
    return float(samples["stolen"] / (samples["stolen"] + samples["missed"] + samples["total"]))


def whole_share(report: Any) -> float:
    return float(report["stacks"]["whole"] / report["samples"]["selected"])


def self_shares(report: Any) -> dict[str, float]:
    """Each function's own share of a JSON report's samples, highest first."""
    shares: dict[str, float] = {}
    selected = report["samples"]["selected"]
    for row in report["functions"]:
        shares[row["name"]] = shares.get(row["name"], 0) + row["self"] / selected
    return shares
