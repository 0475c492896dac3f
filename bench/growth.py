"""How merge, diff and placing grow with their input, and the size of a real recording."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench import endurance, goals
from bench.measure import Effort, alternate, print_table, ratios, spread, usage_of
from bench.scale import MAX_GROWTH, bytes_by_piece
from harness import exec_loop, linux, qemu, synthetic
from harness.qprof import Qprof

PAGE_PIECE = 4


def growth_row(
    qprof: Qprof, case: str, small: Sequence[str | Path], large: Sequence[str | Path], rounds: int
) -> tuple[str, ...]:
    usages = alternate((tuple(small), tuple(large)),
                       lambda arguments: usage_of([qprof.program, *arguments]), rounds)
    before, after = ([each.cpu_seconds for each in side] for side in usages.values())
    return (case, spread(before, ".2f"), spread(after, ".2f"),
            goals.at_most(f"{case}, growth", ratios(after, before), MAX_GROWTH, ".1f"))


def print_growth(qprof: Qprof, pages: Path, root: Path, effort: Effort) -> None:
    small = synthetic.write_recording(qprof.folder / "small", 100_000, 5_000)
    large = synthetic.write_recording(qprof.folder / "large", 1_000_000, 50_000)
    merged, tenfold = qprof.folder / "merged", qprof.folder / "tenfold"
    qprof.run("merge", "-o", tenfold, *[pages] * 10)
    place = ("report", "--symbol-dir", root)
    print(f"CPU seconds; median (range). The goal is {MAX_GROWTH} times.\n")
    print_table(("Command", "Base", "Tenfold", "Ratio"), (
        growth_row(qprof, "merge", ("merge", "-o", merged, small, small),
                   ("merge", "-o", merged, large, large), effort.rounds),
        growth_row(qprof, "diff", ("diff", small, small), ("diff", large, large), effort.rounds),
        growth_row(qprof, "report --symbol-dir", (*place, pages), (*place, tenfold), effort.rounds),
    ))


def print_boot(qprof: Qprof) -> None:
    guest = linux.guest("echo ready")
    qprof.run("record", "-k", guest.elf, "--stop-on", "Power down", "--",
              *qemu.command(guest, "11.1"), "-no-shutdown")
    size = goals.at_most("a boot, MB", qprof.data.stat().st_size / 1e6, 2.4, ".1f")
    print(f"\nA recording of Linux's boot takes {size} MB, of which "
          f"{bytes_by_piece(qprof.data)[PAGE_PIECE] / 1e6:.1f} are pages of code.")


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        # The first seconds go to reading the kernel's tables.
        usages = endurance.record(qprof, exec_loop.guest(), 1, round(6 * effort.seconds))[3:]
        cores = (usages[-1].cpu_seconds - usages[0].cpu_seconds) / (len(usages) - 1)
        print("On a loop that starts programs, the recorder takes "
              f"{goals.at_most('recorder, cores', cores, 0.1, '.2f')} of a core.\n")
        pages = qprof.data.rename(qprof.folder / "pages")
        print_growth(qprof, pages, exec_loop.write_sysroot(qprof.folder / "sysroot"), effort)
        print_boot(qprof)
