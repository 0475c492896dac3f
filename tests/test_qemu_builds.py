"""QEMUs and guests that this machine cannot run, imitated by a relay or a script."""

import socket
import sys

import pytest

from harness import bare, qemu
from harness.process import Process
from harness.relay import Relay

CONFIDENTIAL = "this is a confidential guest"


def test_a_guest_that_qmp_shows_to_be_confidential_is_refused(boot, qprof):
    machine = boot(bare.guest("idle"))
    # Another property that names an object stands in for it.
    with Relay(
        machine.qmp, lambda sent: sent.replace(b"confidential-guest-support", b"memory-backend")
    ) as relay:
        for command in ("record", "dump"):
            assert CONFIDENTIAL in qprof.run(command, "--qmp", relay.path, status=1).stderr
    assert machine.owner.status() == "running" and not machine.owner.events


@pytest.mark.parametrize("flags", [
    ("-machine", "q35,confidential-guest-support=tdx0"),
    ("-M", "memory_encryption=sev0", "-M", "q35"),
])
def test_a_confidential_command_line_is_refused_before_the_gdbstub_is_touched(
    qprof, tmp_path, monkeypatch, flags
):
    monkeypatch.chdir(tmp_path)
    script = 'exec -a qemu-system-x86_64 "$0" -c "print(1, flush=True); input()" "$@"'
    command = ["bash", "-c", script, sys.executable, *flags, "-gdb", "unix:stub,server=on"]
    with socket.create_server("stub", family=socket.AF_UNIX) as stub, Process(command) as fake:
        fake.stdout.wait_for("1")
        assert CONFIDENTIAL in qprof.run("record", "-p", fake.pid, status=1).stderr
        stub.setblocking(False)
        with pytest.raises(BlockingIOError):
            stub.accept()


def test_a_qemu_without_its_human_monitor_is_named_as_such(boot, qprof):
    machine = boot(bare.guest("idle"))
    with Relay(
        machine.qmp, lambda sent: sent.replace(b"human-monitor-command", b"human-monitor-command-")
    ) as relay:
        said = qprof.run("record", "--qmp", relay.path, "-d", 0.1, status=1).stderr
    assert "qmp: this QEMU was built without its human monitor" in said
    assert machine.owner.status() == "running"


def test_a_qemu_that_has_dropped_mon_gets_a_monitor_object(qprof, tmp_path):
    real, *flags = qemu.command(bare.guest("recursion"), "11.1")
    wrapper = tmp_path / "qemu-system-x86_64"
    wrapper.write_text(f"""#!/bin/sh
[ "$1" != -help ] || {{ '{real}' -help | grep -v '^-mon '; exit; }}
[ "$1" != -readconfig ] || ! grep '^.mon' "$2" || exit 1
exec '{real}' "$@"
""")
    wrapper.chmod(0o755)
    qprof.run("record", "--sampler", "qmp", "-d", 0.3, "--", wrapper, *flags)
    assert qprof.report()["qemu_version"].startswith("11.1")
