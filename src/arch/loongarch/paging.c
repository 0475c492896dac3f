// The CPU leaves a walk to the kernel, but offers it instructions that go by these same registers.
#include "arch/loongarch/loongarch.h"

#define PHYSICAL_MASK ((UINT64_C(1) << LOONGARCH_ADDRESS_BITS) - 1)
#define ENTRY_VALID 0x01U
#define ENTRY_HUGE 0x40U
#define ENTRY_PRESENT 0x80U // but perhaps invalid for now, so that the kernel sees it used

// Where Mmu.control has the lowest bit of each level's index, followed by its width.
static const struct {
    unsigned place, bits;
} levels[] = {{44, 6}, {32, 6}, {20, 5}, {10, 5}, {0, 5}};

static bool is_in_window(const Mmu *mmu, uint64_t address)
{
    unsigned segment = address >> 60;
    if (segment == 0 || segment == 15)
        return mmu->format & (segment ? LOONGARCH_HIGH_WINDOW : LOONGARCH_LOW_WINDOW);
    return true;
}

bool loongarch_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    *translated = address & PHYSICAL_MASK;
    if (is_in_window(mmu, address))
        return address << 4 >> 4 == *translated;
    if ((uint64_t)instruction_sign_extend(address, LOONGARCH_ADDRESS_BITS) != address)
        return false;
    uint64_t entry = mmu->root[address >> 63];
    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++) {
        unsigned mask = (1U << levels[i].bits) - 1;
        unsigned shift = mmu->control >> levels[i].place & mask;
        unsigned width = mmu->control >> (levels[i].place + levels[i].bits) & mask;
        if (width == 0)
            continue;
        uint64_t slot = (address >> shift) % (UINT64_C(1) << width) * sizeof entry;
        if (!entry ||
            !memory_read_word(physical, PAGE_START(entry & PHYSICAL_MASK) + slot, 8, &entry))
            return false;
        if (levels[i].place == 0 || (entry & ENTRY_HUGE)) {
            *translated =
                (entry & PHYSICAL_MASK) >> shift << shift | address % (UINT64_C(1) << shift);
            return entry & (ENTRY_VALID | ENTRY_PRESENT);
        }
    }
    return false;
}
