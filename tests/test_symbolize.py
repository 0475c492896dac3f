"""`qprof symbolize`: its input, its offsets, and its agreement with llvm-symbolizer."""

import json
import os
import re
import shutil
import subprocess

import pytest

from harness import bare, linux, sampling, symbols

OFFSET = 0xFFFFFFFF80000000
LINK_ADDRESS = 0x100000


@pytest.fixture(scope="module")
def elf():
    return bare.build()


@pytest.fixture(scope="module")
def spots(elf):
    """Functions with room for a few addresses, and names that need no merging."""
    return [f for f in symbols.functions(elf) if f.size > 16 and f.name.startswith("calls_")]


def answers(qprof, *arguments, stdin=""):
    output = qprof.run("symbolize", "--json", *arguments, stdin=stdin).stdout
    return [json.loads(line) for line in output.splitlines()]


def names(rows):
    return [row["frames"][-1]["name"] if row["frames"] else None for row in rows]


def compare_with_llvm(qprof, elf, among, count):
    addresses = symbols.random_addresses(among, count)
    ours = symbols.qprof_chains(qprof.run("symbolize", "--json", "-k", elf, stdin=addresses).stdout)
    output = subprocess.check_output(symbols.llvm_command(elf), input=addresses, text=True)
    assert len(ours) == count and any(len(chain) > 1 for chain in ours)
    different = symbols.disagreements(ours, symbols.llvm_chains(output), among)
    assert len(different) <= count / 100, different[:3]


def test_agrees_with_llvm_on_linux(qprof):
    kernel = linux.folder() / "vmlinux"
    compare_with_llvm(qprof, kernel, symbols.functions(kernel), 400)


@pytest.mark.parametrize(
    "compiler, flags",
    [("clang", ()), ("clang", ("-gdwarf-4",)), ("gcc", ("-gdwarf-3",)), ("gcc", ("-gdwarf64",))],
)
def test_agrees_with_llvm_on_each_kind_of_file_table(qprof, compiler, flags):
    elf = bare.build(compiler=compiler, flags=flags)
    compare_with_llvm(qprof, elf, symbols.functions(elf), 400)


def test_one_core_gives_the_same_answers(qprof):
    kernel = linux.folder() / "vmlinux"
    addresses = "".join(f"{0xFFFFFFFF81000000 + step * 40009:x}\n" for step in range(200))
    command = ["symbolize", "-k", kernel]
    core = str(min(os.sched_getaffinity(0)))
    alone = subprocess.check_output(
        ["taskset", "-c", core, qprof.program, *command], input=addresses, text=True
    )
    assert "(inlined)" in alone
    assert qprof.run(*command, stdin=addresses).stdout == alone


def test_operands_in_any_spelling(qprof, elf, spots):
    start, _, name = spots[0]
    spellings = [f"{start:#x}", f"{start:X}", f"0X{start:016x}", f"[<{start:08x}>]", f"{name}+0x0"]
    rows = answers(qprof, "-k", elf, *spellings)
    assert [row["address"] for row in rows] == [hex(start)] * len(spellings)
    assert set(names(rows)) == {name}
    text = qprof.run("symbolize", "-k", elf, hex(start)).stdout
    assert re.search(rf"^{start:#x}  .*", text) and re.search(rf"{name} at /.*calls\.c:\d+\n", text)


def test_addresses_are_picked_out_of_a_panic(qprof, elf, spots):
    first, second = spots[:2]
    at = OFFSET + first.start
    panic = (
        "[   12.345678] BUG: unable to handle page fault for address: 00000000deadbeef\r\n"
        f"[   12.345679] RIP: 0010:{at + 1:x}\r\n"
        f"RIP: 0010:[<{at + 2:x}>]\r\n"
        "RAX: 0000000000000000 RSP: 0018:ffffc90000013e50 EFLAGS: 00010246\r\n"
        "Code: 48 89 e5 <0f> 0b\r\n"
        f" [<{at + 3:x}>] ? \0\r\n"
        f" ? {second.name}+0x4/{second.size:#x}\r\n"
        f" {second.name}+0x4/0x7fff\r\n"
        " [<ffffffffc0001000>]\r\n"
        f"\x1b[31m{at + 4:x}\x1b[0m called it\r\n"
        f"#3 0x{at + 5:_x}, unfinished line"
    )
    rows = answers(qprof, "-k", f"{elf}@{OFFSET:#x}", stdin=panic)
    assert [(row["address"], name) for row, name in zip(rows, names(rows))] == [
        *((hex(at + step), first.name) for step in (1, 2, 3)),
        (hex(OFFSET + second.start + 4), second.name),
        (None, None),
        ("0xffffffffc0001000", None),
        *((hex(at + step), first.name) for step in (4, 5)),
    ]


