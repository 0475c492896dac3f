"""Builds the programs of tests/guests/board for the memories of a 32-bit Arm board."""

import subprocess
from dataclasses import dataclass

from harness import bare
from harness.files import built
from harness.qemu import Guest


@dataclass(frozen=True)
class Board:
    machine: str  # As for -M.
    target: str  # clang's name for its CPU.
    code: int
    data: int


def guest(board: Board, program: str = "spin") -> Guest:
    """It has no console, so there is no line to wait for."""
    folder = bare.SOURCES / "board"
    files = [folder / f"{program}.c", folder / "board.ld"]
    command = [
        "clang", f"--target={board.target}-none-eabi", "-O2", "-g", "-Wall", "-Wextra", "-Werror",
        "-ffreestanding", "-fomit-frame-pointer", "-nostdlib", "-fuse-ld=lld", f"-Wl,-T,{files[1]}",
        f"-Wl,-n,--defsym=CODE={board.code:#x},--defsym=DATA={board.data:#x}", str(files[0]),
    ]
    elf = built(
        f"board-{program}.elf",
        [*command, *files],
        lambda output: subprocess.check_call([*command, "-o", str(output)]),
    )
    return Guest("arm", elf, ("-M", board.machine, "-kernel", str(elf)), ready="")
