"""The emulated KVM host itself, and the samplers that reach a KVM guest through its sockets."""

import signal

import pytest

from harness import bare, sampling, truth
from harness.files import BUILD
from harness.waiting import wait_until


def test_a_process_inside_has_streams_signals_and_a_status(kvm):
    shell = kvm.user.start("sh", "-c", 'trap "exit 7" INT; read a; echo $a $$ $B >&2; read a',
                           env={"B": "two words"})
    shell.write("hello\n")
    shell.stderr.wait_for(f"^hello {shell.pid} two words$")
    shell.send_signal(signal.SIGINT)
    assert shell.wait() == 7
    assert "no-such: No such file" in kvm.user.run("no-such", status=127).stderr
    text = "a line\n" * 20000
    assert kvm.root.run("cat", stdin=text).stdout == text


def test_the_time_limit_ends_a_whole_session(kvm):
    shell = kvm.root.start("sh", "-c", "sleep 99 & sleep 99", limit=1)
    with pytest.raises(TimeoutError, match="overran"):
        shell.wait()
    wait_until(lambda: not shell.session_pids())


def test_only_the_shared_folder_can_be_written(kvm):
    file = kvm.new_folder() / "file"
    kvm.user.run("sh", "-c", 'echo inside >"$0"', file)
    assert file.read_text() == "inside\n"
    file.write_text("from outside\n")
    assert kvm.user.run("cat", file).stdout == "from outside\n"
    assert "Read-only" in kvm.root.run("touch", BUILD / "file", status=1).stderr


def test_the_user_has_no_privilege_and_obeys_yama(kvm):
    assert "CapEff:\t0000000000000000" in kvm.user.run("cat", "/proc/self/status").stdout
    open_memory = ("head", "-c0", f"/proc/{kvm.user.start('sleep', 99).pid}/mem")
    kvm.user.run(*open_memory)
    kvm.set_ptrace_scope(1)
    assert "Permission denied" in kvm.user.run(*open_memory, status=1).stderr
    kvm.root.run(*open_memory)


@pytest.mark.parametrize("sampler, version", [("gdb", "7.2"), ("qmp", "11.1")])
def test_a_pausing_sampler_gives_true_stacks(kvm, sampler, version):
    machine = kvm.user.boot(bare.guest("recursion"), version)
    assert machine.owner.execute("query-kvm")["enabled"]
    qprof = kvm.user.qprof()
    sampling.record_samples(qprof, machine, sampler, 12)
    assert truth.true_share("recursion", qprof.folded()) == 1
    assert machine.owner.status() == "running"


def test_the_gdb_sampler_tells_idle(kvm):
    qprof = kvm.user.qprof()
    with sampling.recording(qprof, kvm.user.boot(bare.guest("mixed")), "gdb"):
        sampling.wait_for_report(
            qprof, lambda report: min(report["samples"][mode] for mode in ("idle", "kernel")) >= 2
        )
    assert qprof.report()["samples"]["stuck"] == 0


def test_the_guest_is_not_paused_for_the_pc_alone(kvm):
    machine = kvm.user.boot(bare.guest("recursion"))
    qprof = kvm.user.qprof()
    with sampling.recording(qprof, machine, "qmp", "--call-graph", "none"):
        report = sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 20)
    assert report["functions"][0]["name"] == "recursion_bottom"
    assert machine.owner.status() == "running"
    assert "STOP" not in [event["event"] for event in machine.owner.events]
