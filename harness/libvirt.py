"""Runs Debian's libvirt, inside the emulated KVM host only: its daemon probes /dev/kvm.

    with Libvirt(host.root) as libvirt:
        domain = libvirt.create(bare.guest("calls"))
        domain.watch()
        qprof.run("record", "-p", domain.pid, "-d", 1)
        assert domain.pauses() == 0
"""

import contextlib
import itertools
from collections.abc import Sequence
from xml.sax.saxutils import escape, quoteattr

from harness import qemu
from harness.kvm_host import Account
from harness.process import Argument, Process
from harness.waiting import wait_until

LIMIT = 600

# What Debian's libvirt-daemon-system would set up. The host has no polkit, cgroups or virtlogd.
SET_UP = """
grep -q libvirt /etc/passwd || {
    echo libvirt-qemu:x:64055:64055::/var/lib/libvirt:/bin/false >>/etc/passwd
    printf '%s\\n' libvirt-qemu:x:64055: libvirt:x:64056: >>/etc/group
    ln -s /run /var/run
}
rm -f /run/libvirt/libvirt-sock
mkdir -p /etc/libvirt && cd /etc/libvirt
printf '%s\\n' 'auth_unix_rw = "none"' 'unix_sock_group = "libvirt"' \\
    'unix_sock_rw_perms = "0770"' >libvirtd.conf
printf '%s\\n' 'stdio_handler = "file"' 'cgroup_controllers = []' >qemu.conf
"""

DOMAIN = """
<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>{name}</name>
  <memory unit='MiB'>32</memory>
  <vcpu>1</vcpu>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{folder}/kernel</kernel>
    <cmdline>{options}</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
    <emulator>{emulator}</emulator>
    <serial type='file'><source path='{folder}/serial'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
  {extra}
</domain>
"""


class Libvirt:
    """The system's daemon, for the account root. Its domains end with it."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._numbers = itertools.count()
        account.run("sh", "-ec", SET_UP)
        with contextlib.ExitStack() as cleanup:
            self._daemon = cleanup.enter_context(Process(["libvirtd"], LIMIT, system=account))
            account.run("sh", "-c", "until [ -S /run/libvirt/libvirt-sock ]; do sleep 0.2; done")
            self._shell = cleanup.enter_context(self.start_virsh())
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Libvirt":
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def start_virsh(self, *arguments: Argument) -> Process:
        command = ["stdbuf", "-oL", "virsh", "-c", "qemu:///system", *arguments]
        return Process(command, LIMIT, system=self.account)

    def virsh(self, line: str) -> str:
        """Through one shell, since starting virsh is slow here."""
        shell, number = self._shell, next(self._numbers)
        seen, complaints = len(shell.stdout.lines), len(shell.stderr.lines)
        shell.write(f"{line}; echo done {number}; echo --err done {number}\n")
        shell.stdout.wait_for(f"^done {number}$", LIMIT)
        shell.stderr.wait_for(f"^error: done {number}$")
        assert not [each for each in shell.stderr.lines[complaints:-1] if each.text], (
            shell.stderr.text + self._daemon.stderr.text
        )
        lines = [each.text for each in shell.stdout.lines[seen:]]
        return "\n".join(text for text in lines if f"done {number}" not in text).strip()

    def create(self, guest: qemu.Guest, extra: Sequence[str] = ()) -> "Domain":
        """Starts a bare x86-64 guest under KVM, without a network.

        "{folder}" in the `extra` flags for QEMU is the domain's folder.
        """
        name = f"guest{next(self._numbers)}"
        # libvirt gives the files to QEMU's user, so they cannot be on a share.
        folder = f"/tmp/{name}-{self._daemon.pid}"
        flags = "".join(f"<qemu:arg value={quoteattr(w.format(folder=folder))}/>" for w in extra)
        description = DOMAIN.format(
            name=name, folder=folder, emulator=qemu.binary("7.2"),
            options=escape(guest.arguments[guest.arguments.index("-append") + 1]),
            extra=f"<qemu:commandline>{flags}</qemu:commandline>" if extra else "",
        )
        script = 'mkdir -m 777 "$0"; cp "$1" "$0/kernel"; cat >"$0/xml"'
        self.account.run("sh", "-ec", script, folder, guest.elf, stdin=description)
        self.virsh(f"create {folder}/xml")
        domain = Domain(self, name, folder)
        self._cleanup.callback(domain.close)
        wait = 'until grep -q "$0" "$1"; do sleep 0.2; done'
        self.account.run("sh", "-c", wait, guest.ready.rstrip("$"), f"{folder}/serial")
        return domain


class Domain:
    def __init__(self, libvirt: Libvirt, name: str, folder: str) -> None:
        self.libvirt = libvirt
        self.name = name
        self.folder = folder
        self.pid = int(libvirt.account.run("cat", f"/run/libvirt/qemu/{name}.pid").stdout)
        self._events: Process | None = None
        self._questions = 0

    def virsh(self, command: str) -> str:
        return self.libvirt.virsh(f"{command} {self.name}")

    def state(self) -> str:
        return self.virsh("domstate")

    def _count(self, event: str) -> int:
        assert self._events
        return self._events.stdout.text.count(event)

    def watch(self) -> None:
        """Starts to count libvirt's events, and proves that they arrive."""
        self._events = self.libvirt.start_virsh("event", self.name, "--all", "--loop")

        def heard() -> int:
            self.libvirt.virsh(f"desc {self.name} --live marker")
            return self._count("metadata-change")

        wait_until(heard, LIMIT)

    def pauses(self) -> int:
        """How many libvirt has announced since watch(). None is still on its way."""
        self.libvirt.virsh(f"desc {self.name} --live --title last")
        self._questions += 1
        wait_until(lambda: self._count("title") >= self._questions)
        return self._count("Suspended")

    def close(self) -> None:
        if self._events:
            self._events.close()
        if self.name in self.libvirt.virsh("list --name").split():
            self.virsh("destroy")
