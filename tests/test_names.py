"""Which function an address counts as: assembly's labels, aliases, folded code and languages."""

import json
import re
import subprocess

import pytest

from harness import qemu
from harness.waiting import wait_until


def run(folder, command):
    return subprocess.run(command.split(), cwd=folder, text=True, check=True,
                          stdout=subprocess.PIPE, timeout=30).stdout


def addresses(folder, elf="kernel"):
    rows = (line.split() for line in run(folder, f"llvm-nm --defined-only {elf}").splitlines())
    return {row[2]: int(row[0], 16) for row in rows}


def real_frames(qprof, places, elf="kernel"):
    """For each key, the real function's frame at its address; None if it has no name."""
    output = qprof.run("symbolize", "--json", "-k", elf, *map(hex, places.values()), status=None)
    chains = [json.loads(line)["frames"] for line in output.stdout.splitlines()]
    return {key: chain[-1] if chain else None for key, chain in zip(places, chains, strict=True)}


def assert_names(qprof, expected, elf="kernel", symbols="kernel"):
    """`expected` maps a symbol to the function that its address is to count as."""
    known = addresses(qprof.folder, symbols)
    frames = real_frames(qprof, {symbol: known[symbol] for symbol in expected}, elf)
    assert {symbol: frame and frame["name"] for symbol, frame in frames.items()} == expected


NASM_GUEST = """
bits 32
global _start, sys$read, sys$pread, clear_end
%macro delay 1
    mov edx, %1
%%again:
    dec edx
    jnz %%again
%endmacro

section .text
    dd 0x1badb002, 0, -0x1badb002
_start:
    mov esp, stack_top
.forever:
    call sys$read
    call clear
    call in_boot
    call in_data
    jmp .forever
sys$read:
sys$pread:
    push ebx
    mov ebx, 20
.next:
    call mix
    dec ebx
    jnz .next
    pop ebx
    ret
clear:
    push esi
    push edi
    mov ecx, 200
plain_loop:
    dec ecx
    jnz plain_loop
    jmp [.table]
.table:
    dd plain_loop.done
plain_loop.done:
    pop edi
    pop esi
    ret
clear_end:
mix:
    delay 10
    ret

section .boot align=4096
in_boot:
    push ebx
    delay 200
    pop ebx
    ret

section .data align=4096
counter: dd 0
in_data:
    push ebx
    mov ebx, [counter]
    delay 200
    pop ebx
    ret

section .bss align=4096
variable: resd 1024
stack_top:
"""


def assemble_nasm(folder):
    (folder / "src").mkdir()
    (folder / "src/guest.asm").write_text(NASM_GUEST)
    run(folder, "nasm -f elf32 -g src/guest.asm -o guest.o")
    run(folder, "ld -m elf_i386 -z noseparate-code -Ttext=0x101000 guest.o -o kernel")


def test_a_nasm_guest_has_whole_functions_in_any_section(qprof, browser, tmp_path):
    assemble_nasm(tmp_path)
    guest = qemu.Guest("i386", tmp_path / "kernel", ("-kernel", "kernel"), "")
    qprof.run("record", "-k", "kernel", "--start-at", "in_boot", "-d", 0.5, "--",
              *qemu.command(guest, "11.1"))
    assert set(qprof.folded()) - {("_start",)} == {
        ("_start", "sys$pread"), ("_start", "sys$pread", "mix"), ("_start", "clear"),
        ("_start", "in_boot"), ("_start", "in_data")}

    # The recording holds the aliases itself, and so does a merge.
    (tmp_path / "kernel").unlink()
    qprof.run("merge", "-o", "merged.data", "qprof.data", "qprof.data")
    under_read = {("_start", "sys$pread"), ("_start", "sys$pread", "mix")}
    for data in "qprof.data", "merged.data":
        assert set(qprof.folded("-i", data, "--focus", "sys$read")) == under_read
    assert not under_read & set(qprof.folded("--ignore", "sys$read"))
    assert ("_start", "mix") in qprof.folded("--hide", "sys$read")
    peek, = qprof.report("--peek", "sys$read")["peek"]
    assert (peek["name"], peek["aliases"]) == ("sys$pread", ["sys$read"])
    assert "Also named sys$read" in qprof.run("report", "--peek", "sys$read").stdout
    # The label at the end of `clear` is no name of the function after it.
    assert set(qprof.folded("--focus", "clear")) == {("_start", "clear")}

    for command in (["report"], ["export", "-f", "folded"], ["html", "-o", "page.html"],
                    ["diff", "qprof.data", "merged.data"]):
        stderr = qprof.run(*command, "--hide", "sys$read", "--hide", "sys$write").stderr
        assert re.findall(r"--hide: no function .* matches '(.*)'", stderr) == ["sys$write"]

    qprof.run("html", "-o", "page.html")
    with browser.open(tmp_path / "page.html", "search=sys%24read") as page:
        matched = page.call("innerText", "#matched").replace(",", "")
    assert str(peek["total"]) in re.findall(r"[\d.]+", matched)


