"""Builds tests/guests/loader, which moves itself in memory as a boot loader does."""

import subprocess

from harness import bare
from harness.files import built
from harness.qemu import Guest

OFFSET = 0x01234000  # Where it ends up, less where it is linked.


def guest(arch: str) -> Guest:
    """For "arm" or "aarch64". It has no console, so there is no line to wait for."""
    architecture = bare.ARCHITECTURES[arch]
    folder = bare.SOURCES / "loader"
    files = sorted(folder.iterdir())
    command = [
        "clang", f"--target={architecture.target}", *bare.FLAGS, *architecture.flags,
        *bare.VARIANTS["debug"], f"-I{bare.SOURCES}", f"-Wl,-T,{folder / 'loader.ld'}",
        "-Wl,-z,notext,--export-dynamic",
        *(str(file) for file in files if file.suffix in (".c", ".S")),
    ]
    elf = built(
        f"loader-{arch}.elf",
        [*command, *files, bare.SOURCES / "assembly.inc"],
        lambda output: subprocess.check_call([*command, "-o", str(output)]),
    )
    return Guest(arch, elf, (*architecture.machine, "-kernel", str(elf)), ready="")
