"""Who can reach a guest that qprof has started, and what becomes of odd paths."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import bare, faults, qemu, sampling

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
# What a client is told by one of the plugin's sockets.
KNOCK = """
import socket, sys
client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
client.settimeout(30)
client.connect("\\0" + sys.argv[1])
print("greeted" if client.recv(4096) else "refused")
"""
# Only root can become another user, so for anyone else QEMU is made to think that it is one.
OTHER_USER = "unsigned geteuid(void) { return 65533; }"
ODD = "a b,c=d;$(touch hit)`touch hit`'\"&|>hit*\\%s"


def sockets_of(pid):
    links = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.add(os.readlink(path))
    return {link for link in links if link.startswith("socket:")}


def internet_sockets():
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [row for table in tables if table.exists() for row in table.read_text().splitlines()[1:]]
    return {f"socket:[{row.split()[9]}]" for row in rows}


def bound_paths(sockets):
    rows = map(str.split, Path("/proc/net/unix").read_text(errors="replace").splitlines()[1:])
    return {Path(row[7]) for row in rows
            if f"socket:[{row[6]}]" in sockets and row[7:] and not row[7].startswith("@qprof-")}


@pytest.mark.parametrize("sampler", faults.SAMPLERS)
def test_sockets_are_private_and_paths_stay_paths(qprof, sampler):
    guest = bare.guest("recursion")
    odd = qprof.folder / ODD
    odd.mkdir()
    for path in qprof.program, qprof.program.with_name("qprof-plugin.so"):
        shutil.copy(path, odd)
    qprof.program = odd / "qprof"
    qprof.data = odd / f"{ODD}.data"
    elf = shutil.copy(guest.elf, odd / ODD)
    command = [*qemu.command(guest, sampling.version_for(sampler, 1)), "-pidfile", odd / "pid"]
    flags = ("--sampler", sampler, "-k", elf, "-o", qprof.data)
    with qprof.start("record", *flags, "--", *command, env={"TMPDIR": str(odd)}) as record:
        record.stdout.wait_for(guest.ready)
        (qprof.folder / "qprof.data").symlink_to(qprof.data)
        sampling.wait_for_report(qprof, lambda report: "recursion_bottom" in str(report))
        pid = int((odd / "pid").read_text())
        sockets = sockets_of(pid) | sockets_of(record.pid)
        assert sockets and not sockets & internet_sockets()
        arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        private = Path(arguments[arguments.index("-readconfig") + 1]).parent
        assert private.stat().st_mode & 0o777 == 0o700
        assert all(path.parent == private for path in bound_paths(sockets))
        assert len(bound_paths(sockets)) == (2 if sampler == "gdb" else 1)
        faults.finish(record)
    assert not private.exists()
    qprof.run("html", qprof.data, "-o", odd / f"{ODD}.html", "--open", env={"BROWSER": "echo"})
    assert (odd / f"{ODD}.html").exists()
    assert not list(qprof.folder.rglob("hit*"))


def test_another_user_is_refused_by_the_plugin(qprof, tmp_path, monkeypatch):
    is_root = os.geteuid() == 0
    library = tmp_path / "other_user.so"
    compile_it = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compile_it, input=OTHER_USER, text=True, check=True)

    def answers(machine, *user):
        return {
            subprocess.check_output(
                [*user, "/usr/bin/python3", "-c", KNOCK, f"qprof-{service}-{machine.pid}"],
                cwd="/", text=True).strip()
            for service in ("plugin", "marks")
        }

    with faults.Subject(qprof, "plugin") as own:
        assert answers(own.machine) == {"greeted"}
        if is_root:
            assert answers(own.machine, *NOBODY) == {"refused"}
    monkeypatch.setenv("LD_PRELOAD", str(library))
    with faults.Subject(qprof, "plugin") as foreign:
        monkeypatch.delenv("LD_PRELOAD")
        assert answers(foreign.machine) == {"greeted" if is_root else "refused"}
