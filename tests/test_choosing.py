"""Attaching to a guest in every way, and to sockets that are wrong."""

import contextlib
import shutil
import socket
import subprocess
import sys
import time

import pytest

from harness import bare, qemu
from harness.process import Process
from harness.qmp import Qmp

LISTEN = "server=on,wait=off"
BRIEFLY = ("-d", 0.4, "--max-pause", 50)

# Runs a command once each of the sockets before "--" exists.
AFTER_SOCKETS = """
while [ "$1" != -- ]; do
    until [ -S "$1" ]; do sleep 0.02; done
    shift
done
shift
exec "$@"
"""


@pytest.fixture
def guest():
    return bare.guest("recursion")


@pytest.fixture
def run_qemu(guest, tmp_path):
    """Boots the guest in a folder of its own, with no sockets but those given."""
    folder = tmp_path / "vm, here"
    folder.mkdir()
    with contextlib.ExitStack() as processes:
        def run(*extra, version="7.2", wrapper=()):
            command = [*wrapper, *qemu.command(guest, version), *extra]
            process = processes.enter_context(Process(command, cwd=folder))
            process.stdout.wait_for(guest.ready)
            return process

        run.folder = folder
        yield run


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_profiled(qprof, elf):
    """Without -k, this also shows that qprof found QEMU's process and its -kernel."""
    report = qprof.report()
    assert report["samples"]["kernel"] > 0
    assert [image["path"] for image in report["images"]] == [str(elf)]
    assert int(report["images"][0]["offset"], 16) == bare.ARCHITECTURES["x86_64"].offset
    return report


def refusal(qprof, *target, status=1):
    message = qprof.run("record", *target, *BRIEFLY, status=status, limit=30).stderr
    assert not qprof.data.exists()
    return message


def test_every_spelling_of_an_address(boot, qprof, guest):
    port = free_port()
    machine = boot(guest, "7.2", extra=["-qmp-pretty", f"tcp:127.0.0.1:{port},{LISTEN}"])
    for address in (machine.qmp, f"unix:{machine.qmp},server,nowait", f":{port}",
                    f"127.0.0.1:{port}", f"tcp:localhost:{port},{LISTEN}"):
        qprof.run("record", "--qmp", address, *BRIEFLY)
        assert_profiled(qprof, guest.elf)
        assert machine.owner.status() == "running"


@pytest.mark.parametrize("version", qemu.VERSIONS)
def test_a_gdbstub_alone_is_enough(boot, qprof, guest, version):
    machine = boot(guest, version, gdb=True)
    qprof.run("record", "--gdb", machine.gdb, *BRIEFLY)
    assert assert_profiled(qprof, guest.elf)["sampler"] == "gdb"
    assert machine.owner.status() == "running"


@pytest.mark.parametrize("version, flags", [
    ("7.2", ["-qmp", "unix:q,server,nowait"]),
    ("10.0", ["-chardev", f"socket,id=m,path=a,,b,{LISTEN}", "-mon", "m,mode=control"]),
    ("11.1", ["-chardev", f"socket,id=m,path=q,{LISTEN}", "-object", "monitor-qmp,id=q,chardev=m"]),
    ("11.1", ["-gdb", f"unix:g,{LISTEN}"]),
])
def test_pid_leads_to_a_relative_socket(run_qemu, qprof, guest, version, flags):
    qprof.run("record", "-p", run_qemu(*flags, version=version).pid, *BRIEFLY)
    assert_profiled(qprof, guest.elf)


def test_pid_of_a_wrapper_and_a_busy_first_socket(run_qemu, qprof, guest, monkeypatch):
    wrapper = run_qemu("-qmp", f"unix:taken,{LISTEN}", "-qmp", f"unix:free,{LISTEN}",
                       wrapper=["timeout", 60])
    monkeypatch.chdir(run_qemu.folder)
    with contextlib.closing(Qmp("taken")):
        qprof.run("record", "-p", wrapper.pid, *BRIEFLY)
    assert_profiled(qprof, guest.elf)


def test_pid_whose_socket_another_qemu_took_over(run_qemu, qprof):
    first = run_qemu("-qmp", f"unix:q,{LISTEN}")
    second = run_qemu("-qmp", f"unix:q,{LISTEN}")
    assert f"process {second.pid} has taken over" in refusal(qprof, "-p", first.pid)


def test_pids_that_lead_nowhere(run_qemu, qprof):
    assert "qprof qemu-args" in refusal(qprof, "-p", run_qemu().pid)
    with Process(["sleep", 60]) as other:
        assert "is not QEMU" in refusal(qprof, "-p", other.pid)
    assert "there is no process" in refusal(qprof, "-p", other.pid)


def test_default_images_are_the_elf_files_among_the_modules(run_qemu, qprof, guest):
    module = shutil.copy(bare.build("cfi"), run_qemu.folder / "module")
    (run_qemu.folder / "notes").write_text("not code")
    process = run_qemu("-qmp", f"unix:q,{LISTEN}", "-initrd", "notes,module verbose=1")
    qprof.run("record", "-p", process.pid, *BRIEFLY)
    assert [image["path"] for image in qprof.report()["images"]] == [str(guest.elf), str(module)]


def pid_namespace():
    """Without the right to make one, a user namespace lends it. A chroot allows none of those."""
    plain = ["unshare", "--pid", "--kill-child", "--mount-proc", "--propagation=unchanged"]
    allowed = subprocess.run([*plain, "true"], capture_output=True).returncode == 0
    return plain if allowed else [*plain, "--map-root-user"]


