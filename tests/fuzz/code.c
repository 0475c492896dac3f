// The input is a byte for the encoding, then a function's code, which is decoded, scanned
// and divided into functions.
#include "arch/isa_tools.h"
#include "object/function_bounds.h"
#include "target.h"
#include "unwind/rules/scan.h"

#define MAX_CODE_BYTES 256
#define SCANS 2
// The code crosses into another page.
#define CODE_AT (0x80001000U - 16)

typedef struct {
    Memory memory;
    const uint8_t *bytes;
    size_t size;
} Code;

// As from a file, what is asked for beyond the end comes as zeros.
static bool read_code(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const Code *code = (const Code *)memory;
    uint64_t at = address - CODE_AT;
    if (at >= code->size)
        return false;
    memset(buffer, 0, size);
    memcpy(buffer, code->bytes + at, MIN(size, code->size - at));
    return true;
}

static void decode(Isa isa, const Code *code, size_t at)
{
    Instruction instruction;
    if (!isa_decode(isa, code->bytes + at, code->size - at, CODE_AT + at, &instruction))
        return;
    g_assert_true(instruction.length > 0 && instruction.length <= code->size - at);
    for (unsigned i = 0; i < instruction.effect_count; i++) {
        g_assert_cmpuint(instruction.effects[i].value, <, MACHINE_COUNT);
        g_assert_cmpuint(instruction.effects[i].base, <, MACHINE_COUNT);
    }
    isa_tools(isa)->lock_use(isa, code->bytes + at, instruction.length);
}

static void scan(Isa isa, Code *code, uint64_t address, bool bounded)
{
    ScanRequest request = {.isa = isa,
                           .code = &code->memory,
                           .address = address,
                           .is_return = isa_preceded_by(isa, &code->memory, address, FLOW_CALL),
                           .function_start = bounded ? CODE_AT : 0,
                           .function_end = bounded ? CODE_AT + code->size : 0,
                           .vector = CODE_AT};
    scan_to_exit(&request);
    scan_from_entry(&request);
    ScanHandover handover;
    scan_handover(&request, &handover);
}

static const uint8_t *no_section(ObjectFile *file, const char *name, uint64_t *address,
                                 size_t *size)
{
    return NULL;
}

static void find_bounds(Isa isa, const Code *code)
{
    CodeRange range = {CODE_AT, code->size, code->bytes};
    ObjectFile file = {
        .format = &(ObjectFormat){.section = no_section},
        .code = {&range, 1, code->size, isa_tools(isa)->elf->number, isa_info(isa)->word_bytes}};
    SymbolTable found;
    function_bounds_from_code(&file, &(SymbolTable){0}, &found);
    uint64_t end = CODE_AT;
    for (size_t i = 0; i < found.count; i++) {
        g_assert_true(end <= found.symbols[i].start &&
                      found.symbols[i].start < found.symbols[i].end);
        end = found.symbols[i].end;
    }
    g_assert_cmpuint(end, <=, CODE_AT + code->size);
    symbol_table_clear(&found);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > MAX_CODE_BYTES)
        return 0;
    Isa isa = data[0] % ISA_COUNT;
    Code code = {{read_code}, data + 1, size - 1};
    unsigned step = isa_info(isa)->alignment;
    for (size_t at = 0; at < code.size; at += step)
        decode(isa, &code, at);
    for (size_t i = 0; i < SCANS; i++)
        scan(isa, &code, CODE_AT + code.size * (i + 1) / (SCANS + 1) / step * step, (size + i) % 2);
    find_bounds(isa, &code);
    return 0;
}
