#include "channel/cpu_copy.h"

#include <glib.h>

#include "arch/paged.h"

// Each further page makes the hold longer.
#define USUAL_STACK_BYTES (UINT64_C(8) * 1024)
#define MAX_STACK_BYTES (CPU_COPY_BYTES / 2)

bool cpu_copy_has_stack(const CpuCopy *copy)
{
    return copy->decoded && copy->state.mmu_known && (copy->state.known & REG_BIT(REG_SP));
}

void cpu_copy_task(CopyBoard *board, unsigned cpu, const Arch *arch, Memory *physical)
{
    CpuCopy *copy = &board->copies[cpu];
    if (copy->decoded)
        task_query_run(&board->task_query, arch, board->cpus[cpu].index, physical, &copy->state,
                       &copy->task_memo, &copy->task);
}

void cpu_copy_complete(CopyBoard *board, unsigned cpu, const Arch *arch, Memory *physical)
{
    CpuCopy *copy = &board->copies[cpu];
    CopyNeeds *needs = &board->needs;
    cpu_copy_task(board, cpu, arch, physical);
    copy->size = 0;
    if (needs->pc_alone || !cpu_copy_has_stack(copy))
        return;
    PagedMemory paged;
    StackCopy stacks = {paged_memory_init(&paged, arch, &copy->state.mmu, physical), copy->stacks,
                        sizeof copy->stacks,
                        CLAMP(needs->stack_bytes, USUAL_STACK_BYTES, MAX_STACK_BYTES)};
    WalkPoint point = walk_point_of(&copy->state);
    stack_copy_add(&stacks, walk_point_stack(&point));
    for (unsigned i = 0; i < MIN(needs->variables_seen, CPU_COPY_VARIABLES); i++)
        stack_copy_add_short(&stacks, needs->variables[i]);
    stack_copy_add_linked(&stacks, &needs->links, isa_info(point.isa)->word_bytes);
    if (needs->pointed_to)
        stack_copy_add_pointed_to(&stacks, &point);
    copy->size = (size_t)(stacks.end - copy->stacks);
}

void copy_needs_add(CopyNeeds *needs, const Walk *walk, uint64_t address)
{
    size_t copied = MAX(needs->stack_bytes, USUAL_STACK_BYTES);
    uint64_t height = address - walk->stacks[walk->stack_count - 1].low;
    if (height > copied - PAGE_BYTES && height < MAX_STACK_BYTES && copied < MAX_STACK_BYTES) {
        needs->stack_bytes = 2 * copied;
        return;
    }
    unsigned links_seen = needs->links.seen;
    stack_links_learn(&needs->links, walk);
    if (needs->links.seen != links_seen)
        return;
    if (needs->pointed_to)
        needs->variables[needs->variables_seen++ % CPU_COPY_VARIABLES] = address;
    needs->pointed_to = true;
}