def test_nasm_labels_without_a_recording(qprof, tmp_path):
    assemble_nasm(tmp_path)
    assert_names(qprof, {"_start.forever": "_start", "plain_loop": "clear", "clear_end": "mix",
                         "plain_loop.done": "clear", "in_boot": "in_boot", "in_data": None})
    frame = real_frames(qprof, {"mix": addresses(tmp_path)["mix"]})["mix"]
    assert frame["file"] == str(tmp_path / "src/guest.asm")
    (tmp_path / "kernel.map").write_text(run(tmp_path, "nm kernel"))
    macro_label = min(addresses(tmp_path).items(), key=lambda row: (row[0][:3] != "..@", row[1]))[0]
    assert_names(qprof, {"_start.forever": "_start", "clear_end": "mix", macro_label: "mix"},
                 "kernel.map")


# Per target: a call, a jump, a conditional branch and a return.
INSTRUCTIONS = {
    "x86_64": ("call", "jmp", "jne", "ret"),
    "aarch64": ("bl", "b", "b.ne", "ret"),
    "armv7a": ("bl", "b", "bne", "bx lr"),
    "thumbv7m": ("bl", "b", "bne", "bx lr"),
    "riscv64": ("call", "j", "bnez a0,", "ret"),
}
PLAIN_LABELS = """
.globl _start
_start: nop
again: {call} delay
    {call} falls_through
    {branch} skip
    {jump} check
body: nop
check: {branch} body
skip: {jump} again
    .p2align 5
delay: nop
    {branch} delay
    {ret}
falls_through: nop
second_entry: nop
    {branch} second_entry
    {call} second_entry
    {jump} tail_called
tail_called: {ret}
    .p2align 5
stuck_handler: {jump} stuck_handler
first_stub: {branch} common
    {ret}
second_stub: nop
common: nop
.spin: {branch} .spin
    {ret}
.handler: {ret}
"""


@pytest.mark.parametrize("target", INSTRUCTIONS)
def test_plain_labels_are_told_apart_by_the_code(qprof, tmp_path, target):
    call, jump, branch, ret = INSTRUCTIONS[target]
    source = PLAIN_LABELS.format(call=call, jump=jump, branch=branch, ret=ret)
    (tmp_path / "a.s").write_text(source)
    relax = "-mno-relax" if target == "riscv64" else ""
    run(tmp_path, f"clang --target={target}-none-elf {relax} -c a.s")
    run(tmp_path, "ld.lld a.o -o kernel")
    inner = dict.fromkeys(["again", "body", "check", "skip"], "_start") | {".spin": "common"}
    functions = ["delay", "falls_through", "second_entry", "tail_called", "stuck_handler",
                 "first_stub", "second_stub", "common", ".handler"]
    assert_names(qprof, inner | {name: name for name in functions})


def test_the_label_that_begins_code_wins_over_an_end(qprof, tmp_path):
    ends = ["first_end", "EndOf_Second", "thirdEnd", "__irq_text_start", "after"]
    source = ".globl _start\n_start: ret\n.globl " + ", ".join(ends[:-1]) + "\n"
    source += "".join(f"{end}:\nzone{i}: ret\n" for i, end in enumerate(ends))
    (tmp_path / "a.s").write_text(source)
    run(tmp_path, "gcc -nostdlib -static a.s -o kernel")
    assert_names(qprof, {end: f"zone{i}" for i, end in enumerate(ends)})


