"""The kvm sampler, both ways, as an unprivileged user in the emulated x86-64 host."""

import json
import math
import random
import signal
import time

import pytest

from harness import bare, kvm_faults, linux, processes, sampling, truth
from harness.kvm_faults import WAYS
from harness.waiting import wait_until

pytestmark = pytest.mark.timeout(600)


def stops(machine):
    assert machine.owner.status() == "running"
    return [event["event"] for event in machine.owner.events].count("STOP")


def record(qprof, machine, count, sampler="kvm"):
    """At a rate that the emulated host can keep."""
    with sampling.recording(qprof, machine, sampler, "-F", 200):
        sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= count)


def noise(share, count):
    """Four standard deviations."""
    return 4 * math.sqrt(share * (1 - share) / count)


@pytest.mark.parametrize("way, version, arch, variant", [
    ("inside", "11.1", "x86_64", "cfi"), ("outside", "7.2", "x86_64", "fp"),
    ("outside", "10.0", "i386", "cfi"),
])
def test_stacks_are_true_and_nothing_stops(kvm, way, version, arch, variant):
    machine = kvm_faults.boot(kvm, bare.guest("calls", variant, arch), way, version, smp=2)
    qprof = kvm.user.qprof()
    record(qprof, machine, 300, "auto")
    report = qprof.report()
    assert report["sampler"] == "kvm" and report["stolen_known"]
    assert truth.true_share("calls", qprof.folded()) >= 0.99
    assert all(cpu["total"] > 0 for cpu in report["cpus"]) and len(report["cpus"]) == 2
    assert stops(machine) == 0
    wait_until(lambda: not kvm_faults.leftovers(kvm, machine))


@pytest.mark.parametrize("way", WAYS)
def test_a_three_to_one_split_comes_out(kvm, way):
    machine = kvm_faults.boot(kvm, bare.guest("split"), way)
    qprof = kvm.user.qprof()
    record(qprof, machine, 600)
    own = {row["name"]: row["self"] for row in qprof.report()["functions"]}
    count = own["split_three"] + own["split_one"]
    assert own["split_three"] / count == pytest.approx(0.75, abs=noise(0.75, count))


@pytest.mark.parametrize("way", WAYS)
def test_kernel_user_idle_and_parked_are_told_apart(kvm, way):
    # Here each device access takes about as long as the usual sleep.
    guest = bare.guest("mixed", flags=("-DSLEEP_MS=20", "-DREPORT_ROUNDS=10000"), solo=True)
    machine = kvm_faults.boot(kvm, guest, way, smp=2)
    qprof = kvm.user.qprof()
    # A busy machine stalls the whole emulated host, which is no stolen time to a qprof inside it.
    # Its ticks are missed then, and not evenly by mode. So such a run is made again if it is off.
    for attempts_left in 3, 2, 1, 0:
        record(qprof, machine, 700)
        report = qprof.report()
        samples = report["samples"]
        assert report["parked_cpus"] == [1] and samples["stuck"] == 0
        working = samples["kernel"] + samples["user"]
        # The guest keeps its shares by the wall clock, and time is stolen only while it works.
        ticks = samples["total"] + samples["stolen"]
        right = (samples["user"] / working == pytest.approx(2 / 7, abs=noise(2 / 7, working)) and
                 samples["idle"] / ticks == pytest.approx(0.3, abs=noise(0.3, samples["total"])))
        if right:
            break
        assert attempts_left and samples["missed"] > 0.1 * ticks, samples


def test_a_started_guest_needs_no_privilege_and_no_plugin_api(kvm):
    kvm.set_ptrace_scope(2)  # Not even an ancestor may trace.
    guest = bare.guest("recursion")
    qprof = kvm.user.qprof()
    with qprof.start("record", "-k", guest.elf, "--start-on", guest.ready, "--",
                     *kvm.qemu_command(guest)) as record:
        record.stderr.wait_for("sampling with the kvm")
        sampling.wait_for_report(qprof, lambda report: sampling.total_of(report) >= 100)
        record.send_signal(signal.SIGINT)
        assert record.wait() == 0
    assert truth.true_share("recursion", qprof.folded()) >= 0.99


def test_the_variable_loads_the_plugin_without_a_flag(kvm):
    kvm.set_ptrace_scope(1)
    guest = bare.guest("recursion")
    qprof = kvm.user.qprof()
    variable = qprof.outside.run("qemu-args", "--env").stdout.strip()
    flags = qprof.outside.run("qemu-args", "--no-plugin", "--qmp", "/tmp/preloaded").stdout.split()
    kvm.user.start("env", variable, *kvm.qemu_command(guest), *flags).stdout.wait_for(guest.ready)
    text = qprof.run("dump", "--json", "-k", guest.elf, "--qmp", "/tmp/preloaded").stdout
    dump = json.loads(text)
    assert (dump["sampler"], dump["run_state"]) == ("kvm", "running")
    assert truth.is_true("recursion", tuple(f["name"] for f in dump["cpus"][0]["frames"])[::-1])


def test_without_the_right_or_the_plugin_one_line_names_both(kvm):
    machine = kvm_faults.boot(kvm, bare.guest("recursion"), "outside")
    kvm.set_ptrace_scope(1)
    qprof = kvm.user.qprof()
    error = qprof.run("record", "--qmp", machine.qmp, "--sampler", "kvm", status=1).stderr
    assert any("ptrace_scope=0" in line and "qemu-args" in line for line in error.splitlines())
    assert not kvm_faults.leftovers(kvm, machine)


