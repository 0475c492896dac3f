#include "shadow/cpu.h"

bool shadow_same_task(const TaskAccount *a, const TaskAccount *b)
{
    return a->kind == ACCOUNT_READ && b->kind == ACCOUNT_READ && a->thread_id == b->thread_id &&
           (a->thread_id || a->name_address == b->name_address);
}

// A scheduler with a stack of its own is entered while the guest still names the task that left.
// It shows itself by being entered for another task, or by running for none.
static void update_task(ShadowThread *thread, const TaskAccount *seen, ThreadMoment moment)
{
    TaskAccount *known = &thread->identity.task;
    if (seen->kind == ACCOUNT_UNKNOWN || thread->serves_tasks)
        return;
    if (known->kind != ACCOUNT_READ || shadow_same_task(known, seen)) {
        *known = *seen;
    } else if (moment == THREAD_RESUMED || seen->kind == ACCOUNT_NO_TASK) {
        thread->serves_tasks = true;
        *known = (TaskAccount){ACCOUNT_NO_TASK};
    }
}

bool shadow_cpu_identify(ShadowCpu *cpu, ThreadMoment moment)
{
    ShadowThread *thread = cpu->thread;
    CallOwner before = thread->identity;
    CallOwner seen;
    if (cpu->machine->read_identity(cpu, moment == THREAD_NEW, &seen)) {
        update_task(thread, &seen.task, moment);
        if (seen.space)
            thread->identity.space = seen.space;
    }
    if (moment != THREAD_NEW && memcmp(&before, &thread->identity, sizeof before) == 0)
        return false;
    thread->owner = call_paths_owner(cpu->machine->paths, &thread->identity);
    for (uint32_t i = 0; i < thread->depth; i++)
        thread->frames[i].notes.epoch = 0;
    return true;
}
