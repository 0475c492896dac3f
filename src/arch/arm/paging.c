#include "arch/arm/arm_cpu.h"

#define ENTRY_VALID 1U
#define ENTRY_TABLE 2U
#define ADDRESS_BITS 48
#define TCR_DS_TWO_RANGES 59
#define TCR_DS_ONE_RANGE 32
#define STAGE_2_MAX_EXTRA_BITS 4

static uint64_t field(uint64_t value, unsigned lowest, unsigned count)
{
    return (value >> lowest) & ((UINT64_C(1) << count) - 1);
}

// Tables of 64-bit descriptors.
typedef struct {
    uint64_t root;
    unsigned input_bits;
    unsigned page_bits;
    unsigned top_shift; // of the first table's index
    bool wide;          // LPA2: the descriptors hold 52-bit addresses
} Tables;

static Tables tables_of(uint64_t root, unsigned input_bits, unsigned page_bits, bool wide)
{
    unsigned stride = page_bits - 3;
    unsigned levels_above = input_bits > page_bits ? (input_bits - page_bits - 1) / stride : 0;
    return (Tables){root, input_bits, page_bits, page_bits + levels_above * stride,
                    wide && page_bits != 16};
}

static uint64_t entry_address(const Tables *tables, uint64_t entry, unsigned alignment_bits)
{
    uint64_t address = field(entry, 0, ADDRESS_BITS);
    if (tables->wide)
        address = field(entry, 0, 50) | field(entry, 8, 2) << 50;
    else if (tables->page_bits == 16)
        address |= field(entry, 12, 4) << ADDRESS_BITS;
    return address >> alignment_bits << alignment_bits;
}

static bool walk_long(const Tables *tables, Memory *memory, uint64_t address, uint64_t *translated)
{
    if (tables->input_bits <= tables->top_shift)
        return false;
    unsigned shift = tables->top_shift;
    unsigned index_bits = tables->input_bits - shift;
    uint64_t table = field(tables->root, 0, ADDRESS_BITS) & ~((UINT64_C(8) << index_bits) - 1);
    for (;;) {
        uint64_t entry;
        if (!memory_read_word(memory, table + 8 * field(address, shift, index_bits), 8, &entry) ||
            !(entry & ENTRY_VALID))
            return false;
        bool last = shift == tables->page_bits;
        if (last || !(entry & ENTRY_TABLE)) {
            *translated = entry_address(tables, entry, shift) | field(address, 0, shift);
            return !last || (entry & ENTRY_TABLE);
        }
        table = entry_address(tables, entry, tables->page_bits);
        index_bits = tables->page_bits - 3;
        shift -= index_bits;
    }
}

// TG0 and TG1 encode the granule differently.
static const uint8_t low_page_bits[] = {12, 16, 14, 12};
static const uint8_t high_page_bits[] = {12, 14, 12, 16};

static unsigned input_bits_of(uint64_t size_field)
{
    return size_field < 12 ? 52 : 64 - (unsigned)size_field;
}

static bool walk_stage_1(const Mmu *mmu, Memory *memory, uint64_t address, uint64_t *translated)
{
    bool two_ranges = mmu->format == ARM_PAGING_64_TWO_RANGES;
    unsigned high = two_ranges && field(address, 55, 1);
    uint64_t control = mmu->control >> 16 * high;
    if (two_ranges && field(control, 7, 1)) // walks of this range are disabled
        return false;
    Tables tables =
        tables_of(mmu->root[high], input_bits_of(field(control, 0, 6)),
                  (high ? high_page_bits : low_page_bits)[field(control, 14, 2)],
                  field(mmu->control, two_ranges ? TCR_DS_TWO_RANGES : TCR_DS_ONE_RANGE, 1));
    bool ignores_top_byte = field(mmu->control, two_ranges ? 37 + high : 20, 1);
    unsigned unused_bits = (ignores_top_byte ? 56 : 64) - tables.input_bits;
    return field(high ? ~address : address, tables.input_bits, unused_bits) == 0 &&
           walk_long(&tables, memory, address, translated);
}

