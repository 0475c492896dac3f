"""Modules in Debian's kernel: tcrypt's init code times a hash that another module provides."""

import json
import lzma
import shlex
from pathlib import Path

import pytest

from harness import linux, truth

HASH_FOREVER = """
insmod /sha3_generic.ko
echo "text at $(cat /sys/module/sha3_generic/sections/.text)"
echo ready
insmod /tcrypt.ko mode=300 alg=sha3-256 sec=60
"""
MODULES = ("sha3_generic", "tcrypt")
ENTRY = {"x86_64": "entry_SYSCALL_64", "aarch64": "el0t_64_sync"}
# tcrypt's init function has two names, and lies in .init.text, apart from the rest of its code.
CALLERS = ("do_init_module", "do_one_initcall", "init_module", "do_test", "test_ahash_speed_common")


def boot_hashing(boot, qprof, arch):
    crypto = linux.folder(arch) / "modules/crypto"
    files = {f"{name}.ko": crypto / f"{name}.ko" for name in MODULES}
    guest = linux.guest(HASH_FOREVER, files, arch)
    return boot(guest, "10.0", extra=shlex.split(qprof.run("qemu-args").stdout)[2:])


def install(root, arch):
    """Lays the modules out as a distribution does: compressed, with debug files elsewhere."""
    home = linux.folder(arch)
    tree, debug_tree = root / "lib/modules/6.1", root / "usr/lib/debug/lib/modules/6.1"
    tree.mkdir(parents=True)
    debug_tree.mkdir(parents=True)
    for name in MODULES:
        module = (home / f"modules/crypto/{name}.ko").read_bytes()
        (tree / f"{name}.ko.xz").write_bytes(lzma.compress(module))
        (debug_tree / f"{name}.ko").symlink_to(home / f"debug-modules/crypto/{name}.ko")
    return [tree / f"{name}.ko.xz" for name in MODULES]


def assert_hash_reaches_the_system_call(qprof, arch):
    hashing = {stack: count for stack, count in qprof.folded().items() if "keccakf" in stack[-1]}
    assert sum(hashing.values()) >= 50

    def is_true(stack):
        frames = (name.removesuffix("_after_hwframe") for name in stack)
        return all(call in frames for call in (ENTRY[arch], *CALLERS))

    assert truth.share(hashing, is_true) >= 0.98, hashing


@pytest.mark.parametrize("arch", ENTRY)
def test_modules_get_names_lines_and_callers(boot, qprof, tmp_path, arch):
    home = linux.folder(arch)
    machine = boot_hashing(boot, qprof, arch)
    text_at = int(machine.serial.wait_for(r"text at (0x[0-9a-f]+)")[1], 16)
    record = ("record", "-k", home / "vmlinux", "--qmp", machine.qmp, "-F", 2000, "-d", 1)
    sha3, tcrypt = install(tmp_path, arch)
    given = ("-k", sha3, "-k", tcrypt)

    qprof.run(*record, *given, "-k", home / "modules/crypto/wp512.ko")

    assert_hash_reaches_the_system_call(qprof, arch)
    report = qprof.report()
    assert int(report["images"][1]["offset"], 16) == text_at
    assert report["images"][3]["offset"] is None
    [warning] = [text for text in report["warnings"] if ".ko" in text]
    assert "wp512.ko matches none" in warning
    hottest = report["functions"][0]
    assert hottest["name"].startswith("keccakf")
    assert hottest["file"].endswith("crypto/sha3_generic.c")
    code = json.loads(qprof.run("annotate", "--json", "crypto_sha3_update").stdout)["rows"]
    # On arm64 a call to the kernel may go through the module's PLT, which has no names.
    callee = "memcpy>" if arch == "x86_64" else "keccakf"
    assert any(callee in (row["text"] or "") for row in code), code
    assert any(row["calls"] and (row["file"] or "").endswith("sha3_generic.c") for row in code)
    # keccakf exists only as inlined code.
    assert any(stack[-2:] == ("keccakf", "keccakf_round") for stack in qprof.folded("--inline"))
    assert not any("keccakf" in stack for stack in qprof.folded())

    qprof.run(*record, "--symbol-dir", home / "modules", "--symbol-dir", home / "debug-modules")
    assert_hash_reaches_the_system_call(qprof, arch)
    report = qprof.report()
    assert report["functions"][0]["file"].endswith("crypto/sha3_generic.c")
    found = sorted(Path(image["path"]).stem for image in report["images"][1:])
    assert found == list(MODULES)

    # With no frame pointers to fall back on, the modules' own tables must serve.
    for method in ("orc", "dwarf") if arch == "x86_64" else ():
        qprof.run(*record, *given, "--call-graph", method)
        assert_hash_reaches_the_system_call(qprof, arch)
