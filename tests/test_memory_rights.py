"""Sampling with and without the right to read QEMU's memory."""

import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import bare, sampling, truth
from harness.process import Process

NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL")
# Only a privileged process may read one that is not dumpable, which is also Yama's effect.
UNDUMPABLE = """
#include <sys/prctl.h>
__attribute__((constructor)) static void hide(void) { prctl(PR_SET_DUMPABLE, 0); }
"""
# For QEMU and qprof alike: acts as Yama does, and tells of each attempt to let a process past it.
YAMA = """
#include <errno.h>
#include <linux/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
long process_vm_readv(int pid, long a, long b, long c, long d, long e)
{
    errno = EPERM;
    return pid == getpid() ? syscall(SYS_process_vm_readv, pid, a, b, c, d, e) : -1;
}
int prctl(int option, long a, long b, long c, long d)
{
    if (option == PR_SET_PTRACER)
        write(2, "ptracer\\n", 8);
    return syscall(SYS_prctl, option, a, b, c, d);
}
"""
# A QEMU that may not open its own memory.
CONFINED = YAMA + """
#include <linux/fcntl.h>
#include <string.h>
int open64(const char *path, int flags, int mode)
{
    errno = EACCES;
    return strcmp(path, "/proc/self/mem") ? syscall(SYS_openat, AT_FDCWD, path, flags, mode) : -1;
}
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


def build_library(folder, source):
    library = folder / "preloaded.so"
    compile_it = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compile_it, input=source, text=True, check=True)
    return library


@pytest.fixture
def hidden_machine(boot, tmp_path, monkeypatch):
    library = build_library(tmp_path, UNDUMPABLE)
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


def boot_with_plugin(boot, qprof, monkeypatch, source):
    """Preloads that library into QEMU, and into every qprof from then on."""
    guest, flags = bare.guest("calls", "cfi"), sampling.qemu_flags(qprof, "plugin")
    monkeypatch.setenv("LD_PRELOAD", str(build_library(qprof.folder, source)))
    return boot(guest, extra=flags)


def test_under_yama_the_plugin_lets_qprof_read_and_no_more(boot, qprof, monkeypatch):
    machine = boot_with_plugin(boot, qprof, monkeypatch, YAMA)
    with qprof.start("record", "--qmp", machine.qmp, "--sampler", "plugin") as record:
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"] >= 1500)
        (memory,) = [fd for fd in Path(f"/proc/{record.pid}/fd").iterdir()
                     if os.path.realpath(fd) == f"/proc/{machine.pid}/mem"]
        assert stat.filemode(memory.lstat().st_mode) == "lr-x------"
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0

    assert "ptracer" not in machine.stderr.text
    assert truth.true_share("calls", qprof.folded()) >= 0.99


def test_the_plugin_is_passed_over_where_qemus_memory_cannot_be_read(boot, qprof, monkeypatch):
    machine = boot_with_plugin(boot, qprof, monkeypatch, CONFINED)
    stderr = qprof.run("record", "--qmp", machine.qmp, "-d", 0.3).stderr

    assert re.search("not using the plugin sampler: cannot read QEMU's memory.*as root", stderr)
    assert qprof.report()["sampler"] == "gdb"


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