def test_other_kernels_spellings(qprof, elf, spots):
    (first, _, name), (second, _, _) = spots[:2]
    one, two = OFFSET + first + 12, OFFSET + second
    lines = {
        f"[#0 Finalizer(2:2)]: Kernel + {first + 12:#018x}  Heap::take(int, char*) +0x45": [one],
        f"{elf.name}+{first + 12:#x}": [one],
        f"kernel + {first + 12 - LINK_ADDRESS:#x}": [one],
        f"  3: {name} + 0xc": [one],
        f"{name} + 12 in section .text": [one],
        f"<{name}+12>, <{name}+0xc> and {name}+0Ch": [one] * 3,
        f"{one:#x} <{name}+12>:": [one],
        f"from {one:X}h or 0{two:X}H, each": [one, two],
        f"backtrace:{one:#x}{two:#x}{one:#x}": [one, two, one],
        f"{one:x}{two:x}": [one, two],
        f"at{one:#x}backtrace": [one],
        "mov [rax + 0x10], n + 1 at 1920x1080 d41d8cd98f00b204e9800998ecf8427e": [],
    }
    for line, addresses in lines.items():
        rows = answers(qprof, "-k", f"{elf}@{OFFSET:#x}", stdin=line)
        assert [row["address"] for row in rows] == [hex(at) for at in addresses], line
    assert names(answers(qprof, "-k", elf, "Kernel", "+", hex(first))) == [name]
    glued = answers(qprof, "-k", elf, f"{first:08x}{second:08x}", f"{first:x}{second:x}")
    assert [row["address"] for row in glued] == [hex(first), hex(second)] * 2


def test_a_cplusplus_function_is_found_as_debuggers_spell_it(qprof):
    source = "namespace heap { int take(int n) { return n; } int take_all() { return 0; } }"
    command = ["clang", "-xc++", "-", "-nostdlib", "-static", "-Wl,-e,0", "-o", qprof.folder / "k"]
    subprocess.run(command, input=source, text=True, check=True)
    rows = answers(qprof, "-k", "k", stdin="<heap::take(int)+4>\nheap::take + 0x4\n")
    assert names(rows) == ["heap::take(int)"] * 2


@pytest.mark.parametrize("arch", bare.ARCHITECTURES)
def test_a_backtrace_of_another_build_is_noticed(qprof, arch):
    elf = bare.build(arch=arch)
    listing = subprocess.check_output([bare.objdump(elf), "-d", "--no-show-raw-insn", elf],
                                      text=True)
    # On i386, a call to a pop only fetches the pc.
    calls = r"\t(?:call[lq]?|bl|jal|jalr)\t.*\n *([0-9a-f]+):(?!\s+popl)"
    backtrace = "".join(f"0x{address}\n" for address in re.findall(calls, listing))
    right = qprof.run("symbolize", "-r", "--json", "-k", elf, stdin=backtrace)
    assert right.stdout.count('"follows_call":true') == backtrace.count("\n") > 20
    assert right.stderr == ""
    other = qprof.run("symbolize", "-r", "-k", bare.build("cfi", arch), stdin=backtrace)
    assert "probably from another build" in other.stderr and "[follows no call]" in other.stdout


def test_registers_are_no_sign_of_another_build(qprof, elf, spots):
    start, _, name = spots[0]
    registers = f"RIP: {start + 1:#x} RAX: {start + 1:#x} stvec={start + 1:#x}\n ? {name}+0x1\n"
    assert qprof.run("symbolize", "-r", "-k", elf, stdin=registers).stderr == ""
    assert "another build" in qprof.run("symbolize", "-r", "-k", elf, hex(start + 1)).stderr


def test_lines_are_answered_as_they_arrive(qprof, elf, spots):
    with qprof.start("symbolize", "-k", elf) as process:
        for start, _, name in spots[:2]:
            process.write(f"{start:#x}\n")
            process.stdout.wait_for(rf"{name} at ")
        process.end_input()
        assert process.wait() == 0


