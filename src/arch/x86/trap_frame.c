// Finds the frame that an x86 CPU pushes on a trap, for entry stubs that no rule describes.
#include "arch/x86/x86.h"
#include "unwind/step.h"

// Room for every general register and an fxsave area.
#define SEARCH_BYTES 1024
// An error code and a vector number.
#define MAX_WORDS_BEFORE_STUB 2
#define MAX_SELECTOR 0xff
#define FLAGS_FIXED_MASK UINT64_C(0xffffffffffc0802a)
#define FLAGS_FIXED_VALUE 2

enum {
    SLOT_IP,
    SLOT_CS,
    SLOT_FLAGS,
    SLOT_SP,
    SLOT_SS,
    SLOT_COUNT
};

static bool is_trap_frame(const uint64_t *slots, bool long_mode)
{
    uint64_t ring = slots[SLOT_CS] & 3;
    if (slots[SLOT_IP] <= MAX_SELECTOR || slots[SLOT_CS] < 8 || slots[SLOT_CS] > MAX_SELECTOR ||
        (ring != 0 && ring != 3) || (slots[SLOT_FLAGS] & FLAGS_FIXED_MASK) != FLAGS_FIXED_VALUE)
        return false;
    bool saves_stack = long_mode || ring == 3;
    return !saves_stack || (slots[SLOT_SS] <= MAX_SELECTOR && (slots[SLOT_SS] & 3) == ring);
}

static Rule trap_rule(Isa isa, int64_t offset, int64_t word)
{
    Rule rule = rule_new(RULE_TRAP, isa);
    Place saved_sp = place_saved(REG_SP, offset + SLOT_SP * word, word);
    rule.pc = place_saved(REG_SP, offset, word);
    rule.status = place_saved(REG_SP, offset + SLOT_CS * word, 2);
    rule.registers[REG_TRAP_SP] = saved_sp;
    rule.registers[REG_SP] = isa == ISA_X86_64 ? saved_sp : place_value(REG_SP, saved_sp.offset);
    return rule;
}

// Looks for a frame that starts between those offsets from the stack pointer.
static bool search(const WalkPoint *stub, Memory *stack, uint64_t first, uint64_t last, Rule *rule)
{
    if ((stub->isa != ISA_X86_64 && stub->isa != ISA_X86_32) || (stub->flags & FRAME_USER) ||
        !(stub->known >> REG_SP & 1) || first > SEARCH_BYTES)
        return false;
    unsigned word = isa_info(stub->isa)->word_bytes;
    uint64_t bottom = stub->stack_base + stub->registers[REG_SP];
    uint64_t reach = (uint64_t)SLOT_SS * word;
    uint64_t end = (last < SEARCH_BYTES ? last : SEARCH_BYTES) + reach;
    uint64_t slots[SLOT_COUNT] = {0};
    for (uint64_t offset = first; offset <= end; offset += word) {
        for (unsigned i = 1; i < SLOT_COUNT; i++)
            slots[i - 1] = slots[i];
        if (!memory_read_word(stack, bottom + offset, word, &slots[SLOT_SS]))
            return false;
        if (is_trap_frame(slots, stub->isa == ISA_X86_64)) {
            *rule = trap_rule(stub->isa, (int64_t)(offset - reach), word);
            return true;
        }
    }
    return false;
}

// How far above the stack pointer the rule expects the return address.
static bool return_offset(const WalkPoint *stub, Memory *stack, const Rule *rule, uint64_t *offset)
{
    Place slot = rule->pc;
    slot.bytes = 0;
    if (rule->kind != RULE_CALL || !step_locate(rule, &slot, stub, stack, offset))
        return false;
    *offset -= stub->registers[REG_SP];
    return true;
}

// A stub may use the frame pointer and the other registers for itself, once it has saved them.
static void restore_saved(const Rule *ordinary, Rule *rule)
{
    rule->cfa = ordinary->cfa;
    for (Register reg = REG_FP; reg < REG_COUNT && ordinary->kind == RULE_CALL; reg++) {
        if (ordinary->registers[reg].base == BASE_CFA)
            rule->registers[reg] = ordinary->registers[reg];
    }
}

static bool overrules(const WalkPoint *stub, Memory *stack, const Rule *ordinary, Rule *rule)
{
    uint64_t offset;
    if (!(ordinary->flags & RULE_MAYBE_STUB) || !return_offset(stub, stack, ordinary, &offset))
        return false;
    // A record that was merely assumed may be the interrupted function's.
    bool assumed = ordinary->flags & RULE_ASSUMED;
    if (!search(stub, stack, assumed ? 0 : offset, offset, rule))
        return false;
    restore_saved(ordinary, rule);
    return true;
}

static bool search_after_failure(const WalkPoint *stub, Memory *stack, const Rule *ordinary,
                                 Rule *rule)
{
    uint64_t pushed = (uint64_t)MAX_WORDS_BEFORE_STUB * isa_info(stub->isa)->word_bytes;
    uint64_t offset;
    bool found = return_offset(stub, stack, ordinary, &offset) &&
                 search(stub, stack, offset, offset + pushed, rule);
    if (!found && (ordinary->flags & RULE_MAYBE_STUB))
        found = search(stub, stack, 0, SEARCH_BYTES, rule);
    if (found)
        restore_saved(ordinary, rule);
    return found;
}

const TrapHooks x86_trap_hooks = {.overrules = overrules, .search = search_after_failure};
