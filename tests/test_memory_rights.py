"""Sampling with and without the right to read QEMU's memory."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import bare, sampling, truth
from harness.process import Process

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL")
# Only a privileged process may read one that is not dumpable, which is also Yama's effect.
UNDUMPABLE = """
#include <sys/prctl.h>
__attribute__((constructor)) static void hide(void) { prctl(PR_SET_DUMPABLE, 0); }
"""
PROXY = """
import select, socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1])
listener.listen()
print("listening", flush=True)
client, qemu = listener.accept()[0], socket.socket(socket.AF_UNIX)
qemu.connect(sys.argv[2])
while data := (source := select.select([client, qemu], [], [])[0][0]).recv(65536):
    (qemu if source is client else client).sendall(data)
"""


def record_unprivileged(qprof, machine, *flags):
    """Root becomes another user than QEMU's, with copies of the files that it cannot reach."""
    program = shutil.copy(qprof.program, machine.folder)
    elf = shutil.copy(machine.guest.elf, machine.folder)
    for path in machine.folder, program, elf:
        os.chmod(path, 0o777)
    user = NOBODY if os.geteuid() == 0 else ()
    command = [*user, program, "record", "-k", elf, "--qmp", machine.qmp, "-d", 0.5, *flags]
    with Process(command, cwd=machine.folder, env={"TMPDIR": str(machine.folder)}) as record:
        status = record.wait()
    if status == 0:
        shutil.copy(machine.folder / "qprof.data", qprof.data)
    return status, record.stderr.text


@pytest.fixture
def hidden_machine(boot, tmp_path, monkeypatch):
    library = tmp_path / "undumpable.so"
    compile_it = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compile_it, input=UNDUMPABLE, text=True, check=True)
    guest = bare.guest("recursion", "fp")
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(library))
        # Another user may then connect to its sockets, the private gdbstub's included.
        umask = os.umask(0)
        try:
            return boot(guest, "7.2")
        finally:
            os.umask(umask)


def assert_fell_back(qprof, machine, stderr, remedy):
    (line,) = [line for line in stderr.splitlines() if "not using the direct sampler" in line]
    assert re.search(remedy, line)
    report = qprof.report()
    assert report["sampler"] == "gdb"
    assert "--sampler direct" not in report["drift"]["cure"]
    assert truth.true_share("recursion", qprof.folded()) > 0.9
    assert machine.owner.status() == "running"


def test_an_unprivileged_user_gets_gdb_and_the_remedy(qprof, hidden_machine):
    status, stderr = record_unprivileged(qprof, hidden_machine)

    assert status == 0, stderr
    remedy = "cannot read QEMU's memory.*as root.*ptrace_scope"
    assert_fell_back(qprof, hidden_machine, stderr, remedy)


def test_asking_for_direct_without_the_right_fails_before_any_pause(qprof, hidden_machine):
    status, stderr = record_unprivileged(qprof, hidden_machine, "--sampler", "direct")

    assert status == 1
    assert re.search("cannot use the direct sampler.*as root", stderr)
    assert hidden_machine.owner.status() == "running"
    assert "STOP" not in [event["event"] for event in hidden_machine.owner.events]


def test_a_proxy_hides_the_process(boot, qprof):
    machine = boot(bare.guest("recursion", "fp"), "11.1")
    relayed = machine.folder / "proxy"
    with Process([sys.executable, "-c", PROXY, relayed, machine.qmp]) as proxy:
        proxy.stdout.wait_for("listening")
        result = qprof.run("record", "-k", machine.guest.elf, "--qmp", relayed, "-d", 0.5)

    assert_fell_back(qprof, machine, result.stderr, "not visible.*own unix QMP socket")


@pytest.mark.parametrize("sampler", ["gdb", "qmp"])
def test_socket_samplers_take_stacks_from_the_process(boot, qprof, tmp_path, sampler):
    log = tmp_path / "trace"
    events = "trace:gdbstub_io_command,trace:handle_qmp_command"
    machine = boot(bare.guest("recursion", "fp"), extra=["-d", events, "-D", log])
    sampling.record_samples(qprof, machine, sampler, 50)

    assert truth.true_share("recursion", qprof.folded()) > 0.9
    commands = log.read_text()
    assert len(re.findall(r"Received: g$|info registers", commands, re.MULTILINE)) >= 50
    assert len(re.findall(r"Received: m|xp/", commands)) < 10
