"""Records Debian's kernel for a long time, and checks that no sample goes missing."""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import print_table
from harness import linux, qemu, sampling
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


def own_memory_mib(pid: int) -> float:
    match = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match[1]) / 1024


def record(qprof: Qprof, seconds: int) -> list[float]:
    """Returns the recorder's own memory, second by second."""
    guest = linux.guest(SCRIPT)
    flags = sampling.qemu_flags(qprof, "plugin")
    limit = seconds + 300
    memory = []
    with qemu.Machine(guest, "11.1", smp=CPUS, extra=flags, limit=limit) as machine:
        with qprof.start("record", "-k", guest.elf, "--qmp", machine.qmp, "--sampler", "plugin",
                         "-F", RATE, "-d", seconds, limit=limit) as recorder:
            recorder.stderr.wait_for("sampling with")
            for _ in range(seconds - 1):
                memory.append(own_memory_mib(recorder.pid))
                time.sleep(1 - time.monotonic() % 1)
            if recorder.wait() != 0 or machine.owner.status() != "running":
                sys.exit(recorder.stderr.text)
    return memory


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.endurance", description=__doc__)
    parser.add_argument("--minutes", type=int, default=20, help="how long (default 20)")
    seconds = parser.parse_args().minutes * 60
    if seconds < 1:
        parser.error("--minutes must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        memory = record(qprof, seconds)
        report = qprof.report()
        samples = report["samples"]
        due = round(report["seconds"] * RATE * CPUS)
        first, last = (sampling.whole_share(qprof.report("--time", span))
                       for span in (",30", f"{seconds - 30},"))
        print_table(("Measure", "Result"), [
            ("Seconds", f"{report['seconds']:.1f}"),
            ("Samples due, taken and lost", f"{due:,}, {samples['total']:,}, {samples['lost']:,}"),
            ("Whole stacks, first and last 30 s", f"{first:.1%}, {last:.1%}"),
            ("Recorder's own MiB, at 30 s and at the end", f"{memory[30]:.0f}, {memory[-1]:.0f}"),
            ("File, MiB", f"{qprof.data.stat().st_size / 2**20:.1f}"),
        ])
    if samples["lost"] or not report["complete"] or samples["total"] < 0.999 * due:
        sys.exit("samples are missing")


if __name__ == "__main__":
    main()