def test_it_refuses_a_guest_under_tcg(boot, qprof):
    machine = boot(bare.guest("idle"))
    error = qprof.run("record", "--qmp", machine.qmp, "--sampler", "kvm", status=1).stderr
    assert "does not run under KVM" in error


def test_the_other_commands_use_it(kvm):
    guest = bare.guest("recursion")
    machine = kvm_faults.boot(kvm, guest, "outside")
    qprof = kvm.user.qprof()
    target = ("-k", guest.elf, "--qmp", machine.qmp)
    top = qprof.run("top", *target, "--plain", "-d", 2)
    assert "recursion_bottom" in top.stdout and "kvm" in top.stdout + top.stderr
    assert "recursion_bottom" in qprof.run("dump", *target).stdout
    lines = kvm.user.qprof("qprofiler").run(
        "--path", machine.qmp, "--filename", guest.elf, "--duration", 1, "--frequency", 0.01)
    assert "recursion_bottom" in lines.stdout and "sampling with the kvm" in lines.stderr
    assert stops(machine) == 0


@pytest.mark.parametrize("way", WAYS)
def test_no_fault_of_qprof_harms_the_guest(kvm, way):
    subject = kvm_faults.Subject(kvm, way)
    with subject.start() as record:
        record.stderr.wait_for("sampling with")
        wait_until(lambda: kvm_faults.leftovers(kvm, subject.machine))  # So the check can fail.
        for _ in range(2):
            record.send_signal(signal.SIGSTOP)
            assert subject.runs_on()
            record.send_signal(signal.SIGCONT)
            time.sleep(0.05)
        subject.machine.owner.execute("set-action", {"reboot": "reset"})
        subject.machine.owner.execute("system_reset")
        subject.machine.serial.wait_for(subject.machine.guest.ready, new=True)
        before = sampling.total_of(sampling.wait_for_report(subject.qprof, lambda _: True))
        sampling.wait_for_report(subject.qprof, lambda now: sampling.total_of(now) > before + 50)
        record.send_signal(signal.SIGKILL)
        record.wait()
        assert subject.settle() == []
    setup_seconds = subject.time_setup()
    dice = random.Random()
    for _ in range(2):
        assert subject.kill_at_random(setup_seconds, dice)[1] == []


def eject(machine, cpu):
    """Does what an ACPI guest would, at the ports of QEMU's CPU hotplug controller."""
    for write in "/w 0xaf00 0", f"/w 0xaf00 {cpu}", "/b 0xaf04 8":
        machine.owner.execute("human-monitor-command", {"command-line": f"o {write}"})


def test_a_vcpu_comes_and_goes(kvm):
    second_qmp = "/tmp/second-qmp"
    machine = kvm_faults.boot(kvm, bare.guest("recursion", solo=True), "inside", extra=(
        "-smp", "1,maxcpus=2", "-qmp", f"unix:{second_qmp},server=on,wait=off"))
    slot = next(each for each in machine.owner.execute("query-hotpluggable-cpus")
                if "qom-path" not in each)
    kvm.set_ptrace_scope(0)
    inside, outside = kvm.user.qprof(), kvm.user.qprof()
    # The plugin serves one qprof, so a second one goes the other way.
    with (sampling.recording(inside, machine, "kvm", "-F", 50),
          sampling.recording(outside, machine, "kvm", "-F", 50, qmp=second_qmp)):
        machine.owner.execute("device_add", {"driver": slot["type"], "id": "new", **slot["props"]})
        for qprof in inside, outside:
            sampling.wait_for_report(qprof, lambda report: report["parked_cpus"] == [1])
        eject(machine, 1)
        wait_until(lambda: len(machine.owner.execute("query-cpus-fast")) == 1)
        totals = {qprof: sampling.total_of(qprof.report()) for qprof in (inside, outside)}
        for qprof, total in totals.items():
            sampling.wait_for_report(qprof, lambda now: sampling.total_of(now) > total + 80)
    wait_until(lambda: not kvm_faults.leftovers(kvm, machine))
    for qprof in inside, outside:
        assert truth.true_share("recursion", qprof.folded()) >= 0.99


LINUX = linux.AWAIT_ENTROPY + """
grep ' _stext$' /proc/kallsyms
echo ready
taskset 1 dd if=/dev/urandom of=/dev/null bs=1M &
echo "dd $!"
wait
"""


def test_debians_kernel_gets_names_stacks_and_its_offset(kvm):
    guest = linux.without_dwarf(linux.guest(LINUX))
    machine = kvm_faults.boot(kvm, guest, "inside", smp=2)
    running_at = int(machine.serial.wait_for(r"([0-9a-f]{16}) T _stext")[1], 16)
    qprof = kvm.user.qprof()
    with sampling.recording(qprof, machine, "kvm", "-F", 100):
        sampling.wait_for_report(qprof, lambda report: report["samples"]["selected"] >= 300)
    report = qprof.report()
    offset = running_at - linux.link_address(guest.elf, "_stext")
    assert int(report["images"][0]["offset"], 16) == offset
    assert report["cpus"][1]["idle"] > report["cpus"][1]["kernel"]
    chacha = {stack: count for stack, count in qprof.folded().items() if "chacha" in stack[-1]}
    assert sum(chacha.values()) >= 50
    calls = {"do_syscall_64", "ksys_read", "vfs_read", "get_random_bytes_user"}
    assert truth.share(chacha, lambda stack: calls <= {*stack}) >= 0.99
    assert sampling.whole_share(report) >= 0.95
    readers = processes.sampled(qprof, "--focus", "chacha")
    pid = int(machine.serial.wait_for(r"^dd (\d+)$")[1])
    assert readers["dd", pid] >= 0.98 * readers.total() > 0, readers
