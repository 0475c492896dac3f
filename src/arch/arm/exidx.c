#include "arch/arm/exidx.h"

#include <string.h>

#include "arch/arm/arm_isa.h"

#define ENTRY_BYTES 8
#define CANNOT_UNWIND 1
#define FINISH 0xb0

// Opcodes fill each word from its top byte down.
typedef struct {
    const uint8_t *words;
    size_t next;
    size_t end;
    bool overran;
} Opcodes;

typedef struct {
    Place registers[ARM_PC + 1];
    Place cfa;
} Unwinding;

static bool open_section(Image *image, const char *name, ExidxSection *section)
{
    section->bytes = image_section(image, name, &section->address, &section->size);
    if (!section->bytes)
        *section = (ExidxSection){0};
    return section->bytes;
}

bool exidx_open(Image *image, Exidx *exidx)
{
    // The second names are Linux's.
    if (!open_section(image, ".ARM.exidx", &exidx->index) &&
        !open_section(image, ".ARM.unwind_idx", &exidx->index))
        return false;
    if (!open_section(image, ".ARM.extab", &exidx->table))
        open_section(image, ".ARM.unwind_tab", &exidx->table);
    return true;
}

static uint32_t word_at(const ExidxSection *section, size_t offset)
{
    uint32_t word;
    memcpy(&word, section->bytes + offset, sizeof word);
    return word;
}

// Where the 31-bit relative pointer at `offset` leads.
static uint32_t pointer_at(const ExidxSection *section, size_t offset)
{
    return section->address + offset +
           (uint64_t)instruction_sign_extend(word_at(section, offset), 31);
}

static bool find_entry(const ExidxSection *index, uint64_t address, size_t *offset)
{
    size_t low = 0;
    for (size_t high = index->size / ENTRY_BYTES; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((pointer_at(index, middle * ENTRY_BYTES) & ~1U) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    *offset = (low - 1) * ENTRY_BYTES;
    return low > 0;
}

static bool has_words(const ExidxSection *section, uint64_t offset, size_t count)
{
    return offset <= section->size && (section->size - offset) / 4 >= count;
}

static bool read_opcodes(const ExidxSection *section, uint64_t offset, Opcodes *opcodes)
{
    if (!has_words(section, offset, 1))
        return false;
    unsigned model = word_at(section, offset) >> 24;
    size_t more = 0;
    if (model < 0x80) { // a personality routine; gcc's and clang's keep their opcodes after it
        offset += 4;
        if (!has_words(section, offset, 1))
            return false;
        more = word_at(section, offset) >> 24;
    } else if (model > 0x82) {
        return false;
    } else if (model > 0x80) {
        more = word_at(section, offset) >> 16 & 0xff;
    }
    *opcodes = (Opcodes){section->bytes + offset, model > 0x80 ? 2 : 1, 4 * (1 + more)};
    return has_words(section, offset, 1 + more);
}

static bool find_opcodes(const Exidx *exidx, uint64_t address, Opcodes *opcodes)
{
    size_t entry;
    if (!find_entry(&exidx->index, address, &entry))
        return false;
    uint32_t word = word_at(&exidx->index, entry + 4);
    if (word >> 31)
        return word >> 24 == 0x80 && read_opcodes(&exidx->index, entry + 4, opcodes);
    return word != CANNOT_UNWIND &&
           read_opcodes(&exidx->table, pointer_at(&exidx->index, entry + 4) - exidx->table.address,
                        opcodes);
}

static unsigned next_byte(Opcodes *opcodes)
{
    opcodes->overran |= opcodes->next == opcodes->end;
    return opcodes->overran ? 0 : opcodes->words[opcodes->next++ ^ 3];
}

static int64_t next_uleb(Opcodes *opcodes)
{
    int64_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 7) {
        unsigned byte = next_byte(opcodes);
        value |= (int64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    opcodes->overran = true;
    return 0;
}

// A stack pointer that was itself saved becomes the rule's one CFA.
static bool set_sp(Unwinding *state, Place place)
{
    if (place.bytes) {
        if (state->cfa.base != BASE_NONE)
            return false;
        state->cfa = place;
        place = place_value(BASE_CFA, 0);
    }
    state->registers[ARM_SP] = place;
    return place.base != BASE_NONE;
}

static bool skip(Unwinding *state, int64_t bytes)
{
    state->registers[ARM_SP].offset += bytes;
    return true;
}

static bool pop(Unwinding *state, unsigned list)
{
    Place sp = state->registers[ARM_SP];
    for (unsigned reg = 0; reg <= ARM_PC; reg++) {
        if (arm_bit(list, reg)) {
            state->registers[reg] = place_saved(sp.base, sp.offset, 4);
            sp.offset += 4;
        }
    }
    return list != 0 && set_sp(state, arm_bit(list, ARM_SP) ? state->registers[ARM_SP] : sp);
}

// Floating-point and iWMMXt registers only take up room.
static bool skip_coprocessor(Unwinding *state, unsigned op, Opcodes *opcodes)
{
    if (op == 0xc7)
        return skip(state, INT64_C(4) * __builtin_popcount(next_byte(opcodes)));
    bool counted = op == 0xb3 || op == 0xc6 || op == 0xc8 || op == 0xc9;
    if (!counted && !(op >= 0xb8 && op <= 0xc5) && op >> 3 != 0xd0 >> 3)
        return false;
    int64_t doubles = 1 + (counted ? next_byte(opcodes) & 15 : op & 7);
    return skip(state, 8 * doubles + (op < 0xc0 ? 4 : 0));
}

static bool execute(Unwinding *state, unsigned op, Opcodes *opcodes)
{
    if (op < 0x80)
        return skip(state, (op < 0x40 ? 4 : -4) * (int64_t)((op & 0x3f) + 1));
    if (op < 0x90)
        return pop(state, (op & 15) << 12 | next_byte(opcodes) << 4);
    if (op < 0xa0)
        return set_sp(state, state->registers[op & 15]);
    if (op < 0xb0)
        return pop(state, ((2U << (op & 7)) - 1) << 4 | arm_field(op, 3, 1) << ARM_LR);
    if (op == 0xb1) {
        unsigned list = next_byte(opcodes);
        return list < 16 && pop(state, list);
    }
    if (op == 0xb2)
        return skip(state, 0x204 + 4 * next_uleb(opcodes));
    return skip_coprocessor(state, op, opcodes);
}

bool exidx_rule(const Exidx *exidx, uint64_t address, Isa isa, Rule *rule)
{
    Opcodes opcodes;
    if (!find_opcodes(exidx, address, &opcodes))
        return false;
    const IsaInfo *info = isa_info(isa);
    Unwinding state = {.cfa = PLACE_NONE};
    for (unsigned reg = 0; reg < ARM_PC; reg++)
        state.registers[reg] = place_value(isa_register(info, reg), 0);
    state.registers[ARM_PC] = PLACE_NONE;
    while (opcodes.next < opcodes.end) {
        unsigned op = next_byte(&opcodes);
        if (op == FINISH)
            break;
        if (!execute(&state, op, &opcodes) || opcodes.overran)
            return false;
    }
    // Only a trap saves the pc, and the table does not say in which mode and encoding it resumes.
    if (state.registers[ARM_PC].base != BASE_NONE)
        return false;
    *rule = rule_new(RULE_CALL, isa);
    rule->cfa = state.cfa;
    rule->pc = state.registers[ARM_LR];
    for (unsigned reg = 0; reg < ARM_PC; reg++) {
        if (info->kept_by_calls >> reg & 1)
            rule->registers[isa_register(info, reg)] = state.registers[reg];
    }
    return true;
}
