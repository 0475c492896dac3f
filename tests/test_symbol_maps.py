"""Files without code bytes: text maps and debug-only ELF files."""

import re
import signal
import subprocess
from collections import Counter

import pytest

from harness import bare, linux, sampling, truth


def nm(elf, *flags):
    return subprocess.check_output(["nm", *flags, elf], text=True)


def write(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def record(qprof, machine, file=None, sampler="auto"):
    """With no file it records no names, and keeps qprof from finding the kernel by itself."""
    file = file or write(qprof.folder / "decoy", "00001000 T decoy\n")
    pace = ("--sampler", sampler, "-F", 1000, "--max-pause", 50)
    with qprof.start("record", "-k", file, "--qmp", machine.qmp, *pace) as running:
        running.stderr.wait_for("sampling with")
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 100)
        running.send_signal(signal.SIGINT)
        assert running.wait() == 0


def assert_refused(qprof, spec, words):
    spec = str(spec)
    report = qprof.report("-k", spec)
    assert all(function["name"].startswith("[") for function in report["functions"])
    assert any(re.search(f"{spec.split('@')[0]} .*{words}", text) for text in report["warnings"])


def placed(qprof, *flags):
    return [image for image in qprof.report(*flags)["images"] if "decoy" not in image["path"]]


@pytest.mark.parametrize("arch", bare.ARCHITECTURES)
def test_map_names_what_the_elf_file_does(boot, qprof, tmp_path, arch):
    guest = bare.guest("calls", "fp", arch)
    record(qprof, boot(guest))
    symbols = write(tmp_path / "map", nm(guest.elf))

    assert qprof.folded("-k", symbols) == qprof.folded("-k", guest.elf)
    offset = placed(qprof, "-k", symbols)[0]["offset"]
    assert int(offset, 16) == bare.ARCHITECTURES[arch].offset
    other = write(tmp_path / "other", nm(bare.build("cfi", arch)))
    assert_refused(qprof, other, "gives no names")


def test_map_gives_true_stacks_without_frame_pointers(boot, qprof, tmp_path):
    guest = bare.guest("calls", "cfi")
    # A paused guest, so that no stack is torn.
    record(qprof, boot(guest), write(tmp_path / "map", nm(guest.elf, "-n")), "gdb")
    assert truth.true_share("calls", qprof.folded()) > 0.95


def test_code_without_direct_calls(boot, qprof, tmp_path):
    guest = bare.guest("calls", "fp", flags=("-mcmodel=large",))
    record(qprof, boot(guest))
    symbols = write(tmp_path / "map", nm(guest.elf))
    assert qprof.folded("-k", symbols) == qprof.folded("-k", guest.elf)


def test_offsets_and_debug_files(boot, qprof, tmp_path):
    guest = bare.guest("calls")
    record(qprof, boot(guest))
    expected = qprof.folded("-k", guest.elf)
    offset = bare.ARCHITECTURES["x86_64"].offset

    def moved(distance, since=0):
        def move(match):
            address = int(match[0], 16)
            return f"{address + distance * (address >= since):016x}"
        return write(tmp_path / "map", re.sub(r"(?m)^[0-9a-f]{16}", move, nm(guest.elf)))

    assert qprof.folded("-k", moved(0x12340)) == expected
    assert qprof.folded("-k", f"{moved(0)}@{offset}") == expected
    assert_refused(qprof, f"{moved(0)}@{offset + 16}", f"it ran at offset {offset:#x}")
    functions = [line for line in nm(guest.elf, "-n").splitlines() if line[17] in "Tt"]
    assert_refused(qprof, moved(16, int(functions[len(functions) // 2][:16], 16)), "another build")

    debug, code = tmp_path / "a/b/kernel.debug", tmp_path / "c/d/kernel"
    for file, option in (debug, "--only-keep-debug"), (code, "--strip-all"):
        file.parent.mkdir(parents=True)
        subprocess.check_call(["objcopy", option, guest.elf, file])
    assert qprof.folded("-k", debug) == expected
    assert qprof.folded("--inline", "-k", debug) == qprof.folded("--inline", "-k", guest.elf)
    for first, second in (debug, code), (code, debug):
        assert qprof.folded("-k", first, "-k", second) == expected
        assert len(placed(qprof, "-k", first, "-k", second)) == 1
    assert qprof.folded("-k", code, "-k", moved(0)) == expected
    nearby = code.rename(debug.with_name("kernel"))
    assert placed(qprof, "-k", debug)[0]["path"] == str(nearby)


SAVE_KALLSYMS = linux.AWAIT_ENTROPY + """
until [ -b /dev/nvme0n1 ]; do sleep 0.1; done
dd if=/proc/kallsyms of=/dev/nvme0n1 obs=1M conv=fsync
echo ready
dd if=/dev/urandom of=/dev/null bs=1M
"""


def test_debian_kernel_under_kaslr(boot, qprof, tmp_path):
    kallsyms = tmp_path / "kallsyms"
    guest = linux.guest(SAVE_KALLSYMS)
    write(kallsyms, bytes(8 << 20))
    disk = f"file={kallsyms},format=raw,if=none,id=disk"
    record(qprof, boot(guest, extra=["-drive", disk, "-device", "nvme,drive=disk,serial=1"]))
    system_map = write(tmp_path / "System.map", nm(guest.elf, "-n"))

    def own_samples(file):
        report = qprof.report("-k", file)
        assert not [warning for warning in report["warnings"] if file.name in warning]
        return Counter({function["name"]: function["self"] for function in report["functions"]})

    expected = own_samples(guest.elf)
    assert "chacha" in expected.most_common(1)[0][0]
    for file in system_map, kallsyms:
        found = own_samples(file)
        assert found.most_common(1) == expected.most_common(1)
        # A map has no sizes, so labels divide the functions that are written in assembly.
        assert (found & expected).total() >= 0.9 * expected.total()
    hidden = write(tmp_path / "hidden", re.sub(r"(?m)^\w{16}", "0" * 16, kallsyms.read_text()))
    assert "kptr_restrict" in qprof.run("report", "-k", hidden, status=1).stderr
    assert_refused(qprof, write(tmp_path / "other", nm(bare.build())), "gives no names")
