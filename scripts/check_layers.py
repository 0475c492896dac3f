"""Checks the floor plan: includes point one way, between folders and between the files of one.

A folder may include only from those listed before it. docs/internals/architecture.md says what
each one is for.
"""

import graphlib
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_C_FILES = 22

ORDER = """
    base host host/hold arch
    object object/dwarf object/elf object/map object/pe
    expr
    placement
    unwind/rules unwind/tables unwind
    channel shadow
    qemu/cli qemu/rsp qemu/qmp qemu/libvirt qemu/guard qemu/gdb qemu/ram qemu/launch qemu qemu/vcpu
    recording
    sampler sampler/socket sampler/held sampler/direct sampler/plugin sampler/kvm
    session
    profile tasks selection merge
    view annotate coverage diff export html
    cmd/common cmd/top cmd
    plugin/api plugin/capture plugin
    arch/x86 arch/arm arch/riscv arch/loongarch arch/opaque
""".split()


def folder_of(path: Path) -> str:
    return path.parent.relative_to(ROOT).as_posix().removeprefix("src/")


def includes_of(path: Path) -> Iterator[Path]:
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        beside = (path.parent / name).resolve()
        yield beside if beside.exists() else ROOT / "src" / name


def find_faults(sources: list[Path]) -> Iterator[str]:
    sizes = Counter(folder_of(path) for path in sources if path.suffix == ".c")
    for folder, count in sizes.items():
        if count > MAX_C_FILES:
            yield f"{folder} has {count} C files, over {MAX_C_FILES}; split it by job"
    for folder in sorted({*map(folder_of, sources)} - {*ORDER}):
        yield f"{folder} has no place in the order; give it one in {Path(__file__).name}"

    rank = {folder: index for index, folder in enumerate(ORDER)}
    # A header and the C file of the same name are one module.
    uses = defaultdict(set)
    for path in sources:
        for included in includes_of(path):
            if rank.get(folder_of(included), 0) > rank.get(folder_of(path), len(ORDER)):
                yield (f"{path.relative_to(ROOT)} includes {included.relative_to(ROOT)}, "
                       "which comes later in the order")
            elif included.with_suffix("") != path.with_suffix(""):
                uses[path.with_suffix("")].add(included.with_suffix(""))
    while cycle := find_cycle(uses):
        yield "a cycle of includes: " + " -> ".join(str(path.relative_to(ROOT)) for path in cycle)
        uses[cycle[0]].remove(cycle[1])


def find_cycle(uses: dict[Path, set[Path]]) -> list[Path]:
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


def main() -> None:
    sources = sorted(path for top in ("src", "plugin") for path in (ROOT / top).rglob("*.[ch]"))
    if faults := list(find_faults(sources)):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
