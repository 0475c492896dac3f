"""annotate shows the code that ran, with the weights that the report gives."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import bare, firmware, qemu, sampling

BUILDS = [(arch, ()) for arch in bare.ARCHITECTURES] + [("arm", ("-mthumb",))]


def annotate(qprof, *arguments, **options):
    return json.loads(qprof.run("annotate", "--json", *arguments, **options).stdout)


def rows(annotation, kind="instruction"):
    return [row for row in annotation["rows"] if row["kind"] == kind]


def outline(annotation):
    return [(int(row["file_address"], 16), row["text"].split()[0]) for row in rows(annotation)]


def outline_by_llvm(elf, function):
    command = [bare.objdump(elf), "--no-show-raw-insn", f"--disassemble-symbols={function}", elf]
    found = re.findall(r"^ *(\w+):\s+(\S+)", subprocess.check_output(command, text=True), re.M)
    return [(int(address, 16), mnemonic) for address, mnemonic in found]


def only_tools(folder, *tools):
    folder.mkdir()
    for tool in (*tools, "setpriv"):  # The harness starts qprof through it.
        (folder / tool).symlink_to(shutil.which(tool))
    return {**os.environ, "PATH": str(folder)}


def record_copy(qprof, guest):
    """Records with a copy of the guest's file, which the test may then spoil."""
    elf = qprof.folder / "guest.elf"
    shutil.copy(guest.elf, elf)
    with qemu.Machine(guest, "7.2") as machine:
        pausing = ("--sampler", "gdb", "--max-pause", 50)  # So that no stack is torn.
        with qprof.start("record", "-k", elf, "--qmp", machine.qmp, *pausing) as record:
            record.stderr.wait_for("sampling with")
            sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 400)
            record.send_signal(signal.SIGINT)
            assert record.wait() == 0
    return elf


@pytest.mark.parametrize("arch, flags", BUILDS)
def test_code_and_weights_are_true_even_once_the_binary_is_gone(qprof, arch, flags):
    elf = record_copy(qprof, bare.guest("calls", "cfi", arch, flags=flags))
    functions = {row["name"]: row for row in qprof.report()["functions"]}
    # calls_even recurses, so a sample passes its calls several times.
    for name in ("calls_even", "calls_branch"):
        shown = annotate(qprof, name)
        assert all(shown[key] == functions[name][key] for key in ("self", "total"))
        assert sum(row["self"] for row in rows(shown)) == shown["self"]
        assert 0 < max(row["calls"] for row in shown["rows"]) <= shown["total"]
        assert outline(shown) == outline_by_llvm(elf, name)[:len(rows(shown))]
    assert "block starts" in shown["note"]
    assert sum(row["calls"] for row in rows(shown)) == shown["total"] - shown["self"]
    assert any(line["text"] == "calls_leaf(60);" and line["calls"] for line in shown["lines"])
    assert any("calls_leaf" in row["text"] and row["calls"] for row in rows(shown))
    assert "spin" in [row["text"] for row in rows(annotate(qprof, "calls_leaf"), "inlined")]
    unsampled = annotate(qprof, "recursion_run")
    assert unsampled["total"] == 0
    assert outline(unsampled) == outline_by_llvm(elf, "recursion_run")[:len(rows(unsampled))]

    elf.unlink()
    recorded = annotate(qprof, "calls_branch")
    assert any("guest.elf is gone" in warning for warning in recorded["warnings"])
    assert outline(recorded) == outline(shown)
    assert [row["calls"] for row in rows(recorded)] == [row["calls"] for row in rows(shown)]


def test_each_x86_mode_is_decoded_as_it_ran(qprof, tmp_path):
    guest = firmware.guest()
    qprof.run("record", "-k", guest.elf, "--", *qemu.command(guest, "11.1"))
    for env in (None, only_tools(tmp_path / "gnu", "objdump")):
        for mode, call_bytes in (("real", 3), ("protected", 5), ("long", 5)):
            code = rows(annotate(qprof, f"{mode}_outer", env=env))
            [index] = [i for i, row in enumerate(code) if f"<{mode}_inner>" in row["text"]]
            call, after = code[index:index + 2]
            assert call["text"].startswith("call") and call["calls"] > 0
            assert int(after["address"], 16) - int(call["address"], 16) == call_bytes
    failure = qprof.run("annotate", env=only_tools(tmp_path / "none"), status=1)
    assert "neither llvm-objdump nor objdump" in failure.stderr


