#include "arch/arm/xdata.h"

#define WORD 8
#define FIRST_SAVED 19
#define FP 29
#define LR 30

typedef struct {
    Rule *rule;
    Place sp; // moves up toward the caller's
} Undoing;

// Only the frame record is followed, since no rule needs the other registers.
static void restore(Undoing *undoing, unsigned number, int64_t offset)
{
    Place place = place_saved(undoing->sp.base, undoing->sp.offset + offset, WORD);
    if (number == FP)
        undoing->rule->registers[REG_FP] = place;
    else if (number == LR)
        undoing->rule->pc = place;
}

// Undoes a store of one register or two, which may have pushed.
static void undo_store(Undoing *undoing, unsigned first, unsigned count, unsigned words,
                       bool pushed)
{
    for (unsigned i = 0; i < count; i++)
        restore(undoing, first + i, (int64_t)WORD * (i + (pushed ? 0 : words)));
    undoing->sp.offset += pushed ? WORD * (words + 1) : 0;
}

static void undo_wide_code(Undoing *undoing, unsigned code)
{
    unsigned saved = FIRST_SAVED + (code >> 6 & 15);
    unsigned words = code % 64;
    if (code < 0xc800)
        undoing->sp.offset += INT64_C(16) * (code % 0x800);
    else if (code < 0xd400)
        undo_store(undoing, saved, code < 0xd000 ? 2 : 1, words, code >> 10 == 0x33);
    else if (code < 0xd600)
        undo_store(undoing, FIRST_SAVED + (code >> 5 & 15), 1, code % 32, true);
    else if (code < 0xd800) // any register, paired with lr
        restore(undoing, LR, (int64_t)WORD * (words + 1));
    else if (code >> 9 == 0x6d || code >> 8 == 0xde) // floats that pushed
        undo_store(undoing, 0, 0, code >> 8 == 0xde ? code % 32 : words, true);
}

// Each code stands for an instruction of the prologue, and the last one comes first.
static bool undo_codes(Undoing *undoing, Cursor codes)
{
    codes.big_endian = true;
    while (cursor_left(&codes)) {
        unsigned code = cursor_u8(&codes);
        if (code < 0x40) // an allocation, or a push of x19 and x20
            undoing->sp.offset += (int64_t)(code % 32) * (code < 0x20 ? 16 : WORD);
        else if (code < 0xc0)
            undo_store(undoing, FP, 2, code % 64, code >= 0x80);
        else if (code < 0xe0)
            undo_wide_code(undoing, code << 8 | cursor_u8(&codes));
        else if (code == 0xe0)
            undoing->sp.offset += 16 * (int64_t)cursor_unsigned(&codes, 3);
        else if (code <= 0xe2)
            undoing->sp = place_value(REG_FP, code == 0xe2 ? -WORD * cursor_u8(&codes) : 0);
        else if (code == 0xe4 || (code > 0xe6 && code != 0xfc))
            return code == 0xe4;
    }
    return false;
}

static bool undo_record(Undoing *undoing, Cursor record)
{
    uint32_t header = cursor_u32(&record);
    uint64_t epilogues = header >> 22 & 31;
    uint64_t words = header >> 27;
    if (!epilogues && !words) {
        epilogues = cursor_u16(&record);
        words = cursor_u16(&record) % 256;
    }
    cursor_bytes(&record, header >> 21 & 1 ? 0 : 4 * epilogues);
    return undo_codes(undoing, cursor_take(&record, 4 * words));
}

// A usual prologue is described by a few counts.
static bool undo_packed(Undoing *undoing, uint32_t packed)
{
    enum {
        NO_LINK,
        LINK_ALONE
    };
    unsigned floats = packed >> 13 & 7;
    int64_t integers = packed >> 16 & 15;
    int64_t homes = packed >> 20 & 1 ? 8 : 0;
    unsigned link = packed >> 21 & 3;
    int64_t frame = INT64_C(16) * (packed >> 23);
    int64_t saved_words = (integers + 1 + (floats ? floats + 1 : 0) + homes + 1) / 2 * 2;
    if (link == LINK_ALONE) {
        restore(undoing, LR, frame + WORD * (integers - saved_words));
    } else if (link != NO_LINK) {
        undoing->sp = place_value(REG_FP, 0);
        undo_store(undoing, FP, 2, 0, false);
    }
    undoing->sp.offset += frame;
    return packed % 4 != 3;
}

bool xdata_rule(const Pdata *pdata, uint64_t address, Rule *rule)
{
    PdataFunction function;
    if (!pdata_find(pdata, address, &function))
        return false;
    *rule = rule_just_called(ISA_A64);
    rule_lose_saved_registers(rule, ISA_A64);
    Undoing undoing = {rule, place_value(REG_SP, 0)};
    bool known = function.unwind % 4 ? undo_packed(&undoing, function.unwind)
                                     : undo_record(&undoing, pdata_at(pdata, function.unwind));
    rule->cfa = undoing.sp;
    rule->registers[REG_SP] = place_value(BASE_CFA, 0);
    return known;
}