def record_without_target(qprof, guest, count, smp=1):
    """In a pid namespace that holds `count` QEMUs, and hides all others."""
    sockets = [f"q{number}" for number in range(count)]
    command = ["sh", "-c", AFTER_SOCKETS, "-", *sockets, "--", qprof.program, "record", *BRIEFLY]
    for path in sockets:
        start = [*qemu.command(guest, "7.2", smp), "-qmp", f"unix:{path},{LISTEN}"]
        spawn = ("import os, subprocess, sys; "
                 f"subprocess.Popen({start!r}, stdout=subprocess.PIPE).stdout.read(2); "
                 "os.execvp(sys.argv[1], sys.argv[1:])")
        command = [sys.executable, "-c", spawn, *command]
    # The shell stays as the namespace's first process, whose end takes the QEMUs with it.
    private = [*pid_namespace(), "sh", "-c", '"$@"; exit', "-"]
    with Process([*private, *command], cwd=qprof.folder) as process:
        return process.wait(), process.stderr.text


def test_no_target_means_the_only_qemu(qprof, guest):
    status, message = record_without_target(qprof, guest, 1)
    assert status == 0, message
    assert_profiled(qprof, guest.elf)


def test_a_containers_small_thread_ids_do_not_mislead_the_direct_sampler(qprof):
    # One vCPU's thread id is then the number of cores, which QEMU keeps just before it.
    status, message = record_without_target(qprof, bare.guest("idle"), 1, smp=10)
    assert (status, qprof.report()["sampler"]) == (0, "direct"), message


def test_no_target_and_no_qemu(qprof, guest):
    status, message = record_without_target(qprof, guest, 0)
    assert status == 1 and "running no QEMU" in message


def test_no_target_and_several_qemus(qprof, guest):
    status, message = record_without_target(qprof, guest, 2)
    assert status == 2 and "2 QEMUs" in message
    assert sum(line.startswith("  -p ") for line in message.splitlines()) == 2


@pytest.mark.parametrize("flag", ["--qmp", "--gdb"])
def test_addresses_where_nothing_listens(qprof, flag, monkeypatch):
    monkeypatch.chdir(qprof.folder)
    (qprof.folder / "file").touch()
    with socket.socket(socket.AF_UNIX) as stale, socket.socket() as unheard:
        stale.bind("stale")
        unheard.bind(("127.0.0.1", 0))
        assert "nothing listens" in refusal(qprof, flag, "stale")
        assert "nothing listens" in refusal(qprof, flag, "%s:%d" % unheard.getsockname())
    assert "no such socket" in refusal(qprof, flag, "missing")
    assert "not a socket" in refusal(qprof, flag, "file")
    assert "not a socket address" in refusal(qprof, flag, ":99999", status=2)


def test_a_busy_socket_is_reported_and_serves_again_later(boot, qprof, guest):
    machine = boot(guest)
    with contextlib.closing(Qmp(machine.qmp)) as other_client:
        # Two attempts fill the socket's backlog, and the third fails in another way.
        for _ in range(3):
            assert "busy" in refusal(qprof, "--qmp", machine.qmp)
        assert other_client.status() == "running"
    time.sleep(0.5)
    qprof.run("record", "--qmp", machine.qmp, *BRIEFLY)
    assert_profiled(qprof, guest.elf)


def test_other_sockets_on_the_command_line_are_refused_untouched(boot, qprof, guest):
    ports = {"-monitor": free_port(), "-serial": free_port()}
    extra = [word for flag, port in ports.items()
             for word in (flag, f"tcp:127.0.0.1:{port},{LISTEN}")]
    machine = boot(guest, gdb=True, extra=extra)
    assert "use --gdb" in refusal(qprof, "--qmp", machine.gdb)
    assert "HMP" in refusal(qprof, "--qmp", f":{ports['-monitor']}")
    assert "serial port" in refusal(qprof, "--qmp", f":{ports['-serial']}")
    assert "serial port" in refusal(qprof, "--gdb", f":{ports['-serial']}")
    assert "--qmp" in refusal(qprof, "--gdb", machine.qmp)
    assert machine.owner.status() == "running"
    assert not machine.owner.events


@pytest.mark.parametrize("version, before", [
    *((version, before) for version in qemu.VERSIONS for before in ("running", "prelaunch")),
    ("7.2", "paused"),
])
def test_a_gdbstub_mistaken_for_qmp_leaves_the_guest_as_it_was(boot, qprof, guest, version, before):
    machine = boot(guest, version, extra=["-S"] if before == "prelaunch" else [], wait=False)
    if before == "paused":
        machine.owner.execute("stop")
    machine.owner.monitor(f"gdbserver unix:{machine.gdb},{LISTEN}")
    assert "use --gdb" in refusal(qprof, "--qmp", machine.gdb)
    assert machine.owner.status() == before


@pytest.mark.parametrize("greeting, expected", [
    (b"220 mail service ready\r\n", "not a QMP socket"),
    (b'{"QMP": ', "not a QMP socket"),
    (b"", "without a QMP greeting"),
])
def test_a_socket_that_talks_nonsense(qprof, greeting, expected):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with qprof.start("record", "--qmp", "%s:%d" % server.getsockname(), limit=30) as process:
            with server.accept()[0] as connection:
                connection.sendall(greeting)
                if not greeting:
                    connection.shutdown(socket.SHUT_WR)
                assert process.wait() == 1
    assert expected in process.stderr.text
