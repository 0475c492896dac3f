#include "unwind/stack_links.h"

unsigned stack_links_count(const StackLinks *links)
{
    uint32_t seen = atomic_load(&links->seen);
    return seen < STACK_LINKS_KEPT ? seen : STACK_LINKS_KEPT;
}

static void add_link(StackLinks *links, uint64_t address)
{
    if (address == 0)
        return;
    uint16_t offset = PAGE_OFFSET(address);
    for (unsigned i = 0; i < stack_links_count(links); i++) {
        if (links->offsets[i] == offset)
            return;
    }
    links->offsets[atomic_fetch_add(&links->seen, 1) % STACK_LINKS_KEPT] = offset;
}

void stack_links_learn(StackLinks *links, const Walk *walk)
{
    for (uint32_t i = 1; i < walk->stack_count; i++)
        add_link(links, walk->stacks[i].link);
    add_link(links, walk->broken_link);
}
