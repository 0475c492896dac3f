"""Makes the host busy."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from harness import linux
from harness.process import Process
from harness.qemu import Guest

CORES = sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def spinners(cores: Iterable[int], limit: float = 600) -> Iterator[None]:
    """Keeps a busy thread on each of these cores, which may repeat."""
    with contextlib.ExitStack() as processes:
        for core in cores:
            command = ["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]
            processes.enter_context(Process(command, limit))
        yield


def busy_host(limit: float = 600) -> contextlib.AbstractContextManager[None]:
    """Twice as many busy threads as cores, beside QEMU's and qprof's own."""
    return spinners(2 * CORES, limit)


def spinning_guest(kernel_options: str = "") -> Guest:
    """Debian's kernel, with a loop in user mode on each of four vCPUs."""
    return linux.guest(linux.AWAIT_ENTROPY + """
for mask in 1 2 4 8; do taskset $mask sh -c 'while :; do :; done' & done
sleep 1
echo ready
wait
""", kernel_options=kernel_options)


def confine(pid: int, cores: Iterable[int]) -> None:
    """Keeps all of a process's threads to these cores."""
    allowed = set(cores)
    for thread in os.listdir(f"/proc/{pid}/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), allowed)


def seconds_on_core(pid: int, thread: int) -> float:
    with open(f"/proc/{pid}/task/{thread}/schedstat", encoding="ascii") as file:
        return int(file.read().split()[0]) / 1e9
