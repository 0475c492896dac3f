"""A wrong file is called wrong, by its kind, and the right one is suggested if it lies nearby."""

import bz2
import gzip
import lzma
import shutil
import subprocess

import pytest

from harness import bare, linux
from harness.qemu import Guest, Machine
from harness.qprof import Qprof

LOADER = """
.section .text
.long 0x1badb002, 0, -0x1badb002
.globl _start
_start: hlt
jmp _start
"""


@pytest.fixture(scope="module")
def machine():
    with Machine(bare.guest("recursion")) as running:
        yield running


@pytest.fixture(scope="module")
def nameless(machine, tmp_path_factory):
    """A recording of the guest, made with a file that names none of it."""
    qprof = Qprof(tmp_path_factory.mktemp("nameless"))
    qprof.run("record", "--qmp", machine.qmp, "-k", "/bin/true", "-d", 0.3)
    return qprof.data


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def stale_build():
    return bare.build(flags=("-falign-functions=64", "-fcf-protection=branch"))


def link_loader(output, extra=""):
    subprocess.run(["clang", "-m32", "-nostdlib", "-static", "-fuse-ld=lld", "-o", output,
                    "-xassembler", "-"], input=LOADER + extra, text=True, check=True)


def header(offset, magic):
    return bytes(offset) + magic + bytes(4096)


def linker_map(elf, linker):
    subprocess.run(["clang", "-nostdlib", f"-fuse-ld={linker}", "-Wl,-Map=map", "-xassembler", "-"],
                   cwd=elf.parent, input=LOADER, text=True, check=True)
    return elf.with_name("map").read_bytes()


def head_of_linux(arch):
    with (linux.folder(arch) / "vmlinuz").open("rb") as file:
        return file.read(65536)