def test_a_return_address_names_the_call_but_the_pc_does_not(qprof, elf, spots):
    start, size, name = spots[0]
    text = f"{start + size:#x}\npc : {start:#x}\nRIP: 0010:{name}+0x0/{size:#x}\n"
    assert names(answers(qprof, "-k", elf, "-r", stdin=text)) == [name] * 3
    assert names(answers(qprof, "-k", elf, hex(start + size))) != [name]


def test_an_address_outside_the_file_hints_at_the_offset(qprof, elf, spots):
    address = hex(OFFSET + spots[0].start)
    result = qprof.run("symbolize", "-k", elf, address, address)
    assert result.stdout == f"{address}  [outside the code]\n" * 2
    assert result.stderr.count("@OFFSET") == 1
    result = qprof.run("symbolize", "-k", elf, stdin=f"fault at {address}\n")
    assert result.stdout == "" and "@OFFSET" in result.stderr


def test_several_files(qprof, elf, spots):
    start, _, name = spots[0]
    rows = answers(qprof, "-k", elf, "-k", f"{elf}@{OFFSET}", hex(start), hex(start + OFFSET))
    assert names(rows) == [name, name]
    assert "the first is used" in qprof.run("symbolize", "-k", elf, "-k", elf, hex(start)).stderr


def test_a_function_is_named_from_its_own_file_where_files_overlap(qprof, elf, spots):
    start, _, name = spots[0]
    kernel = linux.folder() / "vmlinux"
    files = ("-k", f"{kernel}@{-0xFFFFFFFF81000000}", "-k", elf)
    by_address, by_function = answers(qprof, *files, hex(start), f"{name}+0x0")
    assert by_address["image"] == str(kernel)
    assert names([by_function]) == [name]


def test_a_recording_gives_files_and_offsets(boot, qprof, elf, spots):
    copy = shutil.copy(elf, qprof.folder / "kernel")
    machine = boot(bare.guest("calls"), "7.2")
    with qprof.start("record", "-k", copy, "--qmp", machine.qmp, "--max-pause", 50) as record:
        sampling.wait_for_report(qprof, lambda report: report["images"][0]["offset"])
        machine.close()
        assert record.wait() == 0
    offset = int(qprof.report()["images"][0]["offset"], 16)
    assert offset != 0
    start, _, name = spots[0]
    question = ("-i", qprof.data, hex((start + offset) % 2**64))
    assert names(answers(qprof, *question)) == [name]

    shutil.copy(bare.build("cfi"), copy)
    assert "rebuilt" in qprof.run("symbolize", *question, status=1).stderr
    assert "not seen running" in qprof.run("symbolize", "-k", copy, *question, status=1).stderr
    assert names(answers(qprof, "-k", elf, *question)) == [name]


def test_wrong_usage(qprof, elf):
    assert "-k FILE" in qprof.run("symbolize", "0x10", status=2).stderr
    for operand in "panic.txt", "0x11112222333344445":
        assert "not an address" in qprof.run("symbolize", "-k", elf, operand, status=2).stderr
    assert "missing" in qprof.run("symbolize", "-k", "missing", "0x10", status=1).stderr


def test_a_debug_file_joins_the_stripped_file(qprof, elf, spots, tmp_path):
    debug, code = tmp_path / "a/b/kernel.debug", tmp_path / "c/d/kernel"
    for file, option in (debug, "--only-keep-debug"), (code, "--strip-all"):
        file.parent.mkdir(parents=True)
        subprocess.run(["llvm-objcopy", option, elf, file], check=True)
    subprocess.run(["llvm-objcopy", f"--add-gnu-debuglink={debug}", code], check=True)
    address = hex(spots[0].start + 0x1000)
    for first, second in (code, debug), (debug, code):
        result = qprof.run("symbolize", "--json", "-k", first, "-k", f"{second}@0x1000", address)
        assert names([json.loads(result.stdout)]) == [spots[0].name]
        assert result.stderr == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_names_the_encoding(qprof, elf, spots, encoding):
    first, second = spots[:2]
    # Half of a surrogate pair is no character, and the log is longer than one read.
    log = f"\ufeff{first.start:x}\r\n\ud800 " + "pänic 💥\r\n" * 9000 + f"RIP: {second.start:#x}"
    output = subprocess.check_output([qprof.program, "symbolize", "--json", "-k", elf],
                                     input=log.encode(encoding, "surrogatepass"), timeout=60)
    assert names(map(json.loads, output.splitlines())) == [first.name, second.name]
