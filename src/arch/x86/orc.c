#include "arch/x86/orc.h"

#include "arch/x86/encoding.h"
#include "unwind/tables/address_index.h"

#define ADDRESS_BYTES 4
#define ENTRY_BYTES 6
#define WORD 8

// The registers in the order in which an entry stub saves them. The CPU's own frame follows.
static const uint8_t saved_order[] = {15, 14, 13,     12,     X86_BP, X86_BX, 11,    10,
                                      9,  8,  X86_AX, X86_CX, X86_DX, X86_SI, X86_DI};
#define SAVED_CPU_FRAME 128
#define CPU_FRAME_CS 8
#define CPU_FRAME_SP 24

typedef enum {
    FROM_INVALID,
    FROM_NOTHING,
    FROM_SP,
    FROM_BP,
    FROM_R10,
    FROM_R13,
    FROM_AX,
    FROM_DX,
    FROM_DI,
    FROM_CALLER_SP,
    FROM_SP_INDIRECT,
    FROM_BP_INDIRECT,
} Base;

typedef enum {
    FRAME_INVALID,
    FRAME_UNKNOWN,
    FRAME_LAST,
    FRAME_LAST_OR_UNKNOWN, // before 6.4 one mark serves for both
    FRAME_CALL,
    FRAME_REGISTERS,
    FRAME_CPU_ONLY,
} FrameType;

typedef struct {
    uint64_t address;
    int16_t sp_offset;
    int16_t bp_offset;
    uint8_t sp_base;
    uint8_t bp_base;
    uint8_t type;
} Entry;

struct OrcTable {
    GArray *entries; // ascending
};

static const uint8_t first_bases[16] = {FROM_NOTHING,     FROM_CALLER_SP,  FROM_DX,  FROM_DI,
                                        FROM_BP,          FROM_SP,         FROM_R10, FROM_R13,
                                        FROM_BP_INDIRECT, FROM_SP_INDIRECT};
static const uint8_t reordered_bases[16] = {
    FROM_NOTHING, FROM_AX,  FROM_DX,        FROM_SP,          FROM_BP,         FROM_DI,
    FROM_R10,     FROM_R13, FROM_CALLER_SP, FROM_SP_INDIRECT, FROM_BP_INDIRECT};

// An entry's last byte holds its type, then flags.
typedef struct {
    const char *header; // in hex; NULL for the layout that never had one
    bool needs_header;
    const uint8_t *bases;
    unsigned end_flag;    // 0 where the end of the stack is a type
    unsigned signal_flag; // adds nothing to the type, for a walk that starts at a running frame
} Layout;

static const Layout layouts[] = {
    {NULL, false, first_bases, 4, 0},                                          // before 6.3
    {"db84aed4103b31dd51e017f8f79783ca985c2c51", false, first_bases, 8, 4},    // 6.3
    {"fe5d32bf581bd63b2ca9a5c65ba5a625eab3fe24", false, first_bases, 0, 8},    // 6.4
    {"137c36ad7627c4dd55932176bb0ecdbd5041fc82", true, reordered_bases, 0, 8}, // 7.1
};

static FrameType decode_type(const Layout *layout, unsigned bits, Base sp_base)
{
    static const FrameType types[] = {FRAME_UNKNOWN, FRAME_LAST, FRAME_CALL, FRAME_REGISTERS,
                                      FRAME_CPU_ONLY};
    const unsigned types_added_in_6_4 = 2;
    unsigned type = bits & ~(layout->end_flag | layout->signal_flag);
    bool ends = bits & layout->end_flag;
    if (layout->end_flag && sp_base == FROM_NOTHING)
        return ends ? FRAME_LAST_OR_UNKNOWN : FRAME_UNKNOWN;
    type += layout->end_flag ? types_added_in_6_4 : 0;
    return type < G_N_ELEMENTS(types) && !ends ? types[type] : FRAME_INVALID;
}

