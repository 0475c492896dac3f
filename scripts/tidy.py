"""Usage: tidy.py BUILD FILE...

Runs clang-tidy on the files in parallel, skipping those that passed before and have not changed.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SEMANTIC_FLAGS = ("-I", "-isystem", "-D", "-U", "-std=", "-ffreestanding", "-pthread")
GUEST_ARCHITECTURES = ("x86_64", "i386", "aarch64", "arm", "riscv64", "riscv32")
# Guests that x86-64 cannot compile, though their folder names no CPU.
OTHER_CPUS = {
    "aarch32_traps.c": "arm", "lower_mode.c": "aarch64", "trap_frame.c": "aarch64",
    "timer.c": "riscv64",
}


def meson_flags(build: Path) -> dict[Path, list[str]]:
    """The flags that decide what each file means, without those that only gcc knows."""
    entries = json.loads((build / "compile_commands.json").read_text())
    return {
        (build / entry["file"]).resolve(): [
            word for word in shlex.split(entry["command"]) if word.startswith(SEMANTIC_FLAGS)
        ]
        for entry in entries
    }


def guest_flags(source: Path) -> list[str]:
    """What Meson does not build runs in a guest: on x86-64, unless its folder names another CPU."""
    arch = source.parent.name if source.parent.name in GUEST_ARCHITECTURES else "x86_64"
    if source.parent.name == "small":
        arch = OTHER_CPUS.get(source.name, arch)
    folders = [folder for folder in source.parents if ROOT in folder.parents]
    return [f"--target={arch}-linux-gnu", "-std=gnu11", "-ffreestanding"] + [
        f"-I{folder}" for folder in folders
    ]


def fingerprint(source: Path, flags: list[str], build: Path) -> str:
    """Covers the file, its headers with their comments, and the settings that apply to it."""
    expanded = subprocess.run(
        ["clang", "-E", "-C", "-dD", *flags, source], cwd=build, capture_output=True
    )
    digest = hashlib.sha256(expanded.stdout + expanded.stderr + source.read_bytes())
    for folder in source.parents:
        if (folder / ".clang-tidy").exists():
            digest.update((folder / ".clang-tidy").read_bytes())
    return digest.hexdigest()


def passes(source: Path, flags: list[str], build: Path) -> bool:
    stamp = build / "tidy-passed" / fingerprint(source, flags, build)
    if stamp.exists():
        return True
    # The analyzer's default budget of paths takes ten times as long, and finds little more.
    budget = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=10000"]
    result = subprocess.run(
        ["clang-tidy", "--quiet", str(source), "--", *flags, *budget],
        cwd=build, capture_output=True, text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    stamp.parent.mkdir(exist_ok=True)
    stamp.touch()
    return True


def main() -> int:
    build, *sources = (Path(argument).resolve() for argument in sys.argv[1:])
    known = meson_flags(build)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        checks = [
            pool.submit(passes, source, known.get(source) or guest_flags(source), build)
            for source in sources
        ]
    return 0 if all(check.result() for check in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
