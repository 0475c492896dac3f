#include "arch/arm/code_layout.h"

#include "object/object_file.h"

#define EXIDX_ENTRY_BYTES 8
#define EXIDX_CANNOT_UNWIND 1
#define CONDITION_ALWAYS 0xe
#define SAMPLED_WORDS 8
#define FIRST_SAMPLED_WORDS 256

// Linkers merge equal neighbours, so an entry tells where a function starts but not where it ends.
// They also add entries that cannot unwind, wherever a section ends.
void arm_add_listed_starts(struct ObjectFile *file, GArray *starts)
{
    uint64_t address = 0;
    size_t size = 0;
    const uint8_t *table = file->format->section(file, ".ARM.exidx", &address, &size);
    if (!table)
        table = file->format->section(file, ".ARM.unwind_idx", &address, &size);
    for (size_t at = 0; table && !file->is_relocatable && at + EXIDX_ENTRY_BYTES <= size;
         at += EXIDX_ENTRY_BYTES) {
        int64_t distance = instruction_sign_extend(instruction_word(table + at, 4), 31);
        uint64_t start = (uint32_t)(address + at + (uint64_t)distance) & ~1U;
        if (instruction_word(table + at + 4, 4) != EXIDX_CANNOT_UNWIND)
            g_array_append_val(starts, start);
    }
}

// Most Arm instructions begin with the condition "always", and few words of Thumb code do.
static size_t count_always(const uint8_t *code, size_t words)
{
    size_t count = 0;
    for (size_t i = 0; i < words; i++)
        count += code[4 * i + 3] >> 4 == CONDITION_ALWAYS;
    return count;
}

Isa arm_isa_at(const uint8_t *code, size_t size, uint64_t address, Isa before)
{
    if (before == ISA_COUNT) {
        size_t words = MIN(size / 4, FIRST_SAMPLED_WORDS);
        before = count_always(code, words) * 2 > words ? ISA_ARM : ISA_THUMB;
    }
    if (address % 4 != 0)
        return address % 2 == 0 ? ISA_THUMB : before;
    if (size < 4)
        return before;
    size_t words = MIN(size / 4, SAMPLED_WORDS);
    size_t always = count_always(code, words);
    if (count_always(code, 1))
        return always * 4 >= words * 3 ? ISA_ARM : before;
    return always * 4 <= words ? ISA_THUMB : before;
}

// vldr from the pc, which both encodings spell alike.
static bool loads_float(uint32_t word, uint64_t pc, InlineData *data)
{
    if ((word & 0x0f3f0e00) != 0x0d1f0a00)
        return false;
    uint64_t distance = 4 * (uint64_t)instruction_field(word, 0, 8);
    *data = (InlineData){instruction_field(word, 23, 1) ? pc + distance : pc - distance,
                         instruction_field(word, 8, 1) ? 8 : 4};
    return true;
}

bool arm_inline_data(const uint8_t *code, size_t size, uint64_t address, InlineData *data)
{
    return loads_float(instruction_word(code, size), address + 8, data);
}

// The table of a tbb or tbh follows it, and ends where the nearest case begins.
static bool read_branch_table(const uint8_t *table, size_t size, unsigned entry_bytes,
                              InlineData *data)
{
    size_t nearest = size;
    size_t farthest = 0;
    for (size_t at = 0; at + entry_bytes <= nearest; at += entry_bytes) {
        size_t distance = 2 * (size_t)instruction_word(table + at, entry_bytes);
        if (distance <= at) // padding
            break;
        nearest = MIN(nearest, distance);
        farthest = MAX(farthest, distance);
        data->size = at + entry_bytes;
    }
    data->size += data->size % 2;
    data->last_case = data->address + farthest;
    return farthest > 0;
}

bool thumb_inline_data(const uint8_t *code, size_t size, uint64_t address, InlineData *data)
{
    if (size < 4)
        return false;
    uint32_t word = instruction_word(code, 2) << 16 | instruction_word(code + 2, 2);
    if ((word & 0xffffffe0) == 0xe8dff000) {
        *data = (InlineData){address + 4};
        return read_branch_table(code + 4, size - 4, 1 + instruction_field(word, 4, 1), data);
    }
    return word >> 28 == CONDITION_ALWAYS && loads_float(word, (address + 4) & ~3ULL, data);
}
