#include "arch/paged.h"

bool paged_memory_translate(PagedMemory *paged, uint64_t address, uint64_t *translated)
{
    if (!mmu_translates(&paged->mmu, address)) {
        *translated = address;
        return true;
    }
    uint64_t page = PAGE_START(address);
    unsigned slot = (page / PAGE_BYTES) % PAGED_REMEMBERED;
    if (paged->remembered[slot].page != (page | 1)) {
        uint64_t found;
        if (!paged->arch->translate(&paged->mmu, paged->physical, page, &found)) {
            // What the lower mode has not mapped may be more of the firmware's own memory.
            if (paged->mmu.enabled)
                return false;
            found = page;
        }
        paged->remembered[slot].page = page | 1;
        paged->remembered[slot].translated = found;
    }
    *translated = paged->remembered[slot].translated + PAGE_OFFSET(address);
    return true;
}

static bool read_virtual(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    PagedMemory *paged = (PagedMemory *)memory;
    uint64_t translated;
    return paged_memory_translate(paged, address, &translated) &&
           paged->physical->read(paged->physical, translated, buffer, size);
}

Memory *paged_memory_init(PagedMemory *paged, const Arch *arch, const Mmu *mmu, Memory *physical)
{
    *paged = (PagedMemory){{read_virtual}, arch, *mmu, physical};
    return &paged->memory;
}
