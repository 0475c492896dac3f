"""PE files: an application under real UEFI firmware, and each source of its names."""

import json
import re
import shutil
import signal
import struct
import subprocess

import pytest

from harness import sampling, small, truth, uefi

TRUE = small.paths("efi_main outer middle leaf",
                   "efi_main outer with_large_frame with_variable_frame leaf")
LINES = uefi.SOURCE.read_text().splitlines()


def symbol_address(app, name):
    """From a build that differs only in having a symbol table."""
    twin = uefi.build(app.parent / "twin", variant="symbols")
    table = subprocess.check_output(["llvm-nm", twin], text=True)
    return int(re.search(rf"^(\w+) . {name}$", table, re.M)[1], 16)


def symbolize(qprof, app, address):
    result = qprof.run("symbolize", "--json", "-k", app, hex(address))
    return json.loads(result.stdout)["frames"], result.stderr


@pytest.mark.parametrize("arch, variant, sampler, search", [
    ("x86_64", "pdb", "plugin", False), ("aarch64", "pdb", "plugin", True),
    ("x86_64", "dwarf", "direct", True),
])
def test_an_application_has_names_lines_and_stacks(boot, qprof, arch, variant, sampler, search):
    app = uefi.build(qprof.folder / "out", arch, variant)
    guest = uefi.guest(app, qprof.folder / "disk", arch)
    machine = boot(guest, "11.1", extra=sampling.qemu_flags(qprof, sampler))
    files = ("--symbol-dir", app.parent) if search else ("-k", app)
    with qprof.start("record", *files, "--qmp", machine.qmp, "--sampler", sampler) as record:
        sampling.wait_for_report(qprof, lambda report: any(
            row["name"] == "leaf" and row["self"] >= 1500 for row in report["functions"]))
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0, record.stderr.text
    own = {row["name"] for row in qprof.report()["functions"] if row["image"]}
    stacks = {stack: count for stack, count in qprof.folded().items() if stack[-1] in own}
    # Until the file has been found, stacks go on into the firmware that called its entry point.
    assert truth.share(stacks, lambda stack: "efi_main" in stack and
                       stack[stack.index("efi_main"):] in TRUE) >= 0.99, stacks
    assert len(stacks) >= 4
    hottest = qprof.report("--by", "line", "--focus", "leaf", "--inline")["lines"]
    row = next(row for row in hottest if row["name"] == "inlined_step" or row["name"] == "leaf")
    assert row["file"].endswith("app.c")
    assert re.search(r"sink = value|count--|ABSOLUTE", LINES[row["line"] - 1])
    assert "while (count--)" in qprof.run("annotate", "leaf").stdout


@pytest.mark.parametrize("arch", uefi.MACHINES)
@pytest.mark.parametrize("variant", ["pdb", "dwarf"])
def test_every_address_is_named_as_llvm_names_it(qprof, arch, variant):
    app = uefi.build(qprof.folder, arch, variant)
    listing = subprocess.check_output(["llvm-objdump", "-d", app], text=True)
    addresses = "".join(f"0x{found}\n" for found in re.findall(r"^(14\w+):", listing, re.M))
    theirs = subprocess.check_output(["llvm-symbolizer", "--output-style=JSON", "-e", app],
                                     input=addresses, text=True)
    ours = qprof.run("symbolize", "--json", "-k", app, stdin=addresses).stdout
    chains = [([(frame["FunctionName"], frame["Line"]) for frame in json.loads(one)["Symbol"]],
               [(frame["name"], frame["line"]) for frame in json.loads(other)["frames"]])
              for one, other in zip(theirs.splitlines(), ours.splitlines(), strict=True)]
    # Padding has no line.
    chains = [pair for pair in chains if pair[0][0][1] and pair[1]]
    assert len(chains) > 60 and all(one == other for one, other in chains)
    assert any(len(chain) == 2 for _, chain in chains)


def test_symbols_and_exports_give_names(qprof):
    app = uefi.build(qprof.folder / "symbols", variant="symbols")
    outer, middle = (symbol_address(app, name) + 5 for name in ("outer", "middle"))
    assert symbolize(qprof, app, middle)[0][0]["name"] == "middle"
    app = uefi.build(qprof.folder / "exports", variant="exports")
    assert symbolize(qprof, app, outer)[0][0]["name"] == "outer"
    assert "outer" not in str(symbolize(qprof, app, middle)[0])


def test_a_pdb_that_is_missing_damaged_or_of_another_build(qprof):
    app = uefi.build(qprof.folder / "one")
    pdb, address = app.with_suffix(".pdb"), symbol_address(app, "outer")
    shutil.copy(uefi.build(qprof.folder / "other", extra=1).with_suffix(".pdb"), pdb)
    frames, said = symbolize(qprof, app, address)
    assert "from another build" in said and "outer" not in str(frames)
    assert "a PDB, which has the names" in qprof.run("symbolize", "-k", pdb, "1", status=1).stderr
    pdb.write_bytes(pdb.read_bytes()[:5000])
    assert "finds it damaged" in symbolize(qprof, app, address)[1]
    pdb.unlink()
    assert "app.pdb, which was not found" in symbolize(qprof, app, address)[1]
    app.write_bytes(app.read_bytes()[:1100])
    assert "is cut short" in qprof.run("symbolize", "-k", app, "1", status=1).stderr


def convert_as_edk2_does(folder, level):
    """An ELF file, and a PE file of it with the same addresses and no symbols."""
    folder.mkdir()
    elf, app = folder / "App.debug", folder / "App.efi"
    subprocess.check_call([
        "gcc", level, "-g", "-fno-pie", "-no-pie", "-fno-stack-protector", "-nostdlib",
        "-Wl,-e,efi_main,-Ttext=0x1000,-Ttext-segment=0,--build-id=none", uefi.SOURCE, "-o", elf])
    subprocess.check_call(["objcopy", "-S", "-j", ".text", "-O", "efi-app-x86_64", elf, app])
    return elf, app


def test_the_debug_file_of_an_edk2_module(qprof):
    elf, app = convert_as_edk2_does(qprof.folder / "one", "-O1")
    entry, = struct.unpack_from("<Q", elf.read_bytes(), 24)
    [frame], _ = symbolize(qprof, app, entry)
    assert frame["name"] == "efi_main" and frame["line"] > len(LINES) - 6
    shutil.copy(convert_as_edk2_does(qprof.folder / "other", "-O0")[0], elf)
    assert "from another build" in symbolize(qprof, app, entry)[1]