// False unless the entries make sense in this layout: all valid, and mostly of ordinary functions.
static bool decode_entries(OrcSections in, const Layout *layout, GArray *entries)
{
    size_t described = 0;
    size_t ordinary = 0;
    for (guint i = 0; i < entries->len; i++) {
        Entry *entry = &g_array_index(entries, Entry, i);
        entry->address = in.addresses_at + (uint64_t)i * ADDRESS_BYTES +
                         (uint64_t)cursor_signed(&in.addresses, ADDRESS_BYTES);
        entry->sp_offset = (int16_t)cursor_u16(&in.entries);
        entry->bp_offset = (int16_t)cursor_u16(&in.entries);
        unsigned bases = cursor_u8(&in.entries);
        entry->sp_base = layout->bases[bases & 15];
        entry->bp_base = layout->bases[bases >> 4];
        entry->type = decode_type(layout, cursor_u8(&in.entries), entry->sp_base);
        if (entry->sp_base == FROM_INVALID || entry->bp_base == FROM_INVALID ||
            entry->type == FRAME_INVALID)
            return false;
        described += entry->sp_base != FROM_NOTHING;
        ordinary +=
            entry->type == FRAME_CALL && (entry->sp_base == FROM_SP || entry->sp_base == FROM_BP);
    }
    return 2 * ordinary > described;
}

// Where one object's closing mark meets the next one's first entry, the entry comes last and wins.
static int compare_entries(gconstpointer a, gconstpointer b)
{
    const Entry *left = a;
    const Entry *right = b;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return (left->type != FRAME_UNKNOWN) - (right->type != FRAME_UNKNOWN);
}

static char *header_in_hex(Cursor header)
{
    GString *hex = g_string_new(NULL);
    while (cursor_left(&header) > 0)
        g_string_append_printf(hex, "%02x", cursor_u8(&header));
    return g_string_free(hex, false);
}

OrcTable *orc_table_new(const OrcSections *sections, GError **error)
{
    size_t count = cursor_left(&sections->addresses) / ADDRESS_BYTES;
    if (count == 0 || count > G_MAXINT32 / sizeof(Entry) ||
        cursor_left(&sections->addresses) != count * ADDRESS_BYTES ||
        cursor_left(&sections->entries) != count * ENTRY_BYTES) {
        error_set(error, ERROR_UNAVAILABLE, "is damaged, or has entries of an unknown size");
        return NULL;
    }
    g_autofree char *header = header_in_hex(sections->header);
    g_autoptr(GArray) entries = g_array_sized_new(false, false, sizeof(Entry), count);
    g_array_set_size(entries, count);
    // Without a header the contents decide: distributions backport layouts to older versions.
    for (const Layout *layout = layouts; layout < layouts + G_N_ELEMENTS(layouts); layout++) {
        bool possible = *header ? g_strcmp0(header, layout->header) == 0 : !layout->needs_header;
        if (!possible || !decode_entries(*sections, layout, entries))
            continue;
        g_array_sort(entries, compare_entries);
        OrcTable *table = g_new(OrcTable, 1);
        table->entries = g_steal_pointer(&entries);
        return table;
    }
    error_set(error, ERROR_UNAVAILABLE, "has a layout that this qprof does not know");
    return NULL;
}

void orc_table_free(OrcTable *table)
{
    if (!table)
        return;
    g_array_unref(table->entries);
    g_free(table);
}

