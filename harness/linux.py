"""Debian's own kernel, booted into a busybox shell script."""

import dataclasses
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.files import built, fetched
from harness.qemu import Guest

# By QEMU's name of the architecture: Debian's name, the console, the machine.
PLATFORMS = {
    "x86_64": ("amd64", "ttyS0", ()),
    "aarch64": ("arm64", "ttyAMA0", ("-M", "virt", "-cpu", "cortex-a57")),
}

INIT_PROLOGUE = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
"""

# The first read of random bytes spins in the scheduler, for longer on a busy host.
AWAIT_ENTROPY = "dd if=/dev/random of=/dev/null count=1 status=none\n"

# Kernel work of two kinds, in the background. $busy holds the processes.
BUSY_ON_TWO_CPUS = AWAIT_ENTROPY + """
taskset 1 dd if=/dev/urandom of=/dev/null bs=1M & busy=$!
taskset 2 dd if=/dev/zero of=/dev/null bs=1M & busy="$busy $!"
"""


def folder(arch: str = "x86_64", newest: bool = False) -> Path:
    """Holds vmlinuz, vmlinux, busybox and, for Debian 12's kernel, modules/ and debug-modules/."""
    return fetched("fetch-linux", PLATFORMS[arch][0], *(["newest"] if newest else []))


def link_address(elf: Path, symbol: str) -> int:
    table = subprocess.check_output(["nm", "--extern-only", elf], text=True)
    return next(int(line.split()[0], 16) for line in table.splitlines()
                if line.endswith(f" {symbol}"))


def _write_initramfs(output: Path, init: str, files: Mapping[str, Path]) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        for name in ("dev", "proc", "sys", "tmp"):
            (root / name).mkdir()
        for name, source in files.items():
            copy = root / name.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
        (root / "init").write_text(init)
        (root / "init").chmod(0o755)
        names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
        archive = subprocess.check_output(
            ["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"], input=names.encode(), cwd=root
        )
    output.write_bytes(archive)


def initramfs(init: str, files: Mapping[str, Path]) -> Path:
    """An archive of the script /init, and of `files` at the paths that are their keys."""
    return built(
        "initramfs.cpio",
        [init, *files, *files.values()],
        lambda output: _write_initramfs(output, init, files),
    )


def guest(
    script: str,
    files: Mapping[str, Path] | None = None,
    arch: str = "x86_64",
    kernel_options: str = "",
    newest: bool = False,
) -> Guest:
    """Runs `script` as init, with `files` at the paths that are their keys.

    The script prints the line "ready" when its workload begins. QEMU ends when the script does.
    The kernel is Debian 12's, or the `newest` of Debian's backports.
    """
    _, console, machine = PLATFORMS[arch]
    home = folder(arch, newest)
    init = f"{INIT_PROLOGUE}{script}\npoweroff -f\n"
    archive = initramfs(init, {"bin/busybox": home / "busybox", **(files or {})})
    arguments = (
        *machine, "-m", "256", "-kernel", str(home / "vmlinuz"), "-initrd", str(archive),
        # On a loaded host, the check that the timer ticks in time can fail and end the boot.
        "-append", f"console={console} quiet panic=-1 no_timer_check {kernel_options}",
    )
    return Guest(arch, home / "vmlinux", arguments, ready="^ready$")


def without_dwarf(whole: Guest) -> Guest:
    """Its vmlinux keeps only symbols, ORC and BTF, and is far quicker to read."""
    return dataclasses.replace(whole, elf=built(
        "vmlinux", [str(whole.elf)],
        lambda output: subprocess.check_call(["strip", "-g", whole.elf, "-o", output])))