def test_a_function_among_variables_has_its_name_and_lines(qprof, tmp_path):
    (tmp_path / "a.c").write_text("volatile int sink = 1;\n"
                                  '__attribute__((section(".fast"), noinline))\n'
                                  "void fast(void) { sink++; }\n"
                                  "void _start(void) { fast(); }\n")
    run(tmp_path, "gcc -g -O1 -nostdlib -static a.c -o kernel")
    run(tmp_path, "objcopy --set-section-flags .fast=alloc,load,data,contents kernel")
    assert re.search(r"\.fast .* WA ", run(tmp_path, "readelf -SW kernel"))
    known = addresses(tmp_path)
    frames = real_frames(qprof, {name: known[name] for name in ("fast", "sink")})
    assert (frames["fast"]["name"], frames["fast"]["line"], frames["sink"]) == ("fast", 3, None)


TWIN = """__attribute__((noinline)) int {name}(int n) {{
    for (int i = 0; i < n; i++)
        sink += i;
    return sink;
}}
"""
TWINS = {"a.c": ["middle", "zeta", "beta"], "b.c": ["omega", "alpha"]}


def folded_frames(qprof, tmp_path, compiler, linker):
    for file, names in TWINS.items():
        (tmp_path / file).write_text("".join(TWIN.format(name=name) for name in names))
    (tmp_path / "sink.h").write_text("extern volatile int sink;")
    (tmp_path / "start.s").write_text(".globl _start, sink\n_start: ret\n.bss\nsink: .long 0\n")
    run(tmp_path, f"{compiler} -O1 -ffunction-sections -fno-pic -include sink.h -c a.c b.c")
    run(tmp_path, "as start.s -o start.o")
    run(tmp_path, f"{linker} --icf=all start.o a.o b.o -o kernel")
    start, = {address for name, address in addresses(tmp_path).items()
              if re.search("middle|zeta|omega|alpha", name)}
    return real_frames(qprof, {at: at for at in range(start, start + 24)}).values()


def test_folded_functions_without_entries_get_no_lines(qprof, tmp_path):
    frames = folded_frames(qprof, tmp_path, "clang -g1", "ld.lld")
    assert {(frame["name"], frame["file"]) for frame in frames} == {("alpha", None)}


@pytest.mark.parametrize("compiler", ["clang -g", "gcc -g", "clang -xc++ -g", "gcc -xc++ -g1"])
@pytest.mark.parametrize("linker", ["ld.lld", "ld.gold"])
def test_a_folded_function_has_its_own_lines(qprof, tmp_path, compiler, linker):
    frames = folded_frames(qprof, tmp_path, compiler, linker)
    (name, file), = {(frame["name"], frame["file"].rpartition("/")[2]) for frame in frames}
    first_line = TWINS[file].index(name.partition("(")[0]) * 5 + 1
    lines = {frame["line"] for frame in frames} - {0, None}
    assert len(lines) > 1 and lines <= set(range(first_line, first_line + 5))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_declared_alias_is_not_taken_for_a_folded_function(qprof, tmp_path, compiler):
    (tmp_path / "a.c").write_text("static void own_name(void) {}\n"
                                  'void exported(void) __attribute__((alias("own_name")));\n')
    run(tmp_path, f"{compiler} -g -nostdlib -static -Wl,-e,exported a.c -o kernel")
    frame = real_frames(qprof, {0: addresses(tmp_path)["exported"]})[0]
    assert (frame["name"], frame["line"]) == ("exported", 1)


def build_with_mini_debug_info(folder):
    (folder / "a.c").write_text("volatile int sink;\nstatic void hidden(void) { sink++; }\n"
                                "void exported(void) { hidden(); }\n")
    run(folder, "gcc -shared -fPIC -nostdlib a.c -o kernel")
    run(folder, "objcopy --only-keep-debug kernel mini")
    run(folder, "objcopy -S --keep-symbol hidden mini")
    run(folder, "xz mini")


def test_mini_debug_info_joins_the_exported_names(qprof, tmp_path):
    build_with_mini_debug_info(tmp_path)
    run(tmp_path, "objcopy -S --add-section .gnu_debugdata=mini.xz kernel stripped")
    assert_names(qprof, {"hidden": "hidden", "exported": "exported"}, "stripped")


def test_damaged_mini_debug_info_is_warned_of(qprof, tmp_path):
    build_with_mini_debug_info(tmp_path)
    run(tmp_path, "truncate -s 100 mini.xz")
    run(tmp_path, "objcopy -S --add-section .gnu_debugdata=mini.xz kernel stripped")
    result = qprof.run("symbolize", "-k", "stripped", hex(addresses(tmp_path)["exported"]))
    assert "exported" in result.stdout
    assert re.search("MiniDebugInfo of stripped gives no names.*cut short", result.stderr)


