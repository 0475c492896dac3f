#include "expr/task_query.h"

#include <string.h>

#include "arch/paged.h"

void task_query_publish(const TaskQuery *query, TaskQuery *shared)
{
    if (!query->ready)
        return;
    shared->offset = query->offset;
    if (shared->ready)
        return;
    shared->programs = query->programs;
    // Pairs with the load of `ready` in task_query_run(), which then sees the rest.
    shared->ready = true;
}

// A name ends at a zero byte, or with its array. A control character shows that it is no name.
static bool read_name(Memory *memory, uint64_t address, size_t room, char name[TASK_NAME_BYTES])
{
    size_t wanted = room < TASK_NAME_BYTES ? room : TASK_NAME_BYTES;
    size_t size = memory_read(memory, address, name, wanted);
    size_t length = 0;
    while (length < size && (uint8_t)name[length] >= ' ' && name[length] != '\x7f')
        length++;
    if (length == 0 || (length < size ? name[length] != '\0' : size < wanted))
        return false;
    if (length == TASK_NAME_BYTES)
        memcpy(name + length - sizeof "...", "...", sizeof "...");
    memset(name + length, 0, TASK_NAME_BYTES - length);
    return true;
}

static ProgramResult read_part(const TaskPrograms *programs, TaskPart part, ProgramInput *input,
                               TaskAccount *account)
{
    const Program *program = &programs->parts[part];
    uint64_t value;
    ProgramResult result = program_run(program, input, &value);
    if (result != PROGRAM_DONE)
        return result;
    if (part == TASK_STARTED)
        return value ? PROGRAM_DONE : PROGRAM_NULL;
    account->parts |= 1U << part;
    if (part == TASK_THREAD_ID || part == TASK_PROCESS_ID) {
        *(part == TASK_THREAD_ID ? &account->thread_id : &account->process_id) = value;
        return value <= programs->max_id ? PROGRAM_DONE : PROGRAM_FAILED;
    }
    if (part == TASK_THREAD_NAME)
        account->name_address = value;
    char *name = part == TASK_THREAD_NAME ? account->thread_name : account->process_name;
    return read_name(input->memory, value, program->text_bytes, name) ? PROGRAM_DONE
                                                                      : PROGRAM_FAILED;
}

ProgramResult task_account_read(const TaskPrograms *programs, ProgramInput *input,
                                TaskAccount *account)
{
    *account = (TaskAccount){ACCOUNT_READ};
    ProgramResult result = PROGRAM_DONE;
    for (TaskPart part = TASK_PART_COUNT; part-- > 0 && result == PROGRAM_DONE;) {
        if (programs->parts[part].count)
            result = read_part(programs, part, input, account);
    }
    return result;
}

void task_query_run(const TaskQuery *query, const Arch *arch, uint32_t cpu, Memory *physical,
                    CpuState *state, TaskMemo *memo, TaskAccount *account)
{
    *account = (TaskAccount){0};
    if (!physical || !state->mmu_known)
        return;
    arch_undo_isolation(arch, physical, state);
    if (state->kernel_pointer)
        memo->kernel_pointer = state->kernel_pointer;
    if (!query->ready)
        return;
    const TaskPrograms *programs = &query->programs;
    if (programs->pointer_is_per_cpu)
        state->kernel_pointer = memo->kernel_pointer;

    PagedMemory paged;
    ProgramInput input = {state, paged_memory_init(&paged, arch, &state->mmu, physical), cpu,
                          query->offset};
    ProgramResult result = task_account_read(programs, &input, account);
    if (result != PROGRAM_FAILED && !state->user && state->mmu.enabled) {
        memo->kernel_mmu = state->mmu;
    } else if (result == PROGRAM_FAILED && state->mmu.enabled && memo->kernel_mmu.enabled) {
        paged_memory_init(&paged, arch, &memo->kernel_mmu, physical);
        result = task_account_read(programs, &input, account);
    }
    // A program is always some task's, so there a null pointer was read in the wrong place.
    if (result != PROGRAM_DONE)
        *account = (TaskAccount){result == PROGRAM_NULL && !state->user ? ACCOUNT_NO_TASK
                                                                        : ACCOUNT_UNKNOWN};
    account->used_shared_register = input.used_shared_register;
}
