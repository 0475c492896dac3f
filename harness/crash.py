"""Builds tests/guests/crash, which takes a chosen fault with a chosen handler."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import bare
from harness.files import built
from harness.qemu import Guest


@dataclass(frozen=True)
class Board:
    arch: str  # As in qemu-system-ARCH.
    source: str
    base: int
    flags: tuple[str, ...]
    machine: tuple[str, ...]


RV64 = ("--target=riscv64-unknown-elf", "-march=rv64imac", "-mcmodel=medany", "-mno-relax")
RV32 = ("--target=riscv32-unknown-elf", "-march=rv32imac", "-mcmodel=medany", "-mno-relax")
VIRT = ("-M", "virt", "-m", "32")
BOARDS = {
    "riscv64": Board("riscv64", "riscv.S", 0x80000000, RV64, (*VIRT, "-bios", "none")),
    "riscv32": Board("riscv32", "riscv.S", 0x80000000, RV32, (*VIRT, "-bios", "none")),
    "opensbi": Board("riscv64", "riscv.S", 0x80200000, (*RV64, "-DSUPERVISOR"), VIRT),
    "aarch64": Board(
        "aarch64", "aarch64.S", 0x40200000,
        ("--target=aarch64-unknown-elf", "-mgeneral-regs-only"), (*VIRT, "-cpu", "cortex-a53"),
    ),
    "arm": Board(
        "arm", "arm.S", 0x40200000,
        ("--target=armv7a-none-eabi", "-mfloat-abi=soft"), (*VIRT, "-cpu", "cortex-a15"),
    ),
    "cortex-m": Board(
        "arm", "cortex_m.S", 0, ("--target=thumbv7m-none-eabi",), ("-M", "mps2-an385")
    ),
    "x86_64": Board(
        "x86_64", "x86.S", 0x100000, ("--target=x86_64-unknown-elf", "-mno-red-zone"), ("-m", "32")
    ),
    "i386": Board("i386", "x86.S", 0x100000, ("--target=i386-unknown-elf",), ("-m", "32")),
}


def guest(board_name: str, fault: str, handler: str, flags: tuple[str, ...] = ("-g",)) -> Guest:
    """`fault` and `handler` are the endings of the names in crash.h. It has no console."""
    board = BOARDS[board_name]
    folder = bare.SOURCES / "crash"
    sources = [folder / "crash.c", folder / board.source]
    compiler = [
        "clang", *board.flags, "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fno-pic",
        "-fno-asynchronous-unwind-tables", *flags,
        f"-DFAULT=FAULT_{fault.upper()}", f"-DHANDLER=HANDLER_{handler.upper()}",
    ]
    linker = ["ld.lld", f"--defsym=BASE={board.base}", "-T", str(folder / "crash.ld")]

    def build(output: Path) -> None:
        objects = [output.with_name(f"{source.name}.o") for source in sources]
        for source, target in zip(sources, objects):
            subprocess.check_call([*compiler, "-c", source, "-o", target])
        subprocess.check_call([*linker, *objects, "-o", output])

    elf = built("crash.elf", [*compiler, *linker, *sorted(folder.iterdir())], build)
    return Guest(board.arch, elf, (*board.machine, "-kernel", str(elf)), ready="")