def test_names_filters_and_files_that_changed(qprof, tmp_path):
    guest = bare.guest("calls")
    elf = record_copy(qprof, guest)
    assert annotate(qprof)["name"] == qprof.report()["functions"][0]["name"]
    assert annotate(qprof, "big_fr")["name"] == "calls_big_frame"
    assert annotate(qprof, "calls_odd", "--ignore", "calls_even")["total"] == 0
    assert "calls_tail_first" in qprof.run("annotate", "calls_tail", status=2).stderr
    assert "no function matches" in qprof.run("annotate", "nothing_such", status=1).stderr
    spin = annotate(qprof, "spin")
    assert "spin, inlined into calls_leaf" in [row["text"] for row in rows(spin, "heading")]
    assert spin["self"] == sum(row["self"] for row in rows(spin)) > 0
    assert annotate(qprof, "spin", "--inline")["self"] == spin["self"]

    moved = tmp_path / "moved/guests/calls.c"
    moved.parent.mkdir(parents=True)
    source = (bare.SOURCES / "calls.c").read_bytes()
    moved.write_bytes(source.replace(b"calls_leaf(60);", b"calls_leaf(60);\x1b[2J\xff"))
    result = qprof.run("annotate", "calls_branch", "--source-dir", "moved")
    assert r"calls_leaf(60);\x1b[2J\xff" in result.stdout and "\x1b" not in result.stdout
    assert "calls.c has changed since the recording" in result.stderr

    before = annotate(qprof, "calls_branch")
    shutil.copy(bare.build("cfi"), elf)
    after = annotate(qprof, "calls_branch")
    assert any("guest.elf has changed" in warning for warning in after["warnings"])
    assert outline(after) == outline(before)
    assert annotate(qprof, "calls_branch", "-k", guest.elf)["rows"] == before["rows"]


def test_namesakes_and_inlined_functions_without_samples(qprof, tmp_path):
    for name in ("one", "two"):
        (tmp_path / f"{name}.c").write_text(
            f"static inline int folded_{name}(int x) {{ return x * 77; }}\n"
            "__attribute__((used)) static int namesake(int x)\n"
            f"{{ return folded_{name}(x) + 1; }}\n"
        )
    guest = bare.guest("calls", flags=(str(tmp_path / "one.c"), str(tmp_path / "two.c")))
    record_copy(qprof, guest)
    shutil.rmtree(guest.elf.parent)
    choices = [choice["argument"] for choice in annotate(qprof, "namesake", status=2)["choices"]]
    assert choices == ["one.c:namesake", "two.c:namesake"]
    assert annotate(qprof, choices[1])["file"].endswith("two.c")
    folded = annotate(qprof, "ded_two")
    assert rows(folded, "heading")[0]["text"] == "folded_two, inlined into namesake"
    assert [row["text"].split()[0] for row in rows(folded)] == ["imull"]


def test_instructions_without_a_line_stand_under_none(qprof, tmp_path):
    (tmp_path / "strays.c").write_text(
        '__attribute__((naked)) void strays(void) {\n__asm__("inc %eax");\n#line 0\n'
        '__asm__("dec %eax; neg %eax");\n#line 8\n__asm__("ret"); }\n')
    subprocess.check_call(["clang", "-w", "-g", "-c", "strays.c"], cwd=tmp_path)
    record_copy(qprof, bare.guest("calls", flags=(str(tmp_path / "strays.o"),)))
    listing = qprof.run("annotate", "strays").stdout.partition("Code\n")[2]
    assert re.findall(r"strays.c:\d|\(no line\)|(?:inc|dec|neg)l", listing)[:6] == [
        "strays.c:2", "incl", "(no line)", "decl", "negl", "strays.c:8"]
