"""Builds qprof and its plugin for arm64, against the root that scripts/fetch-kvm-host unpacks."""

import fcntl
import subprocess
from pathlib import Path

from harness.files import BUILD, ROOT, fetched


def sysroot() -> Path:
    return fetched("fetch-kvm-host", "arm64") / "root"


def compiler() -> list[str]:
    return ["aarch64-linux-gnu-gcc", f"--sysroot={sysroot()}"]


def _cross_file() -> str:
    libraries = sysroot() / "usr/lib/aarch64-linux-gnu"
    return f"""
[binaries]
c = {compiler()}
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'

[properties]
sys_root = '{sysroot()}'
pkg_config_libdir = ['{libraries}/pkgconfig', '{sysroot()}/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
"""


def _run(*command: str | Path) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise RuntimeError(f"the build for arm64 failed:\n{result.stdout[-4000:]}")


def build() -> Path:
    """Brings the build up to date, and gives its folder. Not optimizing halves the time."""
    folder = BUILD / "arm64"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "build.ninja").exists():
            (folder / "cross.ini").write_text(_cross_file())
            _run("meson", "setup", "--cross-file", folder / "cross.ini", "-Doptimization=0",
                 "-Ddebug=false", "-Dwerror=true", folder, ROOT)
        _run("ninja", "-C", folder, "qprof", "qprofiler", "qprof-plugin.so")
    return folder
