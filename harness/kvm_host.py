"""A Linux host with a working /dev/kvm, emulated by TCG. This machine's own KVM plays no part.

    with KvmHost() as host:                  # In a test, the fixture `kvm` is such a host.
        guest = bare.guest("calls")
        machine = host.user.boot(guest, "10.0", smp=2)    # A Machine, under -accel kvm.
        qprof = host.user.qprof()                         # A Qprof, in a new shared folder.
        qprof.run("record", "-k", guest.elf, "--qmp", machine.qmp, "-d", 1)
        qprof.folded()                       # This, report() and qprof.outside run natively.
        machine.owner.status()

        qprof.run("record", "-k", guest.elf, "-d", 1, "--", *host.qemu_command(guest))
        host.root.run("cat", f"/proc/{machine.pid}/status").stdout
        host.root.start("sleep", 9).send_signal(signal.SIGSTOP)    # A Process.
        host.set_ptrace_scope(1)

`host.root` and `host.user` are accounts; the second has no privilege but to open /dev/kvm. What
they start ends at host.reset(), which the fixture calls after each test. Pids and sockets are the
inside's: reach them through an account's kill() and connect(), never through os or socket.

Inside, /usr, the checkout, the cache and any `shares` are this machine's, read-only and at the same
paths. `host.folder` is writable from both sides, but cannot hold sockets. The rest, with /etc and
/tmp, is the host's own and in memory. Changes to the checkout, such as a new qprof, show at once.

KvmHost("aarch64"), the fixture `kvm_arm64`, has a /usr of its own with QEMU 7.2 and 10.0, and
cross-builds qprof when it starts.

`python3 -m harness.kvm_host [aarch64] COMMAND...` runs one command in a host, as root.
"""

import contextlib
import dataclasses
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from harness import cross, linux, qemu
from harness.files import BUILD, ROOT, built, fetched
from harness.kvm_link import Kind, Link, RemoteChild
from harness.process import Argument, Child, Process, System
from harness.qprof import Qprof, Stack

# Files in the shared folder can only belong to whoever runs the tests, unless that is root.
USER_ID = os.getuid() or 1000

MACHINES = {
    "x86_64": ("-cpu", "max"),
    # Guests inherit the host's kind of GIC and its counter's rate, and the bare guest needs these.
    # The vector extensions and Arm's own cipher for pointer authentication are slow to emulate.
    "aarch64": (
        "-M", "virt,gic-version=2,virtualization=on",
        "-cpu", "max,cntfrq=62500000,sve=off,sme=off,pauth-impdef=on",
    ),
}
KERNEL_OPTIONS = (
    "quiet panic=-1 no_timer_check mitigations=off nokaslr nowatchdog cryptomgr.notests "
    "init_on_alloc=0 tsc=reliable rcupdate.rcu_cpu_stall_suppress=1"
)

INIT = f"""#!/busybox sh
set -e
export PATH=/rescue
/busybox mkdir -p /rescue /etc /run /var/tmp /root /home/user
/busybox --install -s /rescue
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
for module in /modules/*; do insmod $module; done
chmod 666 /dev/kvm
chmod 1777 /tmp /var/tmp
chmod 755 / /root
chown {USER_ID}:{USER_ID} /home/user
printf '%s\\n' root:x:0:0::/root:/bin/sh user:x:{USER_ID}:{USER_ID}::/home/user:/bin/sh >/etc/passwd
printf '%s\\n' root:x:0: user:x:{USER_ID}: >/etc/group
ln -s usr/bin usr/sbin usr/lib usr/lib64 /
ip link set lo up
# No pid is used twice.
echo 4194304 >/proc/sys/kernel/pid_max
until [ -e /dev/vport0p1 ]; do usleep 10000; done
exec /agent /dev/vport0p1
"""


class Mount(NamedTuple):
    source: Path  # On this machine.
    place: Path  # In the host.
    constant: bool  # Whether the host may keep what it has read.


class InsideQprof(Qprof):
    """Runs in the host. Its recordings are read by `outside`, which is native and so far faster."""

    def __init__(self, account: "Account", folder: Path, program: str) -> None:
        super().__init__(folder, program, account)
        self.program = account.host.build / program
        self.outside = Qprof(folder)

    def report(self, *arguments: Argument) -> Any:
        return self.outside.report(*arguments)

    def folded(self, *arguments: Argument) -> dict[Stack, int]:
        return self.outside.folded(*arguments)


