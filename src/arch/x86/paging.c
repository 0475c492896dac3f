#include "arch/x86/x86.h"

#define ENTRY_PRESENT 1U
#define ENTRY_LARGE 0x80U
#define ENTRY_ADDRESS UINT64_C(0x000ffffffffff000)
#define ENTRY_ACCESSED 0x20U
#define ENTRY_NO_EXECUTE (UINT64_C(1) << 63)
#define USUAL_STACK_TOP UINT64_C(0x7fffffffffff)

typedef struct {
    unsigned levels;
    unsigned entry_bytes;
    unsigned index_bits;
    unsigned top_large_level; // the highest level, from 0, whose entries may map memory
    unsigned address_bits;
} Format;

static const Format formats[] = {
    [X86_PAGING_32] = {2, 4, 10, 0, 32},     [X86_PAGING_32_PSE] = {2, 4, 10, 1, 32},
    [X86_PAGING_PAE] = {3, 8, 9, 1, 32},     [X86_PAGING_4_LEVEL] = {4, 8, 9, 2, 48},
    [X86_PAGING_5_LEVEL] = {5, 8, 9, 2, 57},
};

static bool is_canonical(uint64_t address, unsigned bits)
{
    if (bits == 32)
        return address <= UINT32_MAX;
    int64_t top = (int64_t)address >> (bits - 1);
    return top == 0 || top == -1;
}

bool x86_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    const Format *format = &formats[mmu->format];
    if (!is_canonical(address, format->address_bits))
        return false;
    uint64_t table = mmu->root[0];
    for (unsigned level = format->levels; level-- > 0;) {
        unsigned shift = 12 + level * format->index_bits;
        uint64_t index = (address >> shift) & ((1U << format->index_bits) - 1);
        uint64_t entry;
        if (!memory_read_word(physical, table + index * format->entry_bytes, format->entry_bytes,
                              &entry) ||
            !(entry & ENTRY_PRESENT))
            return false;
        table = entry & ENTRY_ADDRESS;
        if (level == 0 || (level <= format->top_large_level && (entry & ENTRY_LARGE))) {
            uint64_t within = (UINT64_C(1) << shift) - 1;
            *translated = (table & ~within) | (address & within);
            return true;
        }
    }
    return false;
}

// Twins share a program's lower tables, and the kernel's forbids running its code. The CPU marks
// each twin's entry as accessed separately.
static bool are_twins_at(const Mmu *mmu, uint64_t twin, Memory *physical, uint64_t address)
{
    uint64_t offset = (address >> (formats[mmu->format].address_bits - 9) & 511) * 8;
    uint64_t own;
    uint64_t other;
    return memory_read_word(physical, mmu->root[0] + offset, 8, &own) &&
           (own & (ENTRY_PRESENT | ENTRY_NO_EXECUTE)) == ENTRY_PRESENT &&
           memory_read_word(physical, twin + offset, 8, &other) &&
           ((own ^ other) & ~(uint64_t)ENTRY_ACCESSED) == ENTRY_NO_EXECUTE;
}

void x86_undo_isolation(Memory *physical, CpuState *state)
{
    Mmu *mmu = &state->mmu;
    uint64_t twin = mmu->root[0] ^ PAGE_BYTES;
    if (mmu->format < X86_PAGING_4_LEVEL || twin > mmu->root[0])
        return;
    // The kernel's entry and exit code runs on the program's tables too. Its pc proves nothing, so
    // the places of a 64-bit and of a 32-bit program's stack stand in. The mode does not tell which
    // case this is: a thread that is held within a trap's return has the new mode and the old pc.
    if (are_twins_at(mmu, twin, physical, state->pc) ||
        are_twins_at(mmu, twin, physical, USUAL_STACK_TOP) || are_twins_at(mmu, twin, physical, 0))
        state->space = mmu->root[0] = twin;
}