D_SOURCE = """module mm.pages;
struct Pool(T) {
    T next;
    pragma(inline, false) T take(uint order) { return next += order; }
}
__gshared Pool!ulong pool;
extern(C) void _start() { for (;;) pool.take(3); }
"""


def test_d_is_demangled(qprof, tmp_path):
    (tmp_path / "pages.d").write_text(D_SOURCE)
    run(tmp_path, "gdc -O2 -g -fno-druntime -nostdlib -static pages.d -o kernel")
    symbol, = (name for name in addresses(tmp_path) if "take" in name)
    assert_names(qprof, {symbol: "mm.pages.Pool!(ulong).Pool.take(uint)"})


PASCAL_UNIT = """unit memory;
interface
procedure Move;
implementation
var sink: Int64;
procedure Move; [public, alias: 'FPC_MOVE_ALIAS'];
begin
  while true do
    sink := 1;
end;
end.
"""
# Enters long mode with the first 2 MiB mapped, and calls the Pascal procedure.
PASCAL_START = """
global _start
extern FPC_MOVE_ALIAS
section .note.Xen note alloc align=4
    dd 4, 4, 18, "Xen", _start
section .text
bits 32
_start:
    mov eax, tables
    mov cr3, eax
    mov eax, 0x20
    mov cr4, eax
    mov ecx, 0xc0000080
    mov eax, 0x100
    xor edx, edx
    wrmsr
    lgdt [gdt]
    mov eax, 0x80000011
    mov cr0, eax
    jmp 8:.long
bits 64
.long:
    mov rsp, 0x90000
    call FPC_MOVE_ALIAS
section .data align=4096
tables: dq tables + 0x1003
    align 4096, db 0
    dq tables + 0x2003
    align 4096, db 0
    dq 0x83
gdt: dw 15
    dd gdt
    dw 0
    dq 0xaf9a000000ffff
"""


def test_pascal_has_the_names_of_its_source(qprof, qprofiler, boot, tmp_path):
    (tmp_path / "memory.pas").write_text(PASCAL_UNIT)
    (tmp_path / "start.asm").write_text(PASCAL_START)
    run(tmp_path, "fpc -v0 -gw2 memory.pas")
    run(tmp_path, "nasm -f elf64 start.asm")
    run(tmp_path, "ld.lld --image-base=0x100000 --unresolved-symbols=ignore-all start.o memory.o "
                  "-o kernel")
    guest = qemu.Guest("x86_64", tmp_path / "kernel", ("-kernel", str(tmp_path / "kernel")), "")
    qprof.run("record", "-k", "kernel", "--start-at", "MOVE", "-d", 0.2, "--",
              *qemu.command(guest, "11.1"))
    assert {stack[-1] for stack in qprof.folded("--focus", "MEMORY_$$_MOVE")} == {"MOVE"}
    assert json.loads(qprof.run("annotate", "--json", "MOVE").stdout)["total"] > 0

    machine = boot(guest, "7.2", wait=False)
    wait_until(lambda: "CS64" in machine.owner.monitor("info registers"))
    rows = qprofiler.run(f"--path={machine.qmp}", "--filename=kernel", "--duration=0.3").stdout
    assert re.match(r"\d+ MOVE at memory.pas:[89]\n", rows)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("mapped", [False, True])
def test_a_source_has_one_path_however_it_was_reached(qprof, tmp_path, version, mapped):
    for folder in "build", "src", "include":
        (tmp_path / folder).mkdir()
    (tmp_path / "include/step.h").write_text("static void STEP(void) {}\n")
    for name, include in ("one", "../include/step.h"), ("two", ".././src/..//include/step.h"):
        (tmp_path / f"src/{name}.c").write_text(
            f'#define STEP step_{name}\n#include "{include}"\nvoid {name}(void) {{ STEP(); }}\n')
    flag = f"-fdebug-prefix-map={tmp_path}=." if mapped else ""
    run(tmp_path / "build", f"gcc -gdwarf-{version} {flag} -nostdlib -static -e one ../src/one.c "
                            "./../src/two.c -o ../kernel")
    known = addresses(tmp_path)
    frames = real_frames(qprof, {name: known[name] for name in ("step_one", "step_two", "two")})
    root = "" if mapped else f"{tmp_path}/"
    assert [frame["file"] for frame in frames.values()] == [
        f"{root}include/step.h", f"{root}include/step.h", f"{root}src/two.c"]
