#include "arch/arm/vector_table.h"

#define SLOT_BYTES 128
#define SLOTS 16
#define TABLE_BYTES (SLOTS * SLOT_BYTES)
#define MIN_PADDED_SLOTS 8 // others may be empty, or full
#define A64_NOP 0xd503201f

static bool is_padding(uint64_t word)
{
    return word == 0 || word == A64_NOP;
}

static bool is_padded_slot(Memory *code, uint64_t slot)
{
    uint64_t first = 0;
    uint64_t last = 0;
    return memory_read_word(code, slot, 4, &first) && first != 0 &&
           memory_read_word(code, slot + SLOT_BYTES - 4, 4, &last) && is_padding(last);
}

bool vector_table_holds(const ScanRequest *request)
{
    if (request->isa != ISA_A64 || request->function_start % TABLE_BYTES != 0 ||
        request->function_end - request->function_start <= TABLE_BYTES - SLOT_BYTES)
        return false;
    uint64_t table = request->address - request->address % TABLE_BYTES;
    unsigned padded = 0;
    for (uint64_t slot = 0; slot < TABLE_BYTES; slot += SLOT_BYTES)
        padded += is_padded_slot(request->code, table + slot);
    return padded >= MIN_PADDED_SLOTS;
}
