#include "host/self.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>
#include <unwind.h>

pid_t self_thread_id(void)
{
    return gettid();
}

void self_name_thread(const char *name)
{
    prctl(PR_SET_NAME, name);
}

void self_lower_thread_priority(int niceness)
{
    id_t thread = (id_t)gettid();
    setpriority(PRIO_PROCESS, thread, getpriority(PRIO_PROCESS, thread) + niceness);
}

// Takes no privilege. From Linux 6.12 on, a thread that asks for short turns gets a core at once.
void self_make_thread_punctual(void)
{
    // The kernel's struct sched_attr, which the C library does not declare.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t turn_ns, deadline_ns, period_ns;
    } attributes = {0};
    enum {
        RESET_ON_FORK = 1,
        SHORTEST_TURN_NS = 100000
    };
    prctl(PR_SET_TIMERSLACK, 1);
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != 0)
        return;
    attributes.flags = RESET_ON_FORK;
    attributes.turn_ns = SHORTEST_TURN_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Left to itself, the C library raises this to the largest block that was ever freed.
void self_return_large_blocks(void)
{
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
}

unsigned self_core_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 0;
}

void self_adopt_orphans(bool adopt)
{
    prctl(PR_SET_CHILD_SUBREAPER, (unsigned long)adopt);
}

void self_allow_tracer(pid_t tracer)
{
    prctl(PR_SET_PTRACER, (unsigned long)tracer);
}

bool self_read(uint64_t address, void *buffer, size_t size)
{
    struct iovec source = {(void *)(uintptr_t)address, size};
    return process_vm_readv(getpid(), &(struct iovec){buffer, size}, 1, &source, 1, 0) ==
           (ssize_t)size;
}

int self_open_memory(void)
{
    return open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
}

void self_visit_mappings(void (*visit)(void *context, uint64_t start, uint64_t end), void *context)
{
    FILE *mappings = fopen("/proc/self/maps", "re");
    if (!mappings)
        return;
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, mappings) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16);
        uint64_t end = strtoull(rest + 1, &rest, 16);
        if (rest[1] == 'r')
            visit(context, start, end);
    }
    free(line);
    (void)fclose(mappings);
}

bool self_file_is_vcpu(int fd)
{
    char path[32];
    char target[sizeof KVM_VCPU_FILE] = "";
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return readlink(path, target, sizeof target - 1) > 0 && strcmp(target, KVM_VCPU_FILE) == 0;
}

// As DWARF numbers them: rbp, and x19.
#if defined(__x86_64__)
#define ENV_REGISTER 6
#elif defined(__aarch64__)
#define ENV_REGISTER 19
#else
#define ENV_REGISTER (-1)
#endif

typedef struct {
    const void *return_address;
    const void *value;
} RegisterSearch;

static _Unwind_Reason_Code look_at_frame(struct _Unwind_Context *frame, void *data)
{
    RegisterSearch *search = data;
    if (_Unwind_GetIP(frame) != (uintptr_t)search->return_address)
        return _URC_NO_REASON;
    search->value = (const void *)_Unwind_GetGR(frame, ENV_REGISTER);
    return _URC_END_OF_STACK;
}

const void *self_env_register(const void *return_address)
{
    // The unwinder can tell only of registers that some frame has saved.
    __builtin_unwind_init();
    RegisterSearch search = {return_address};
    if (ENV_REGISTER >= 0)
        _Unwind_Backtrace(look_at_frame, &search);
    return search.value;
}