class Account(System):
    """One user of the host."""

    def __init__(self, host: "KvmHost", link: Link, uid: int) -> None:
        self.host = host
        self.uid = uid
        self._link = link

    def start(
        self,
        *command: Argument,
        limit: float = 120,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        return self.host.started.enter_context(Process(command, limit, cwd, env, self))

    def run(
        self, *command: Argument, status: int | None = 0, stdin: str = "", limit: float = 120
    ) -> subprocess.CompletedProcess[str]:
        """Runs to the end, which must come with that exit status (None: any)."""
        with Process(command, limit, system=self) as process:
            return process.finish(status, stdin)

    def boot(self, guest: qemu.Guest, version: str = "7.2", **options: Any) -> qemu.Machine:
        """Takes Machine's arguments."""
        options.setdefault("accel", "kvm")
        machine = qemu.Machine(*self.host.adapt(guest, version), system=self, **options)
        self.host.machines.append(machine)
        return self.host.started.enter_context(machine)

    def qprof(self, program: str = "qprof") -> InsideQprof:
        return InsideQprof(self, self.host.new_folder(), program)

    def spawn(self, command: Sequence[str], cwd: Path | None, env: Mapping[str, str]) -> Child:
        usual = {
            "PATH": "/usr/sbin:/usr/bin:/rescue",
            "HOME": "/home/user" if self.uid else "/root",
            "LANG": "C.UTF-8",
        }
        return RemoteChild(self._link, self.uid, command, cwd or self.host.folder, {**usual, **env})

    def session_pids(self, session: int) -> list[int]:
        return self._link.session_pids(session)

    def kill(self, pid: int, number: int) -> None:
        self._link.ask(Kind.SIGNAL, pid, number)

    def connect(self, path: Path) -> IO[bytes]:
        return self._link.connect(path)

    @contextlib.contextmanager
    def socket_folder(self) -> Iterator[Path]:
        """It goes with the host."""
        yield Path(self.run("/rescue/mktemp", "-d", "/tmp/qprof-XXXXXX").stdout.strip())


class KvmHost:
    """Boots in a few seconds. `console` is its QEMU, whose stdout has the kernel's complaints."""

    def __init__(
        self,
        arch: str = "x86_64",
        *,
        cpus: int = 2,
        megabytes: int = 2048,
        shares: Sequence[Path] = (),
        limit: float = 3600,
    ) -> None:
        self.arch = arch
        self.build = BUILD if arch == "x86_64" else cross.build()  # Has the qprof that runs inside.
        self.started = contextlib.ExitStack()
        self.machines: list[qemu.Machine] = []  # Those booted since the last reset.
        self._home = fetched("fetch-kvm-host", linux.PLATFORMS[arch][0])
        self._ptrace_scope = 0
        with contextlib.ExitStack() as cleanup:
            private = cleanup.enter_context(System().socket_folder())
            self.folder = Path(tempfile.mkdtemp(prefix="qprof-shared-", dir="/tmp"))
            cleanup.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o777)
            mounts = self._mounts(shares)
            with socket.create_server(str(private / "agent"), family=socket.AF_UNIX) as server:
                command = self._command(private / "agent", cpus, megabytes, mounts)
                self.console = cleanup.enter_context(Process(command, limit))
                try:
                    server.settimeout(30)
                    self._link = Link(cleanup.enter_context(server.accept()[0]))
                except OSError as error:
                    self.console.stderr.wait_for_end(2)
                    error.add_note(self.console.stdout.text + self.console.stderr.text)
                    raise
            self.root = Account(self, self._link, 0)
            self.user = Account(self, self._link, USER_ID)
            self._mount(mounts)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "KvmHost":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return not self._link.ended

    def lost_a_guest(self) -> bool:
        """Whether a QEMU has exited without a word or an error, as it does at a triple fault."""
        return self.alive and any(
            not machine.alive and machine.wait() == 0 and not machine.stderr.text
            for machine in self.machines
        )

    def qemu_command(self, guest: qemu.Guest, version: str = "7.2", smp: int = 1) -> list[str]:
        """What follows `record --`."""
        return qemu.command(*self.adapt(guest, version), smp, "kvm")

    def adapt(self, guest: qemu.Guest, version: str) -> tuple[qemu.Guest, str | Path]:
        """The guest and the QEMU, as this host needs them."""
        if self.arch == "x86_64":
            return guest, version
        # KVM on Arm offers no other CPU, and the last -cpu counts.
        guest = dataclasses.replace(guest, arguments=(*guest.arguments, "-cpu", "host"))
        return guest, Path(f"/usr/bin/qemu-system-aarch64-{version}")

    def new_folder(self) -> Path:
        """An empty one that both accounts and this machine can write to."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        folder.chmod(0o777)
        return folder

    def set_ptrace_scope(self, scope: int) -> None:
        """Yama's: 0 at first, as on Debian, and 1 on Ubuntu. There is no way back from 3."""
        if scope != self._ptrace_scope:
            self.root.run("/rescue/sysctl", "-w", f"kernel.yama.ptrace_scope={scope}")
            self._ptrace_scope = scope

    def reset(self) -> None:
        """Ends what the accounts' start() and boot() began, and restores the ptrace scope."""
        self.started.close()
        self.machines.clear()
        if self.alive:
            self.set_ptrace_scope(0)

    def close(self) -> None:
        with self._cleanup:
            self.console.close()
            with self._link.changed:
                self._link.changed.wait_for(lambda: self._link.ended)
            self.started.close()

    def _mounts(self, shares: Sequence[Path]) -> list[Mount]:
        if self.arch == "x86_64":
            system = [Mount(path, path, True) for path in (Path("/usr"), Path("/etc/alternatives"))]
        else:
            system = [Mount(cross.sysroot() / "usr", Path("/usr"), True)]
        cache = self._home.parent
        checkout = [ROOT] if BUILD.is_relative_to(ROOT) else [ROOT, BUILD]
        changing = [Mount(path, path, False) for path in (*checkout, *shares, self.folder)]
        return [*system, Mount(cache, cache, True), *changing]

    def _command(self, agent: Path, cpus: int, megabytes: int, mounts: list[Mount]) -> list[str]:
        options = f"{KERNEL_OPTIONS} console={linux.PLATFORMS[self.arch][1]}"
        arguments = [
            *MACHINES[self.arch], "-m", str(megabytes), "-kernel", str(self._home / "kernel"),
            "-initrd", str(self._initramfs()), "-append", options,
            "-device", "virtio-serial-pci,max_ports=2",
            "-chardev", f"socket,id=agent,path={agent}", "-device", "virtserialport,chardev=agent",
        ]
        for tag, (source, _, _) in enumerate(mounts):
            path = str(source).replace(",", ",,")
            access = "" if source == self.folder else ",readonly=on"
            share = f"local,path={path},mount_tag=share{tag},security_model=none,multidevs=remap"
            arguments += ["-virtfs", share + access]
        host = qemu.Guest(self.arch, self._home / "kernel", tuple(arguments), ready="")
        return qemu.command(host, "11.1", cpus)

    def _initramfs(self) -> Path:
        source = ROOT / "harness" / "kvm_agent.c"
        compiler = ["gcc"] if self.arch == "x86_64" else cross.compiler()
        command = [*compiler, "-O1", "-Wall", "-Wextra", "-Werror", "-static", str(source), "-o"]
        agent = built(
            "agent", [*command, source], lambda output: subprocess.check_call([*command, output])
        )
        modules = {f"modules/{file.name}": file for file in sorted(self._home.glob("modules/*"))}
        return linux.initramfs(INIT, {"busybox": self._home / "busybox", "agent": agent, **modules})

    def _mount(self, mounts: list[Mount]) -> None:
        script = "set -e; PATH=/rescue\n"
        for tag, (_, place, constant) in enumerate(mounts):
            cache = "loose" if constant else "mmap"
            options = f"trans=virtio,version=9p2000.L,msize=512000,cache={cache}"
            quoted = shlex.quote(str(place))
            script += f"mkdir -p {quoted}; mount -t 9p -o {options} share{tag} {quoted}\n"
        with Process(["/rescue/sh", "-c", script], cwd=Path("/"), system=self.root) as process:
            process.finish()


def main(command: list[str]) -> int:
    arch = command.pop(0) if command and command[0] in MACHINES else "x86_64"
    with KvmHost(arch) as host:
        result = host.root.run(*command, status=None, limit=3000)
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