KINDS = {
    "a bzImage": lambda elf: head_of_linux("x86_64"),
    "an arm64 Image": lambda elf: head_of_linux("aarch64"),
    "a RISC-V Image": lambda elf: header(0x38, b"RSC\5"),
    "a zImage": lambda elf: header(0x24, (0x016F2818).to_bytes(4, "little")),
    "a uImage": lambda elf: header(0, (0x27051956).to_bytes(4, "big")),
    "an ISO": lambda elf: header(16 * 2048, b"\1CD001"),
    "a disk image": lambda elf: header(510, b"\x55\xaa"),
    "compressed with gzip": lambda elf: gzip.compress(elf.read_bytes()),
    "compressed with xz": lambda elf: lzma.compress(elf.read_bytes()),
    "compressed with bzip2": lambda elf: bz2.compress(elf.read_bytes()),
    "compressed with zstd": lambda elf: subprocess.check_output(["zstd", "-c", elf]),
    "a linker's map": lambda elf: linker_map(elf, "bfd"),
    "a linker's map, which qprof does not read": lambda elf: linker_map(elf, "lld"),
    "for another CPU": lambda elf: bare.build(arch="aarch64").read_bytes(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_named_with_the_right_file(qprof, machine, nameless, tmp_path, kind):
    put(machine.guest.elf, tmp_path / "vmlinux")
    wrong = "arch/x86/boot/image"
    (tmp_path / wrong).parent.mkdir(parents=True)
    (tmp_path / wrong).write_bytes(KINDS[kind](tmp_path / "vmlinux"))
    before = qprof.run("record", "--qmp", machine.qmp, "-k", wrong, "-d", 1, status=1).stderr
    assert f"{wrong} is {kind}" in before and "may be the right one: try -k vmlinux" in before
    after = qprof.run("report", "-i", nameless, "-k", wrong, status=1).stderr
    assert f"{wrong} is {kind}" in after and "that ran: use -k vmlinux" in after


@pytest.mark.parametrize("place", ["os.elf", "Build/x86_64/Kernel/os", "target/none/release/os"])
def test_a_stale_build_leads_to_the_one_that_ran(qprof, machine, nameless, tmp_path, place):
    put(stale_build(), tmp_path / "old/kernel")
    put(stale_build(), tmp_path / "old/vmlinux")  # A likelier name, but the wrong content.
    put(machine.guest.elf, tmp_path / place)
    result = qprof.run("report", "-i", nameless, "-k", "old/kernel")
    assert "another build" in result.stderr and f"use -k {place}" in result.stderr
    assert "recursion_bottom" not in result.stdout


def test_a_file_that_does_not_match_is_not_suggested(qprof, nameless, tmp_path):
    put(stale_build(), tmp_path / "vmlinux")
    (tmp_path / "bzImage").write_bytes(head_of_linux("x86_64"))
    assert "nearby" not in qprof.run("report", "-i", nameless, "-k", "bzImage", status=1).stderr


def test_a_file_that_was_given_is_not_suggested(qprof, machine, nameless, tmp_path):
    put(machine.guest.elf, tmp_path / "vmlinux")
    put(stale_build(), tmp_path / "old")
    (tmp_path / "bzImage").write_bytes(head_of_linux("x86_64"))
    for command in ("report", "-i", nameless), ("record", "--qmp", machine.qmp):
        error = qprof.run(*command, "-k", "bzImage", "-k", "./vmlinux", status=1).stderr
        assert "bzImage is" in error and "nearby" not in error
    warnings = qprof.run("report", "-i", nameless, "-k", "old", "-k", "vmlinux@0x1000").stderr
    assert "it ran at offset" in warnings and "nearby" not in warnings


def test_a_wrapper_with_the_kernel_inside(qprof, machine, tmp_path):
    put(machine.guest.elf, tmp_path / "Kernel_shared_object")
    link_loader(tmp_path / "Kernel", f'.section .kernel,"a"\n.incbin "{machine.guest.elf}"\n')
    result = qprof.run("record", "--qmp", machine.qmp, "-k", "Kernel", "-d", 0.3)
    assert "Kernel is a boot wrapper" in result.stderr
    assert "use -k Kernel_shared_object" in result.stderr


def test_a_small_loader(qprof, machine, nameless, tmp_path):
    (tmp_path / "Prekernel").mkdir()
    link_loader(tmp_path / "Prekernel/loader")
    arguments = "report", "-i", nameless, "-k", "Prekernel/loader"
    assert "a boot loader, or another kernel" in qprof.run(*arguments).stderr
    put(machine.guest.elf, tmp_path / "Kernel")
    warnings = qprof.run(*arguments).stderr
    assert "is only a boot loader" in warnings and "use -k Kernel" in warnings


def test_qemus_kernel_is_a_boot_image(qprof, boot, tmp_path):
    guest = bare.guest("recursion", arch="riscv64")
    put(guest.elf, tmp_path / "os.elf")
    subprocess.check_call(["llvm-objcopy", "-O", "binary", "os.elf", "os.bin"], cwd=tmp_path)
    flat = tuple(str(tmp_path / "os.bin") if argument == str(guest.elf) else argument
                 for argument in guest.arguments)
    machine = boot(Guest(guest.arch, guest.elf, flat, ready=guest.ready))
    messages = qprof.run("record", "--qmp", machine.qmp, "-d", 0.3).stderr
    assert "os.bin is not an ELF file" in messages and "try -k os.elf" in messages
    assert "which QEMU booted" in messages and "use -k os.elf" in messages


@pytest.mark.parametrize("change", ["rebuilt", "deleted"])
def test_names_and_lines_outlive_the_file(qprof, machine, tmp_path, change):
    put(machine.guest.elf, tmp_path / "kernel")
    qprof.run("record", "--qmp", machine.qmp, "-k", "kernel", "-d", 0.3)

    def views():
        return qprof.folded("--inline"), qprof.run("report", "--by", "line").stdout

    before = views()
    assert "recursion_bottom" in before[1] and "recursion.c:" in before[1]
    if change == "rebuilt":
        put(stale_build(), tmp_path / "kernel")
    else:
        (tmp_path / "kernel").unlink()
    assert views() == before


def test_a_half_written_file_is_called_damaged(qprof, tmp_path):
    whole = bare.build().read_bytes()
    size = len(whole)
    sections = subprocess.check_output(["readelf", "-SW", bare.build()], text=True)
    symbols = int(sections.partition("SYMTAB")[2].split()[1], 16)
    table = int.from_bytes(whole[40:48], "little")
    without_sections = whole[:40] + bytes(8) + whole[48:60] + bytes(4) + whole[64:]
    halves = [
        *(whole[:end] for end in (2, 40, size // 2, size - 1)),
        *(whole[:end].ljust(size, b"\0") for end in (24, size // 2, size - 64)),
        bytes(64) + whole[64:],
        whole[:symbols].ljust(table, b"\0") + whole[table:],
        without_sections[:5000],
    ]
    for number, half in enumerate(halves):
        (tmp_path / "kernel").write_bytes(half)
        assert "damaged" in qprof.run("symbolize", "-k", "kernel", "0x1", status=1).stderr, number
