"""Usage: python3 -m harness.fuzz SECONDS [NAME...]

Builds the libFuzzer targets of tests/fuzz, and runs each for that long.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.files import BUILD, ROOT
from harness.fuzz_seeds import SEEDS

FOLDER = BUILD / "fuzz"
# The sources that each target instruments. Whatever else it calls comes from the ordinary build.
SOURCES = {
    "recording": [
        "recording/piece.c", "profile/load*.c", "profile/store.c", "base/text.c", "base/labels.c",
    ],
    "views": [
        "profile/*.c", "base/text.c", "export/*.c", "html/*.c", "annotate/annotation*.c",
        "annotate/code_*.c", "diff/*.c", "view/display_names.c", "view/report*.c", "view/summary.c",
        "view/task_lines.c", "selection/trap_table.c", "coverage/*.c", "tasks/waits.c",
        "selection/off_cpu.c", "selection/wait_table.c", "view/chart.c", "view/*_output.c",
    ],
    "gdb_packet": ["qemu/gdb/gdb_packet.c"],
    "target_xml": ["qemu/gdb/target_xml.c"],
    "register_dump": [
        "qemu/qmp/register_dump.c", "arch/arm/*_cpu.c", "arch/x86/x86.c", "arch/riscv/riscv.c",
    ],
    "orc": ["arch/x86/orc.c"],
    "cfi": ["unwind/tables/cfi.c", "unwind/tables/cfi_[ep]*.c", "object/cfi_entry.c",
            "unwind/rules/rule.c"],
    "exidx": ["arch/arm/exidx.c", "unwind/rules/rule.c"],
    "expr": ["object/btf.c", "expr/compiler.c", "expr/scope.c", "expr/program.c",
             "expr/task_query.c"],
    "code": [
        "arch/*/*decode.c", "arch/x86/encoding.c", "arch/arm/arm_isa.c", "arch/isa.c",
        "arch/*/tools.c", "arch/x86/retpoline.c", "unwind/rules/[cmps]*.c",
        "arch/arm/code_layout.c", "object/code_sweep.c", "object/function_bounds.c",
    ],
    "pe": ["object/pe/pe_file.c", "object/pe/pdata.c", "arch/x86/unwind_info.c",
           "arch/arm/xdata.c"],
    "pdb_text": ["object/pe/pdb.c"],
    "mtree": ["qemu/qmp/mtree.c", "qemu/ram/ram_[bs]*.c", "base/ram_map.c"],
    "line_table": ["object/dwarf/line_table.c", "object/dwarf/line_files.c"],
    "symbol_map": [
        "base/text_decoder.c", "object/map/*.c", "object/symbol_table.c",
        "object/assembly_labels.c",
    ],
}
PACKAGES = ["glib-2.0", "json-c", "libdw", "libelf", "liblzma", "libzstd", "zlib"]
FLAGS = [
    "-std=gnu11", "-D_GNU_SOURCE", "-O1", "-gline-tables-only", "-fuse-ld=lld",
    '-DQPROF_VERSION="fuzz"', "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all",
    "-Wl,--allow-multiple-definition",  # A target's stand-ins come first, and so win.
]
LIMITS = ["-rss_limit_mb=1024", "-malloc_limit_mb=256", "-timeout=20", "-max_len=8192"]
# ASan cannot see into GLib's own allocator. A warning from GLib is a misuse of it.
ENVIRONMENT = {"G_SLICE": "always-malloc", "G_DEBUG": "fatal-warnings"}


def build(name: str) -> Path:
    FOLDER.mkdir(exist_ok=True)
    matches = [sorted((ROOT / "src").glob(pattern)) for pattern in SOURCES[name]]
    if not all(matches):
        raise ValueError(f"a pattern for {name} matches no file")
    sources = [path for paths in matches for path in paths]
    # The library changes with any source or header that it is made from.
    inputs = [BUILD / "libqprof-core.a", Path(__file__), *(ROOT / "tests/fuzz").iterdir()]
    newest = max(path.stat().st_mtime for path in inputs)
    if (FOLDER / name).exists() and (FOLDER / name).stat().st_mtime > newest:
        return FOLDER / name
    packages = subprocess.check_output(["pkg-config", "--cflags", "--libs", *PACKAGES], text=True)
    subprocess.run(
        ["clang", *FLAGS, f"-I{ROOT}/src", "-o", FOLDER / name, ROOT / f"tests/fuzz/{name}.c",
         *sources, BUILD / "libqprof-core.a", *packages.split(), "-liberty"],
        check=True,
    )
    return FOLDER / name


def run(name: str, corpus: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """Adds to the corpus. An input that fails is saved beside the fuzzer."""
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed)
    return subprocess.run(
        [build(name), *LIMITS, f"-artifact_prefix={FOLDER / name}-", *options, corpus],
        env=os.environ | ENVIRONMENT, capture_output=True, text=True, errors="replace",
    )


def survives(name: str, seconds: int) -> bool:
    result = run(name, FOLDER / "corpus" / name, f"-max_total_time={seconds}")
    lines = result.stderr.splitlines()
    shown = lines[-80:] if result.returncode else lines[-2:]
    print("\n".join(f"{name}: {line}" for line in shown), flush=True)
    return result.returncode == 0


def main() -> int:
    seconds, *names = sys.argv[1:] or [""]
    if not seconds.isdecimal() or int(seconds) == 0 or set(names) - set(SOURCES):
        sys.exit(f"{__doc__}The names are: {' '.join(SOURCES)}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda name: survives(name, int(seconds)), names or SOURCES))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
