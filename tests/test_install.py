"""`make install` and `make deb`, into temporary folders: programs, man pages and completion."""

import os
import re
import shlex
import subprocess

import pytest

from harness import bare, sampling
from harness.files import BUILD, ROOT
from harness.tmux import Terminal

ADDRESS = "packages@qprof.example"


def output(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, timeout=120, **options)


def make(*arguments):
    """Leaves the build as it is, since other tests are running it."""
    address = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.email",
               "GIT_CONFIG_VALUE_0": ADDRESS}
    output("make", "-C", ROOT, "--old-file=all", *arguments, env={**os.environ, **address})


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "a prefix"
    make("install", f"PREFIX={folder}")
    return folder


def check_stands_alone(prefix, qprof, boot):
    for file in prefix.rglob("*"):
        assert file.resolve().is_relative_to(prefix.resolve())
        if file.is_file():
            assert not re.search(rb"(?<![\w.])" + re.escape(bytes(ROOT)) + b"/", file.read_bytes())
    for program in "bin/qprof", "lib/qprof/qprof-plugin.so":
        assert not re.search(r"\.debug_|RPATH|RUNPATH", output("readelf", "-SdW", prefix / program))
    qprof.program = prefix / "bin/qprof"
    assert output(prefix / "bin/qprofiler", "--version") == qprof.run("--version").stdout
    flags = sampling.qemu_flags(qprof, "plugin")
    assert str(prefix.resolve() / "lib/qprof/qprof-plugin.so") in flags[1]
    machine = boot(bare.guest("recursion"), "10.0", extra=flags)
    sampling.record_samples(qprof, machine, "plugin", 100)
    assert max(map(len, qprof.folded())) > 25


def test_installed_copy_profiles_with_its_plugin(tmp_path, qprof, boot):
    make("install", "PREFIX=/opt/qprof", f"DESTDIR={tmp_path}/stage")
    check_stands_alone(tmp_path / "stage/opt/qprof", qprof, boot)


def test_package_profiles_with_its_plugin(tmp_path, qprof, boot):
    make("deb", f"DEBDIR={tmp_path}")
    [package] = tmp_path.glob("qprof_*.deb")
    assert output("dpkg-deb", "-f", package, "Maintainer") == f"qprof maintainers <{ADDRESS}>\n"
    depends = output("dpkg-deb", "-f", package, "Depends")
    for library in "libc6", "libglib2.0-0", "libdw1", "libjson-c5", "libncursesw6", "libzstd1":
        assert library in depends
    output("dpkg-deb", "-x", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    for file in ("man/man1/qprof-record.1.gz", "zsh/vendor-completions/_qprof",
                 "bash-completion/completions/qprof.bash", "doc/qprof/copyright"):
        assert (usr / "share" / file).is_file()
    changes = output("dpkg-parsechangelog", "-l", usr / "share/doc/qprof/changelog.gz",
                     stderr=subprocess.STDOUT)
    assert "warning" not in changes
    assert "Version: " + output("dpkg-deb", "-f", package, "Version") in changes
    assert re.match(r"Copyright \d{4} ", (usr / "share/doc/qprof/copyright").read_text())
    check_stands_alone(usr, qprof, boot)


def test_every_command_has_a_man_page_with_its_options_and_example(prefix):
    names = re.findall(r"^  ([a-z-]+)  +[A-Z]", output(BUILD / "qprof", "--help"), re.MULTILINE)
    assert {"record", "qemu-args", "help"} <= set(names)
    for program, *words in [["qprof"], ["qprofiler"], *(["qprof", name] for name in names)]:
        page = prefix / "share/man/man1" / ("-".join([program, *words]) + ".1")
        assert output("groff", "-man", "-ww", "-z", page, stderr=subprocess.STDOUT) == ""
        text = output("groff", "-man", "-Tascii", "-P-cbou", "-rLL=200n", page)
        usage = output(BUILD / program, *words, "--help")
        example = re.search(r"Examples?:\n  (.*?)(  |\n)", usage)[1]
        for expected in [example, *re.findall(r"--[\w-]+(?:=\S+)?", usage)]:
            assert expected in text


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes(prefix, tmp_path, shell):
    (tmp_path / "Kernel.elf").touch()
    (tmp_path / "sysroot.tar").touch()
    (tmp_path / "systems").mkdir()
    share = shlex.quote(str(prefix / "share"))
    start, load = {
        "bash": ("bash --norc", f"for f in {share}/bash-completion/*/*; do . \"$f\"; done"),
        "zsh": ("zsh -f", f"fpath+=({share}/zsh/site-functions); autoload compinit; compinit -uD"),
    }[shell]
    with Terminal(tmp_path, columns=200) as terminal:
        terminal.enter(f"HISTFILE= {start}")
        terminal.enter(f"{load}; echo loaded $((6 * 7))")
        terminal.wait_for("loaded 42")
        for typed, completed in [
            ("qprof ann", "otate"),
            ("qprof help sym", "bolize"),
            ("qprof record --keep", "-running"),
            ("qprof record --sampler pl", "ugin"),
            ("qprof export --format=spe", "edscope"),
            ("qprof record --clock gu", "est"),
            ("qprof report --symbol-dir=sys", "tems/"),
            ("qprof top -k Ker", "nel.elf"),
            ("qprof record -- cat Ker", "nel.elf"),
            ("qprofiler --freq", "uency"),
            ("qprofiler --filename=Ker", "nel.elf"),
        ]:
            terminal.press("-l", typed + "\t")
            terminal.wait_for(re.escape(typed + completed), timeout=20)
            terminal.press("C-u")
