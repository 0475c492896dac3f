"""A made-up recording of a small system, with processes, threads and every kind of trap."""

from harness import made_up
from harness.made_up import numbers

KERNEL, USER, IDLE = range(3)
IN_USER, RETURN_ADDRESS = 1, 2
WHOLE, CUT_NO_RULE = 0, 5
ROUNDS = 100
HOSTILE = "\x1b[2Jodd"


def mix(read):
    """Each is a task, a stack with `|` where a trap struck, its kind, and its samples a round."""
    gzip, other = ("gzip", 81, "gzip", 81), ("gzip", 82, "gzip", 82)
    python, worker = ("python", 90, "python", 90), ("python", 90, "worker", 91)
    return [
        (gzip, "main deflate", None, 50),
        (gzip, "main read | syscall_stub dispatch sys_read copy", "system call", read),
        (gzip, "main read | syscall_stub dispatch", "system call", 2),
        (other, "main deflate", None, 24),
        (other, "main write | syscall_stub dispatch sys_write copy", "system call", 8),
        (python, "main eval", None, 10),
        (worker, "start_thread eval", None, 25),
        (worker, "start_thread eval | fault_stub page_fault zero_page", "fault", 12),
        (worker, "start_thread eval | irq_stub do_irq tick", "interrupt", 6),
        (worker, "start_thread eval | irq_stub do_irq disk_done", "interrupt", 2),
        (python, "main eval | odd_stub", None, 1),
        *((("ls", pid, "ls", pid), "main list", None, 3) for pid in (101, 102, 103)),
        ((HOSTILE, 110, HOSTILE, 110), "main", None, 2),
        (None, "kthread flush", None, 15),
        (None, "[cut] copy", None, 4),
        (None, "idle_loop halt", None, 40),
    ]


def add_stacks(made, texts):
    """Returns each text's stack."""
    starts, locations, stacks, result = {}, {}, {}, {}
    for text in texts:
        words = text.removeprefix("[cut] ").split()
        end = CUT_NO_RULE if text.startswith("[cut]") else WHOLE
        user, caller = words[0] in ("main", "start_thread"), 0
        for name, following in zip(words, [*words[1:], "|"]):
            if name == "|":
                user = False
                continue
            flags = IN_USER * user | RETURN_ADDRESS * (following != "|")
            if (name, flags) not in locations:
                number = locations[name, flags] = len(locations)
                start = starts.setdefault(name, 256 * (len(starts) + 1))
                texts_of_frame = made.string(name), made.string("system.c")
                made.add(made_up.LOCATIONS, numbers(16, 0, flags, made_up.X86_64))
                made.add(made_up.NAMES, numbers(number, 1, start + 4, 1, 4, *texts_of_frame, 2))
            key = caller, locations[name, flags], end
            if key not in stacks:
                stacks[key] = len(stacks) + 1
                link = [stacks[key] - caller] if caller else [0, end]
                made.add(made_up.STACKS, numbers(key[1], *link))
            caller = stacks[key]
        result[text] = caller
    return result


def recording(read=20, pid_step=0, marked=False):
    """`read` is the samples of one gzip's sys_read, among some 200 others."""
    made = made_up.Recording()
    stacks = add_stacks(made, [text for _, text, _, _ in mix(read)])
    for task, text, trap, weight in mix(read) * ROUNDS:
        labels = {"trap": trap} if trap else {}
        kind = IDLE if text.endswith("halt") else USER if task and "|" not in text else KERNEL
        if task:
            process, pid, thread, tid = task
            labels |= {"process-name": process, "pid": pid + pid_step,
                       "thread-name": thread, "tid": tid + pid_step}
        elif "[cut]" not in text:
            labels["stack"] = hex(0x1000 * stacks[text])
        made.add_labels(labels)
        head = made_up.WEIGHTED | kind
        made.add(made_up.SAMPLES, numbers(head, 1000 * weight, stacks[text], weight))
    length_ns = 10**6 * ROUNDS * sum(weight for *_, weight in mix(read))
    for time_ns, name in ((0, "start"), (length_ns, "stop")) if marked else ():
        made.add(made_up.MARKS, numbers(time_ns, made.string(name)))
    return made.finish(length_ns)
