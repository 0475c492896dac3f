// The input is the number of entries in a byte, .ARM.exidx, then .ARM.extab.
#include "arch/arm/exidx.h"

#include "target.h"

#define ENTRY_BYTES 8
#define INDEX_AT 0x8000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    size_t index_size = MIN(data[0] * ENTRY_BYTES, size - 1);
    // A copy, so that ASan sees a read beyond its end.
    g_autofree uint8_t *index = g_memdup2(data + 1, index_size);
    Exidx exidx = {.index = {index, INDEX_AT, index_size},
                   .table = {data + 1 + index_size, INDEX_AT + index_size, size - 1 - index_size}};
    for (size_t at = 0; at + ENTRY_BYTES <= index_size; at += ENTRY_BYTES) {
        uint32_t distance;
        memcpy(&distance, index + at, sizeof distance);
        uint32_t function = INDEX_AT + at + instruction_sign_extend(distance, 31);
        Rule rule;
        exidx_rule(&exidx, function, ISA_ARM, &rule);
        exidx_rule(&exidx, function - 2, ISA_THUMB, &rule);
    }
    return 0;
}
