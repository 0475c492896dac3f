"""Builds the bare-metal test guest of tests/guests."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.files import ROOT, built
from harness.qemu import Guest

SOURCES = ROOT / "tests" / "guests"


@dataclass(frozen=True)
class Architecture:
    """How to build and boot the start-up code in tests/guests/NAME."""

    target: str  # clang's name for it.
    flags: tuple[str, ...]
    machine: tuple[str, ...]
    offset: int  # Where the guest runs, less where it is linked.
    folder: str = ""  # Instead of NAME, where architectures share their code.
    clang: str = "clang"
    options_address: int = 0  # Where the command line is loaded, if QEMU may not pass it on.


ARCHITECTURES = {
    "aarch64": Architecture(
        target="aarch64-linux-gnu",
        flags=("-mgeneral-regs-only", "-mno-outline-atomics", "-Wl,-Ttext=0x40200000"),
        machine=("-M", "virt,gic-version=2", "-cpu", "cortex-a53", "-m", "32"),
        offset=0xFFFFFF8000000000,
    ),
    "x86_64": Architecture(
        target="x86_64-linux-gnu",
        flags=("-mno-red-zone", "-mgeneral-regs-only", "-fcf-protection=none"),
        machine=("-m", "32"),
        offset=0xFFFFFFFF80100000,
        folder="x86",
    ),
    "i386": Architecture(
        target="i386-linux-gnu",
        # With arguments on the stack, clang would make no tail calls.
        flags=("-m32", "-mregparm=3", "-mgeneral-regs-only", "-fcf-protection=none"),
        machine=("-m", "32"),
        offset=0xC0100000,
        folder="x86",
    ),
    "arm": Architecture(
        target="armv7a-linux-gnueabi",
        flags=("-mcpu=cortex-a15", "-mfloat-abi=soft", "-Wl,-Ttext=0x40200000"),
        machine=("-M", "virt", "-cpu", "cortex-a15", "-m", "32"),
        offset=0x80000000,
    ),
    "riscv64": Architecture(
        target="riscv64-linux-gnu",
        flags=("-march=rv64imac", "-mabi=lp64", "-mno-relax", "-Wl,-Ttext=0x80200000"),
        machine=("-M", "virt", "-m", "64"),
        offset=0xFFFFFFBF80000000,
        folder="riscv",
    ),
    "riscv32": Architecture(
        target="riscv32-linux-gnu",
        flags=("-march=rv32imac", "-mabi=ilp32", "-mno-relax", "-Wl,-Ttext=0x80000000"),
        machine=("-M", "virt", "-m", "64", "-bios", "none"),
        offset=0x40000000,
        folder="riscv",
    ),
    "loongarch64": Architecture(
        target="loongarch64-linux-gnusf",
        flags=("-mfpu=none", "-Wl,-Ttext=0x200000"),
        machine=("-M", "virt", "-m", "1G"),
        offset=0x9000000000000000,
        clang="clang-19",
        options_address=0x1000000,
    ),
}

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
VARIANTS = {
    # Frame pointers and a symbol table, nothing else.
    "fp": ("-fno-omit-frame-pointer", *NO_TABLES),
    # No frame pointers; rules in .eh_frame, or in .debug_frame.
    "cfi": ("-fomit-frame-pointer", "-g", "-fasynchronous-unwind-tables", "-DGUEST_EH_FRAME"),
    "debug-frame": ("-fomit-frame-pointer", "-g", *NO_TABLES, "-DGUEST_DEBUG_FRAME"),
    # Frame pointers, lines and rules.
    "debug": ("-fno-omit-frame-pointer", "-g", *NO_TABLES, "-DGUEST_DEBUG_FRAME"),
}
# 32-bit Arm has tables of its own, and makes .eh_frame only on request.
ARM_VARIANTS = {
    **VARIANTS,
    "cfi": (*VARIANTS["cfi"], "-fdwarf-exceptions"),
    "exidx": ("-fomit-frame-pointer", "-funwind-tables"),
}

FLAGS = (
    "-std=gnu11", "-O2", "-Wall", "-Wextra", "-Werror", "-ffreestanding", "-fno-stack-protector",
    "-fPIE", "-nostdlib", "-static-pie", "-fuse-ld=lld", "-Wl,-z,norelro", "-Wl,--build-id",
)


def objdump(elf: Path) -> str:
    """The first of Debian's that knows the file's CPU, as qprof would choose."""
    is_loongarch = int.from_bytes(elf.read_bytes()[18:20], "little") == 258
    return "llvm-objdump-19" if is_loongarch else "llvm-objdump"


def build(
    variant: str = "debug",
    arch: str = "x86_64",
    compiler: str = "clang",
    flags: tuple[str, ...] = (),
) -> Path:
    """The guest's ELF file. The compiler "gcc" builds for x86 only."""
    architecture = ARCHITECTURES[arch]
    clang = [architecture.clang, f"--target={architecture.target}"]
    folder = SOURCES / (architecture.folder or arch)
    files = sorted([*SOURCES.glob("*.*"), *folder.glob("*.*")])
    variants = ARM_VARIANTS if arch == "arm" else VARIANTS
    command = [
        *(clang if compiler == "clang" else [compiler]),
        *FLAGS, *architecture.flags, *variants[variant], *flags,
        f"-I{SOURCES}", f"-Wl,-T,{SOURCES / 'guest.ld'}",
        *(str(file) for file in files if file.suffix in (".c", ".S")),
    ]
    return built(
        f"guest-{arch}-{variant}.elf",
        [*command, *files],
        lambda output: subprocess.check_call([*command, "-o", str(output)]),
    )


def guest(
    workload: str,
    variant: str = "debug",
    arch: str = "x86_64",
    compiler: str = "clang",
    flags: tuple[str, ...] = (),
    solo: bool = False,
) -> Guest:
    """The guest, set to run a workload of tests/guests/guest.h.

    With `solo`, it leaves every vCPU but the first parked in firmware.
    """
    elf = build(variant, arch, compiler, flags)
    options = f"workload={workload}" + (" cpus=solo" if solo else "")
    arguments = (*ARCHITECTURES[arch].machine, "-kernel", str(elf), "-append", options)
    if address := ARCHITECTURES[arch].options_address:
        text = built("options", [options], lambda output: output.write_text(options))
        arguments += ("-device", f"loader,file={text},addr={address:#x},force-raw=on")
    return Guest(arch, elf, arguments, ready="^panic:" if workload == "panic" else "^ready$")
