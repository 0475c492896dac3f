"""Holds sampled stacks against the shadow stack of the same moment, and lists how they differ.

    make bench BENCH=audit                                  Debian's kernel, with real programs
    make bench BENCH='audit -- -k kernel -d 10 -- qemu-system-riscv64 ...'    any guest

What follows the first `--` goes to `qprof record`.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import goals
from bench.measure import Effort, print_table
from harness import exec_loop, linux, qemu
from harness.process import Argument
from harness.qprof import Qprof

GOAL = 0.001
EXAMPLES = 4
INNER_FRAMES = 4

# busybox's own programs, which are all that the arm64 guest has.
APPLETS = """
while true; do
    /bin/ls -l /bin /dev | /bin/sort | /bin/grep -c root
    /bin/gzip < /bin/busybox | /bin/sha256sum
    /bin/dd if=/dev/zero of=/tmp/file bs=4k count=500 status=none
done > /dev/null
"""


@dataclass(frozen=True)
class Audit:
    whole: Counter[str]  # The sampled stacks that claim to be, by the shadow stack's verdict.
    cut: Counter[str]

    @property
    def false_share(self) -> float:
        differing = sum(n for verdict, n in self.whole.items() if not verdict.startswith("agrees"))
        return differing / self.whole.total()


def verdicts(qprof: Qprof, *filters: str) -> Counter[str]:
    rows = qprof.report("--by-label", "witness", *filters)["by_label"]
    return Counter({row["text"]: row["self"] for row in rows if row["text"]})


def read_audit(qprof: Qprof) -> Audit:
    """Of a recording that was made with --witness."""
    return Audit(verdicts(qprof, "--ignore", "[cut]"), verdicts(qprof, "--focus", "[cut]"))


def examples(qprof: Qprof, verdict: str) -> str:
    ends: Counter[str] = Counter()
    for stack, count in qprof.folded("--label", f"witness={verdict}").items():
        ends[" < ".join(reversed(stack[-INNER_FRAMES:]))] += count
    return "\n".join(f"{count:8}  {text}" for text, count in ends.most_common(EXAMPLES))


def print_audit(title: str, arguments: Sequence[Argument], folder: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        reader = Qprof(Path(temporary))
        Qprof(folder).run("record", "--witness", "-o", reader.data, *arguments, limit=3600)
        found = read_audit(reader)
        print(f"{title}:\n")
        names = [name for name, _ in (found.whole + found.cut).most_common()]
        print_table(
            ("The shadow stack", "Whole stacks", "Cut stacks"),
            [(name, f"{found.whole[name]:,}", f"{found.cut[name]:,}") for name in names],
        )
        share = goals.at_most(f"{title}, false", found.false_share, GOAL, ".3%")
        print(f"\nOf the whole stacks, {share} differ.\n")
        for name in names:
            if not name.startswith("agrees"):
                print(f"{name}:\n{examples(reader, name)}\n")


def run_on(arguments: Sequence[str]) -> None:
    print_audit("The guest", arguments, Path.cwd())


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = exec_loop.write_sysroot(Path(temporary) / "root")
        arm64 = linux.guest(f"{linux.AWAIT_ENTROPY}echo ready{APPLETS}", arch="aarch64")
        for guest, folder in (exec_loop.guest(), root), (arm64, linux.folder("aarch64")):
            arguments: list[Argument] = [
                "-k", guest.elf, "--symbol-dir", folder, "--start-on", guest.ready,
                "-d", 5 * effort.seconds, "--", *qemu.command(guest, "11.1", 2),
            ]
            print_audit(f"Debian's kernel on {guest.arch}", arguments, Path(temporary))
