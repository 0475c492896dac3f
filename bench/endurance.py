"""Records Debian's kernel for a long time, and checks that the end is as good as the start."""

import argparse
import os
import re
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.measure import print_table
from harness import exec_loop, linux, qemu, sampling
from harness.process import Argument
from harness.qprof import Qprof

RATE = 10_000
CPUS = 2
# Processes that come and go keep bringing new address spaces and new stacks.
SCRIPT = """
echo ready
while true; do
    dd if=/dev/urandom of=/tmp/data bs=4k count=500 status=none
    gzip -1 < /tmp/data | md5sum > /dev/null
    find /sys/devices /proc/1 > /dev/null 2>&1
    rm /tmp/data
    sleep 0.1
done
"""


@dataclass(frozen=True)
class Usage:
    """What the recorder has used so far."""

    own_mib: float  # Allocated, or shared with the plugin. The kernel can drop the rest.
    peak_mib: float  # With the parts of files that it has mapped.
    cpu_seconds: float


def usage(pid: int) -> Usage:
    status = Path(f"/proc/{pid}/status").read_text()
    mib = {key: int(kib) / 1024 for key, kib in re.findall(r"(\w+):\s+(\d+) kB", status)}
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    cpu_seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return Usage(mib["RssAnon"] + mib["RssShmem"], mib["VmHWM"], cpu_seconds)


def record(
    qprof: Qprof, guest: qemu.Guest, cpus: int, seconds: int, *flags: Argument
) -> list[Usage]:
    """Returns the recorder's usage, second by second."""
    plugin = sampling.qemu_flags(qprof, "plugin")
    limit = seconds + 300
    usages = []
    with qemu.Machine(guest, "11.1", smp=cpus, extra=plugin, limit=limit) as machine:
        with qprof.start("record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", "plugin",
                         "-d", seconds, *flags, limit=limit) as recorder:
            recorder.stderr.wait_for("sampling with")
            start = time.monotonic()
            for second in range(seconds - 1):
                time.sleep(max(start + second - time.monotonic(), 0))
                usages.append(usage(recorder.pid))
            if recorder.wait() != 0 or machine.owner.status() != "running":
                sys.exit(recorder.stderr.text)
    return usages


def missed(goals: dict[str, bool]) -> list[str]:
    return [goal for goal, met in goals.items() if not met]


def samples(qprof: Qprof, seconds: int) -> list[str]:
    """At a high rate, no sample goes missing."""
    usages = record(qprof, linux.guest(SCRIPT), CPUS, seconds, "-F", RATE)
    report = qprof.report()
    counts = report["samples"]
    due = round(report["seconds"] * RATE * CPUS)
    first, last = (sampling.whole_share(qprof.report("--time", span))
                   for span in (",30", f"{seconds - 30},"))
    print_table(("Measure", "Result"), [
        ("Seconds", f"{report['seconds']:.1f}"),
        ("Samples due, taken and lost", f"{due:,}, {counts['total']:,}, {counts['lost']:,}"),
        ("Whole stacks, first and last 30 s", f"{first:.1%}, {last:.1%}"),
        ("Recorder's own MiB, at 30 s and at the end",
         f"{usages[30].own_mib:.0f}, {usages[-1].own_mib:.0f}"),
        ("File, MiB", f"{qprof.data.stat().st_size / 2**20:.1f}"),
    ])
    return missed({
        "no sample is missing":
            not counts["lost"] and report["complete"]
            and counts["total"] + counts["stolen"] + counts["missed"] >= 0.999 * due,
    })


def programs(qprof: Qprof, seconds: int) -> list[str]:
    """Processes that come and go keep their names, at a steady cost."""
    root = exec_loop.write_sysroot(qprof.folder / "sysroot")
    usages = record(qprof, exec_loop.guest(), 1, seconds, "--symbol-dir", root)
    first, last = (qprof.report("--by", "image", "--mode", "user", "--time", span)
                   for span in (",60", f"{seconds - 60},"))
    with_file = [exec_loop.share_with_file(report) for report in (first, last)]
    cores = [(span[-1].cpu_seconds - span[0].cpu_seconds) / (len(span) - 1)
             for span in (usages, usages[-60:])]
    durations = []
    variants: list[list[Argument]] = [[], ["--symbol-dir", root]]
    for flags in variants:
        start = time.monotonic()
        qprof.run("report", *flags)
        durations.append(time.monotonic() - start)
    print_table(("Measure", "Result"), [
        ("Samples taken and lost", f"{last['samples']['total']:,}, {last['samples']['lost']:,}"),
        ("User samples with their file, first and last minute",
         f"{with_file[0]:.2%}, {with_file[1]:.2%}"),
        ("Whole user stacks, first and last minute",
         f"{sampling.whole_share(first):.1%}, {sampling.whole_share(last):.1%}"),
        ("Recorder's cores, overall and in the last minute", f"{cores[0]:.2f}, {cores[1]:.2f}"),
        ("Recorder's own MiB, at 30 s and at the end",
         f"{usages[30].own_mib:.0f}, {usages[-1].own_mib:.0f}"),
        ("Its peak MiB, with mapped files", f"{usages[-1].peak_mib:.0f}"),
        ("File, MiB", f"{qprof.data.stat().st_size / 2**20:.1f}"),
        ("Seconds to report, and with --symbol-dir", f"{durations[0]:.1f}, {durations[1]:.1f}"),
        *(("Warning", warning) for warning in last["warnings"]),
    ])
    return missed({
        "99% of the last minute's user samples have their file": with_file[1] >= 0.99,
        "the recorder takes under a quarter of a core": max(cores) < 0.25,
        "the recorder takes under 300 MB": usages[-1].peak_mib * 2**20 < 300e6,
        "no sample is lost": not last["samples"]["lost"],
    })


CHECKS = {"samples": samples, "programs": programs}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.endurance", description=__doc__)
    parser.add_argument("check", nargs="?", choices=CHECKS, help="only this one")
    parser.add_argument("--minutes", type=int, default=20, help="for each (default 20)")
    arguments = parser.parse_args()
    if arguments.minutes < 1:
        parser.error("--minutes must be at least 1")
    goals = []
    for name in [arguments.check] if arguments.check else CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            goals += CHECKS[name](Qprof(Path(folder)), arguments.minutes * 60)
    if goals:
        sys.exit("\n".join(f"missed: {goal}" for goal in goals))


if __name__ == "__main__":
    main()
