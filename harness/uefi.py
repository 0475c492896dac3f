"""Builds tests/guests/uefi/app.c, and boots it under Debian's UEFI firmware."""

import shutil
import subprocess
from pathlib import Path

from harness import bare
from harness.qemu import Guest

SOURCE = bare.SOURCES / "uefi/app.c"
MACHINES = {
    "x86_64": ("BOOTX64.EFI", "-bios /usr/share/ovmf/OVMF.fd"),
    "aarch64": ("BOOTAA64.EFI",
                "-M virt -cpu cortex-a57 -bios /usr/share/qemu-efi-aarch64/QEMU_EFI.fd"),
}
# Where the names are: the flags for the compiler, and for the linker.
VARIANTS = {
    "pdb": ("-g -gcodeview", "/debug"),
    "dwarf": ("-gdwarf-4", "/debug:dwarf"),
    "symbols": ("", "/debug:symtab"),
    "exports": ("", "/export:outer /export:efi_main"),
}


def build(folder: Path, arch: str = "x86_64", variant: str = "pdb", extra: int = 0) -> Path:
    """As app.efi in that folder. Another `extra` makes another build."""
    folder.mkdir(exist_ok=True)
    compiling, linking = VARIANTS[variant]
    subprocess.check_call([
        "clang", f"--target={arch}-unknown-windows", "-O2", "-Wall", "-Werror", "-ffreestanding",
        "-fno-stack-protector", "-mno-stack-arg-probe", "-funwind-tables", "-fno-unroll-loops",
        f"-DEXTRA={extra}", *compiling.split(), "-c", SOURCE, "-o", "app.o",
    ], cwd=folder)
    subprocess.check_call(["lld-link", "/subsystem:efi_application", "/entry:efi_main",
                           *linking.split(), "/out:app.efi", "app.o"], cwd=folder)
    return folder / "app.efi"


def guest(app: Path, disk: Path, arch: str = "x86_64") -> Guest:
    """`disk` is a new folder, which becomes the boot disk."""
    name, machine = MACHINES[arch]
    (disk / "EFI/BOOT").mkdir(parents=True)
    shutil.copy(app, disk / "EFI/BOOT" / name)
    drive = f"if=virtio,format=raw,readonly=on,file=fat:{disk}"
    return Guest(arch, app, (*machine.split(), "-m", "256", "-drive", drive), ready="starting Boot")
