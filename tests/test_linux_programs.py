"""Four programs at once in Debian's kernel, with page-table isolation, and no address given."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import bare, linux, sampling, truth
from harness.qemu import Machine
from harness.qprof import Qprof

SOURCE = Path(__file__).parent / "programs" / "split.c"
LINKING = {"pie": ["-static-pie"], "dynamic": [], "first": ["-static"], "second": ["-static"]}
LIBRARIES = ["/lib/x86_64-linux-gnu/libc.so.6", "/lib64/ld-linux-x86-64.so.2"]
# By whole names, since the kernel has a second_overflow and a dynamic_dname.
PROGRAM_OF = {
    f"{name}_{part}": name for name in (*LINKING, "never") for part in ("heavy", "light", "fetch")
}


def build(name, step, output, *flags):
    defines = [f"-DNAME={name}", f"-DSTEP={step}"]
    subprocess.check_call(["gcc", "-O2", "-g", *defines, *flags, SOURCE, "-o", output])


def make_sysroot(root, programs):
    """Holds the dynamic program, stripped, among all that a search must put up with."""
    for folder in "bin", "lib", "debug/deep":
        (root / folder).mkdir(parents=True)
    dynamic = programs / "dynamic"
    subprocess.check_call(["objcopy", "--only-keep-debug", dynamic, root / "debug/deep/any-name"])
    subprocess.check_call(["strip", dynamic, "-o", root / "bin/dynamic"])
    for library in LIBRARIES:
        shutil.copy(library, root / "lib")
    shutil.copy(programs / "second", root / "bin")
    build("never", 9, root / "bin/never", "-static")
    (root / "bin/loop").symlink_to("..")
    (root / "bin/itself").symlink_to("itself")
    (root / "bin/text").write_text("not ELF\n")
    (root / "bin/short").write_bytes(dynamic.read_bytes()[:3000])
    (root / "bin/unreadable").touch(0)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A Qprof for each recording, and the sysroot. All come from one boot."""
    programs = tmp_path_factory.mktemp("programs")
    for step, (name, flags) in enumerate(LINKING.items(), 2):
        build(name, step, programs / name, *flags)
    root = tmp_path_factory.mktemp("sysroot")
    make_sysroot(root, programs)
    files = {f"bin/{name}": programs / name for name in LINKING}
    files |= {library: Path(library) for library in LIBRARIES}
    script = "".join(f"/bin/{name} &\n" for name in LINKING) + "sleep 1\necho ready\nwait"
    guest = linux.guest(linux.AWAIT_ENTROPY + script, files, kernel_options="pti=on")

    everything = ["-k", programs / "pie", "-k", programs / "first", "--symbol-dir", root]
    plans = {
        "plugin": ("plugin", 20000, everything),
        "gdb": ("gdb", 3000, everything),
        "first only": ("plugin", 10000, ["-k", programs / "first"]),
    }
    runs = {name: Qprof(tmp_path_factory.mktemp("run")) for name in plans}
    with Machine(guest, "11.1", extra=sampling.qemu_flags(runs["plugin"], "plugin")) as machine:
        for name, (sampler, count, flags) in plans.items():
            with sampling.recording(runs[name], machine, sampler, *flags):
                sampling.wait_for_report(runs[name], lambda r: r["samples"]["total"] >= count)
        # Now and then a dump finds no program: a kernel thread runs, or a process is ending.
        for _ in range(10):
            runs["dump"] = runs["gdb"].run(
                "dump", "-k", guest.elf, "--qmp", machine.qmp, "--symbol-dir", root,
                "--symbol-dir", programs,
            )
            if "_start" in runs["dump"].stdout:
                break
    return runs, root


def containing(stacks, function):
    return {stack: count for stack, count in stacks.items() if function in stack}


def weight(stacks, function):
    return sum(containing(stacks, function).values())


def check_names_and_callers(stacks):
    for name in LINKING:
        assert weight(stacks, f"{name}_heavy") > weight(stacks, f"{name}_light") > 0
        own = containing(stacks, f"{name}_heavy")
        assert truth.share(own, lambda stack: stack[0] == "_start" and "main" in stack) > 0.9
    for stack in stacks:
        assert len({PROGRAM_OF[frame] for frame in stack if frame in PROGRAM_OF}) <= 1, stack
    assert weight(stacks, "never_heavy") == 0

    in_kernel = containing(stacks, "vfs_read")
    for name in LINKING:
        assert weight(in_kernel, f"{name}_fetch") > 0
    assert truth.share(in_kernel, lambda stack: stack[0] == "_start" and "main" in stack) > 0.8


def check_only_files_that_ran_are_listed(report):
    names = {Path(image["path"]).name for image in report["images"]}
    assert names - {"ld-linux-x86-64.so.2"} == {"vmlinux", "libc.so.6", *LINKING}
    assert report["warnings"] == []


def check_no_names_are_borrowed(qprof):
    """`second` runs at the address of `first`, and differs from it in a few bytes."""
    stacks = qprof.folded("--mode", "user")
    named = weight(stacks, "first_heavy") + weight(stacks, "first_light")
    assert named / sum(stacks.values()) == pytest.approx(0.25, abs=0.14)
    assert "--symbol-dir" in qprof.run("report").stdout


def test_programs_get_their_own_names_and_callers(recorded):
    runs, root = recorded
    for sampler in "plugin", "gdb":
        # The first stacks are walked while the search for their files still runs.
        halfway = runs[sampler].report()["seconds"] / 2
        check_names_and_callers(runs[sampler].folded("--time", f"{halfway},"))
        check_only_files_that_ran_are_listed(runs[sampler].report())

    stacks = runs["plugin"].folded("--mode", "user")
    heavy, light = (sum(weight(stacks, f"{name}_{part}") for name in LINKING)
                    for part in ("heavy", "light"))
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.12)

    # Each process has its own page tables, so a label tells apart two that share an address.
    spaces = [
        {row["text"] for row in runs["plugin"].report(
            "--by-label", "space", "--mode", "user", "--focus", f"{name}_heavy")["by_label"]}
        for name in ("first", "second")
    ]
    assert all(spaces) and None not in spaces[0] and spaces[0] != spaces[1]

    check_no_names_are_borrowed(runs["first only"])
    later = runs["first only"].folded("--symbol-dir", root)
    assert weight(later, "second_heavy") > 0 and weight(later, "dynamic_heavy") > 0
    images = runs["first only"].report("--symbol-dir", root)["images"]
    assert "never" not in {Path(image["path"]).name for image in images}
    assert "_start" in runs["dump"].stdout


def test_a_missing_folder_is_refused(boot, qprof):
    machine = boot(bare.guest("recursion"))
    failure = qprof.run("record", "--qmp", machine.qmp, "--symbol-dir", "absent", status=1)
    assert "--symbol-dir: absent is not a folder" in failure.stderr
    assert not qprof.data.exists()
