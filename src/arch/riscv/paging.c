#include "arch/riscv/riscv.h"

#define ENTRY_VALID 0x1U
#define ENTRY_READABLE 0x2U
#define ENTRY_WRITABLE 0x4U
#define ENTRY_FRAME UINT64_C(0x003ffffffffffc00)
#define ENTRY_CONTIGUOUS (UINT64_C(1) << 63) // Svnapot
#define CONTIGUOUS_SHIFT 16

typedef struct {
    unsigned levels;
    unsigned entry_bytes;
    unsigned index_bits;
} Format;

static const Format formats[] = {
    [RISCV_PAGING_SV32] = {2, 4, 10},
    [RISCV_PAGING_SV39] = {3, 8, 9},
    [RISCV_PAGING_SV48] = {4, 8, 9},
    [RISCV_PAGING_SV57] = {5, 8, 9},
};

static bool is_in_range(const Format *format, uint64_t address)
{
    if (format->entry_bytes == 4)
        return address <= UINT32_MAX;
    return (uint64_t)instruction_sign_extend(address, 12 + format->levels * format->index_bits) ==
           address;
}

uint64_t riscv_find_page(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    const Format *format = &formats[mmu->format];
    if (!is_in_range(format, address))
        return 0;
    uint64_t frame = mmu->root[0];
    for (unsigned level = format->levels; level-- > 0;) {
        unsigned shift = 12 + level * format->index_bits;
        uint64_t slot = (address >> shift) % (1U << format->index_bits) * format->entry_bytes;
        uint64_t entry;
        if (!memory_read_word(physical, frame + slot, format->entry_bytes, &entry) ||
            !(entry & ENTRY_VALID))
            return 0;
        frame = (entry & ENTRY_FRAME) << 2;
        if (!(entry & (ENTRY_READABLE | ENTRY_WRITABLE | RISCV_PAGE_EXECUTABLE)))
            continue;
        // The CPU faults on a large page that is not aligned to its size.
        if (frame % (UINT64_C(1) << shift))
            return 0;
        if (level == 0 && (entry & ENTRY_CONTIGUOUS))
            shift = CONTIGUOUS_SHIFT;
        *translated = frame >> shift << shift | address % (UINT64_C(1) << shift);
        return entry;
    }
    return 0;
}

bool riscv_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    return riscv_find_page(mmu, physical, address, translated) != 0;
}
