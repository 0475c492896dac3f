#include "arch/x86/unwind_info.h"

#define MAX_CHAIN 32
#define IS_CHAINED 0x20
#define WORD 8

// Each code stands for an instruction of the prologue, and the last one comes first.
enum {
    PUSH,
    ALLOCATE_LARGE,
    ALLOCATE_SMALL,
    SET_FRAME,
    SAVE,
    SAVE_FAR,
    EPILOGUE,
    SAVE_VECTOR = 8,
    SAVE_VECTOR_FAR,
};

static Register register_of(unsigned number)
{
    return isa_register(isa_info(ISA_X86_64), number);
}

static uint64_t read_operand(Cursor *codes, unsigned operation, unsigned detail)
{
    if (operation == SAVE_FAR || operation == SAVE_VECTOR_FAR ||
        (operation == ALLOCATE_LARGE && detail))
        return cursor_u32(codes);
    if (operation == SAVE || operation == SAVE_VECTOR || operation == ALLOCATE_LARGE)
        return (uint64_t)WORD * cursor_u16(codes);
    return operation == ALLOCATE_SMALL ? WORD * (detail + 1) : 0;
}

// Undoes the instructions that end within `done` bytes. `sp` moves up toward the return address.
static bool undo(Cursor codes, Place frame, uint64_t done, Place *sp, Rule *rule)
{
    while (cursor_left(&codes)) {
        unsigned end = cursor_u8(&codes);
        unsigned code = cursor_u8(&codes);
        unsigned operation = code % 16;
        unsigned detail = code / 16;
        int64_t operand = (int64_t)read_operand(&codes, operation, detail);
        if (operation > SAVE_VECTOR_FAR || (operation == SET_FRAME && frame.base == REG_SP))
            return false;
        if (end > done)
            continue;
        if (operation == PUSH) {
            rule->registers[register_of(detail)] = place_saved(sp->base, sp->offset, WORD);
            sp->offset += WORD;
        } else if (operation == SAVE || operation == SAVE_FAR) {
            rule->registers[register_of(detail)] =
                place_saved(frame.base, frame.offset + operand, WORD);
        } else if (operation == SET_FRAME) {
            *sp = frame;
        } else if (operation == ALLOCATE_LARGE || operation == ALLOCATE_SMALL) {
            sp->offset += operand;
        }
    }
    return !codes.failed;
}

bool unwind_info_rule(const Pdata *pdata, uint64_t address, Rule *rule)
{
    PdataFunction function;
    if (!pdata_find(pdata, address, &function))
        return false;
    *rule = rule_new(RULE_CALL, ISA_X86_64);
    Place sp = place_value(REG_SP, 0);
    uint64_t done = address - pdata->base - function.start;
    for (unsigned link = 0; link < MAX_CHAIN; link++, done = UINT64_MAX) {
        Cursor info = pdata_at(pdata, function.unwind);
        unsigned flags = cursor_u8(&info);
        cursor_u8(&info);
        uint64_t count = cursor_u8(&info);
        unsigned pointer = cursor_u8(&info);
        Place frame = pointer % 16
                          ? place_value(register_of(pointer % 16), -(int64_t)(pointer & 0xf0))
                          : place_value(REG_SP, 0);
        if (!undo(cursor_take(&info, 2 * count), frame, done, &sp, rule))
            return false;
        if (!(flags & IS_CHAINED)) {
            rule->cfa = place_value(sp.base, sp.offset + WORD);
            rule->pc = place_saved(BASE_CFA, -WORD, WORD);
            rule->registers[REG_SP] = place_value(BASE_CFA, 0);
            return true;
        }
        cursor_bytes(&info, count % 2 * 2 + 8);
        function.unwind = cursor_u32(&info);
    }
    return false;
}
