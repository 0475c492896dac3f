"""Domains of Debian's libvirt, inside the emulated KVM host."""

import contextlib
import signal

import pytest

from harness import bare, sampling, truth
from harness.libvirt import Libvirt
from harness.waiting import wait_until

SECOND_SOCKETS = (
    "-qmp", "unix:{folder}/qmp,server=on,wait=off", "-gdb", "unix:{folder}/gdb,server=on,wait=off"
)
NO_PAUSE = "only if --sampler names a sampler that pauses"


@contextlib.contextmanager
def recording(qprof, *flags):
    qprof.data.unlink(missing_ok=True)
    with qprof.start("record", "-F", 100, *flags) as record:
        record.stderr.wait_for("sampling with")
        yield record
        record.send_signal(signal.SIGINT)
        record.finish()


def await_more_samples(qprof, count=10):
    wanted = count + (sampling.total_of(qprof.report()) if qprof.data.exists() else 0)
    return sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= wanted)


def helpers(kvm):
    names = kvm.root.run("/rescue/ps", "-o", "stat,comm").stdout.splitlines()
    return [n for n in names if n[0] != "Z" and n.endswith(("libvirt-relay", "guest-guard"))]


def check_a_recording_follows_the_owner(kvm, domain):
    qprof = kvm.root.qprof()
    with recording(qprof, "-p", domain.pid, "--max-pause", 50) as record:
        await_more_samples(qprof)
        assert domain.pauses() == 0
        domain.virsh("suspend")
        dump = kvm.root.qprof().run("dump", "-p", domain.pid).stdout
        assert "paused, and left so" in dump and "guest_main" in dump
        assert domain.state() == "paused"
        domain.virsh("resume")
        await_more_samples(qprof)
    assert "sampling with the kvm sampler" in record.stderr.text
    assert truth.true_share("recursion", qprof.folded()) > 0.95
    assert f"marks the domain {domain.name} as tainted" in record.stderr.text
    kvm.root.run("grep", "tainted: custom-monitor", f"/var/log/libvirt/qemu/{domain.name}.log")


def check_nothing_pauses_by_itself(kvm, domain):
    before = domain.pauses()
    qmp, gdb = f"{domain.folder}/second", f"{domain.folder}/gdb"
    assert "guest_main" in kvm.root.qprof().run("dump", "--qmp", qmp).stdout

    # This user may not trace QEMU, which leaves the samplers that would pause.
    qprof = kvm.user.qprof()
    with recording(qprof, "--qmp", qmp) as record:
        report = await_more_samples(qprof, 5)
    assert "taking no stacks, since a pause makes libvirt" in record.stderr.text
    assert report["functions"][0]["name"] == "recursion_bottom"
    assert "recursion_bottom" in qprof.run("dump", "--qmp", qmp).stdout
    marks = ("--start-at", "recursion_bottom")
    assert NO_PAUSE in qprof.run("record", "--qmp", qmp, *marks, status=1).stderr
    assert NO_PAUSE in qprof.run("record", "--gdb", gdb, status=1).stderr
    assert domain.pauses() == before


def check_errors(kvm, domain):
    refused = kvm.user.qprof().run("record", "-p", domain.pid, status=1).stderr
    assert "qemu:///system" in refused and "Permission denied" in refused
    assert "as root or in the group libvirt" in refused

    qprof = kvm.root.qprof()
    (qprof.folder / "libvirt-qemu.so.0").touch()
    broken = {"LD_LIBRARY_PATH": str(qprof.folder)}
    refused = qprof.run("record", "-p", domain.pid, status=1, env=broken).stderr
    assert "client library cannot be loaded" in refused and "libvirt0" in refused

    path = f"{domain.folder}/proxy"
    with kvm.root.start("virt-qemu-qmp-proxy", "-c", "qemu:///system", domain.name, path) as proxy:
        # The flags of a socket that listens.
        wait = 'until grep -q " 00010000 .* $0$" /proc/net/unix; do sleep 0.5; done'
        kvm.root.run("sh", "-c", wait, path)
        # Its first greeting would have libvirt probe every QEMU that is installed.
        proxy.send_signal(signal.SIGSTOP)
        refused = qprof.run("record", "--qmp", path, status=1).stderr
    assert "is virt-qemu-qmp-proxy" in refused and "give -p" in refused


def check_the_guard_ends_a_pause_that_was_asked_for(kvm, domain):
    qprof = kvm.root.qprof()
    before = domain.pauses()
    with qprof.start("record", "-p", domain.pid, "--sampler", "qmp", "--max-pause", 90) as record:
        record.stderr.wait_for("sampling with")
        wait_until(lambda: domain.pauses() >= before + 2, 90)

        def caught_in_a_pause():
            record.send_signal(signal.SIGSTOP)
            if domain.state() == "paused":
                return True
            record.send_signal(signal.SIGCONT)
            return False

        wait_until(caught_in_a_pause)
        record.send_signal(signal.SIGKILL)
    wait_until(lambda: not helpers(kvm))
    assert domain.state() == "running"


def check_a_reset_and_the_end_are_noticed(kvm, domain):
    qprof = kvm.root.qprof()
    with qprof.start("record", "-F", 100, "-p", domain.pid) as record:
        record.stderr.wait_for("sampling with")
        domain.virsh("reset")
        sampling.wait_for_report(qprof, lambda report: "reset" in str(report["marks"]))
        domain.virsh("destroy")
        record.finish()
    assert qprof.report()["complete"]
    wait_until(lambda: not helpers(kvm))


# It is one test since libvirt takes so long to start its first domain.
@pytest.mark.timeout(600)
def test_a_system_domain(kvm):
    with Libvirt(kvm.root) as libvirt:
        domain = libvirt.create(bare.guest("recursion"), extra=SECOND_SOCKETS)
        # Under its own name, -p would find this socket and prefer it to libvirt.
        kvm.root.run("sh", "-ec", 'cd "$0"; mv qmp second; chmod 666 second gdb', domain.folder)
        domain.watch()
        check_a_recording_follows_the_owner(kvm, domain)
        check_nothing_pauses_by_itself(kvm, domain)
        # A guest that spins would slow it.
        domain.virsh("suspend")
        check_errors(kvm, domain)
        domain.virsh("resume")
        check_the_guard_ends_a_pause_that_was_asked_for(kvm, domain)
        check_a_reset_and_the_end_are_noticed(kvm, domain)