static Place cfa_of(const Entry *entry)
{
    switch (entry->sp_base) {
    case FROM_SP:
        return place_value(REG_SP, entry->sp_offset);
    case FROM_BP:
        return place_value(REG_FP, entry->sp_offset);
    case FROM_R10:
        return place_value(REG_ALT, 0);
    case FROM_R13:
        return place_value(REG_GENERAL + X86_R13, 0);
    case FROM_AX:
        return place_value(REG_GENERAL + X86_AX, entry->sp_offset);
    case FROM_DX:
        return place_value(REG_GENERAL + X86_DX, 0);
    case FROM_DI:
        return place_value(REG_GENERAL + X86_DI, 0);
    case FROM_BP_INDIRECT:
        return place_saved(REG_FP, entry->sp_offset, WORD);
    case FROM_SP_INDIRECT: // after a switch of stacks, the old stack pointer is on top
        return (Place){.base = REG_SP, .bytes = WORD, .then_add = entry->sp_offset};
    default:
        return PLACE_NONE;
    }
}

static Rule call_rule(void)
{
    Rule rule = rule_new(RULE_CALL, ISA_X86_64);
    rule_lose_saved_registers(&rule, ISA_X86_64);
    rule.pc = place_saved(BASE_CFA, -WORD, WORD);
    rule.registers[REG_SP] = place_value(BASE_CFA, 0);
    return rule;
}

static Rule trap_rule(bool saves_registers)
{
    Rule rule = rule_new(RULE_TRAP, ISA_X86_64);
    int64_t cpu_frame = saves_registers ? SAVED_CPU_FRAME : 0;
    rule.pc = place_saved(BASE_CFA, cpu_frame, WORD);
    rule.status = place_saved(BASE_CFA, cpu_frame + CPU_FRAME_CS, 2);
    rule.registers[REG_SP] = place_saved(BASE_CFA, cpu_frame + CPU_FRAME_SP, WORD);
    rule.registers[REG_TRAP_SP] = rule.registers[REG_SP];
    for (size_t i = 0; saves_registers && i < sizeof saved_order; i++)
        rule.registers[isa_register(isa_info(ISA_X86_64), saved_order[i])] =
            place_saved(BASE_CFA, (int64_t)i * WORD, WORD);
    return rule;
}

// error_entry saves the registers for the stub that called it, and keeps its return address just
// below them. Its entry would skip that stub, whose own goes by the stack pointer before the call.
static Rule saver_rule(void)
{
    Rule rule = trap_rule(true);
    rule.kind = RULE_CALL;
    rule.status = rule.registers[REG_TRAP_SP] = PLACE_NONE;
    rule.pc = place_saved(BASE_CFA, -WORD, WORD);
    rule.registers[REG_SP] = place_value(BASE_CFA, SAVED_CPU_FRAME - WORD);
    return rule;
}

static Rule rule_of(const Entry *entry, bool is_no_thunk)
{
    if (entry->type == FRAME_LAST || (entry->type == FRAME_LAST_OR_UNKNOWN && is_no_thunk))
        return rule_new(RULE_END, ISA_X86_64);
    Place cfa = cfa_of(entry);
    if (entry->type < FRAME_CALL || cfa.base == BASE_NONE)
        return rule_new(RULE_NONE, ISA_X86_64);
    Rule rule = entry->type == FRAME_CALL ? call_rule() : trap_rule(entry->type == FRAME_REGISTERS);
    if (entry->type == FRAME_REGISTERS && entry->sp_base == FROM_SP && entry->sp_offset == WORD)
        rule = saver_rule();
    rule.cfa = cfa;
    if (entry->bp_base == FROM_CALLER_SP)
        rule.registers[REG_FP] = place_saved(BASE_CFA, entry->bp_offset, WORD);
    else if (entry->bp_base == FROM_BP)
        rule.registers[REG_FP] = place_saved(REG_FP, entry->bp_offset, WORD);
    else if (entry->bp_base != FROM_NOTHING)
        rule.registers[REG_FP] = PLACE_NONE;
    return rule;
}

Rule orc_table_rule(const OrcTable *table, uint64_t address, bool is_no_thunk)
{
    size_t above = address_index_count(table->entries, address);
    return above ? rule_of(&g_array_index(table->entries, Entry, above - 1), is_no_thunk)
                 : rule_new(RULE_NONE, ISA_X86_64);
}
