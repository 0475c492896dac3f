"""Builds tests/guests/firmware, which runs from the PC's reset vector."""

import subprocess
from pathlib import Path

from harness.bare import SOURCES
from harness.files import built
from harness.qemu import Guest


def guest(arch: str = "x86_64", flags: tuple[str, ...] = ()) -> Guest:
    source = SOURCES / "firmware" / "firmware.S"
    command = [
        "clang", f"--target={arch}-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld",
        "-Wl,-Ttext=0xf0000,--build-id=none", *flags, str(source),
    ]
    inputs: list[str | Path] = [*command, source, SOURCES / "assembly.inc"]
    elf = built("firmware.elf", inputs, lambda to: subprocess.check_call([*command, "-o", to]))
    rom = built(
        "firmware.rom",
        inputs,
        lambda to: subprocess.check_call(["objcopy", "-O", "binary", "-j", ".text", elf, to]),
    )
    return Guest(arch, elf, ("-m", "16", "-bios", str(rom)), ready="^ok$")
