"""Made-up recordings with processes and threads, for the tests of the exports and the page."""

from harness import made_up
from harness.made_up import numbers

KERNEL, USER, IDLE = range(3)
WHOLE = 0
HOSTILE = '{"<img src=x> 7 1.5:'
# Each is what the guest tells of a thread, and its samples in a round: process and pid, thread and
# tid. The shell becomes gzip by an exec, and `init` has the id at which made-up ones would start.
TOLD = [
    (("python", 90, "python", 90), 2), (("python", 90, "worker", 91), 9),
    (("gzip", 81, "gzip", 81), 6), (("sh", 81, "sh", 81), 1), (("gzip", 82, "gzip", 82), 4),
    ((HOSTILE, 83, HOSTILE, 83), 3), (("init", 10**9, "init", 10**9), 1),
]
ROUNDS = 20


def told(process, pid, thread, tid, pid_step=0):
    return {"process-name": process, "pid": pid + pid_step,
            "thread-name": thread, "tid": tid + pid_step}


def add_sample(made, stack, labels, kind=KERNEL, cpu=0, after_us=1000):
    made.add_labels(labels, cpu)
    made.add(made_up.SAMPLES, numbers(cpu << 4 | kind, after_us, stack))


def on_stacks(runs):
    """Each run is a stack's address, the name and id that the guest gives or None, and a count."""
    made = made_up.Recording()
    made.add_functions(["start"])
    made.add(made_up.STACKS, numbers(0, 0, WHOLE))
    for address, task, count in runs:
        for _ in range(count):
            add_sample(made, 1, {"stack": hex(address), **(told(*task, *task) if task else {})})
    return made.finish()


def recording(short=0, pid_step=0):
    """Two vCPUs, between which the threads move: those of TOLD, a kernel thread without an id, and
    idle time. Then that many processes of one sample, half named `ls` and half each its own way."""
    made = made_up.Recording()
    made.add_functions(["start", "read", "write", "flush", "halt"])
    made.add(made_up.STACKS, numbers(0, 0, WHOLE, 1, 1, 2, 2, 3, 0, WHOLE, 4, 1))
    count = 0

    def add(stack, labels, kind=KERNEL, after_us=1000):
        nonlocal count
        count += 1
        add_sample(made, stack, labels, kind, count % 2, after_us)

    for turn in range(ROUNDS):
        for index, (task, samples) in enumerate(TOLD):
            for _ in range(samples):
                add(2 + (index + turn // 15) % 2, told(*task, pid_step),
                    USER if index % 2 else KERNEL)
        for stack, kind in [(4, KERNEL)] * 5 + [(5, IDLE)] * 7:
            add(stack, {"stack": "0x9000"}, kind)
    for index in range(short):
        name = f"job{index}" if index % 2 else "ls"
        add(2, told(name, 1000 + index, name, 1000 + index, pid_step), after_us=100)
    return made.finish((count - short) * 10**6 + short * 10**5)