static bool walk_stage_2(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    uint64_t control = mmu->stage2_control;
    Tables tables =
        tables_of(mmu->stage2_root, input_bits_of(field(control, 0, 6)),
                  low_page_bits[field(control, 14, 2)], field(control, TCR_DS_ONE_RANGE, 1));
    // The first level is spelt out, as several tables may lie side by side there.
    unsigned levels_above = field(control, 6, 2);
    if (tables.page_bits == 12)
        levels_above = tables.wide && field(control, 33, 1) ? 4 : (levels_above + 1) % 4;
    unsigned stride = tables.page_bits - 3;
    tables.top_shift = tables.page_bits + levels_above * stride;
    return tables.input_bits <= tables.top_shift + stride + STAGE_2_MAX_EXTRA_BITS &&
           address >> tables.input_bits == 0 && walk_long(&tables, physical, address, translated);
}

// What a hypervisor's guest takes for physical memory.
typedef struct {
    Memory memory;
    const Mmu *mmu;
    Memory *physical;
} Intermediate;

static bool read_intermediate(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const Intermediate *view = (const Intermediate *)memory;
    return walk_stage_2(view->mmu, view->physical, address, &address) &&
           view->physical->read(view->physical, address, buffer, size);
}

static bool walk_64(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    if (!mmu->stage2_control)
        return walk_stage_1(mmu, physical, address, translated);
    Intermediate view = {{read_intermediate}, mmu, physical};
    return (mmu->format == ARM_PAGING_64_STAGE_2 ||
            walk_stage_1(mmu, &view.memory, address, &address)) &&
           walk_stage_2(mmu, physical, address, translated);
}

static bool walk_lpae(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    unsigned bits[] = {32 - field(mmu->control, 0, 3), 32 - field(mmu->control, 16, 3)};
    bool in_low = address >> bits[0] == 0;
    // A range of full size takes only what the other leaves.
    unsigned high = bits[1] == 32 ? !in_low : (uint32_t)~address >> bits[1] == 0;
    if ((!high && !in_low) || field(mmu->control, 7 + 16 * high, 1))
        return false;
    Tables tables = tables_of(mmu->root[high], bits[high], 12, false);
    return walk_long(&tables, physical, address, translated);
}

static bool map_short(uint64_t entry, unsigned bits, uint64_t address, uint64_t *translated)
{
    *translated = entry >> bits << bits | field(address, 0, bits);
    return true;
}

// `shift` is that of the table's index: 12 in a coarse table, 10 in a fine one.
static bool walk_short_table(Memory *physical, uint64_t pointer, unsigned shift, uint64_t address,
                             uint64_t *translated)
{
    unsigned index_bits = 20 - shift;
    uint64_t table = pointer & ~((UINT64_C(4) << index_bits) - 1);
    uint64_t entry;
    if (!memory_read_word(physical, table + 4 * field(address, shift, index_bits), 4, &entry))
        return false;
    unsigned type = entry & 3;
    // Callers take a page to be contiguous, which tiny pages of 1 KiB are not.
    if (type == 0 || (type == 3 && shift == 10))
        return false;
    return map_short(entry, type == 1 ? 16 : 12, address, translated);
}

static bool walk_short(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    unsigned split = field(mmu->control, 0, 3);
    unsigned high = address >> (32 - split) != 0;
    uint64_t table = (uint32_t)mmu->root[high] & ~((UINT32_C(0x4000) >> (high ? 0 : split)) - 1);
    uint64_t entry;
    if (field(mmu->control, 4 + high, 1) ||
        !memory_read_word(physical, table + 4 * (address >> 20), 4, &entry) || (entry & 3) == 0)
        return false;
    bool old = mmu->format == ARM_PAGING_32_V5;
    if ((entry & 3) == 1 || (old && (entry & 3) == 3))
        return walk_short_table(physical, entry, entry & 2 ? 10 : 12, address, translated);
    if (old || !field(entry, 18, 1))
        return map_short(entry, 20, address, translated);
    uint64_t supersection = entry | field(entry, 20, 4) << 32 | field(entry, 5, 4) << 36;
    return map_short(supersection, 24, address, translated);
}

bool arm_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated)
{
    if (mmu->format < ARM_PAGING_32_LONG)
        return walk_64(mmu, physical, address, translated);
    if (address > UINT32_MAX)
        return false;
    return mmu->format == ARM_PAGING_32_LONG ? walk_lpae(mmu, physical, address, translated)
                                             : walk_short(mmu, physical, address, translated);
}
