#include "unwind/rules/machine.h"

#include <string.h>

#define UNKNOWN place_value(MACHINE_UNKNOWN, 0)

// Pointers to other things than stacks may not use up the table.
#define POINTERS_KEPT_FOR_STACKS 16
#define MAX_NEW_STACKS 1000

void machine_init(Machine *machine, MachineWorld *world)
{
    memset(machine, 0, offsetof(Machine, stores));
    machine->world = world;
    for (unsigned reg = 0; reg < MACHINE_COUNT; reg++)
        machine->registers[reg] = place_value(reg, 0);
    machine->addend = MACHINE_UNKNOWN;
    machine->stack_register = world->info->machine[REG_SP];
}

bool machine_knows(Value value)
{
    return value.base != MACHINE_UNKNOWN && value.base != MACHINE_SUM &&
           value.base < MACHINE_NEW_STACK;
}

static bool is_pointer(unsigned base)
{
    return base >= MACHINE_POINTER && base < MACHINE_NEW_STACK;
}

static bool is_constant(Value value)
{
    return value.base == MACHINE_ZERO && !value.bytes;
}

unsigned machine_origin(const Machine *machine, Value value)
{
    while (is_pointer(value.base))
        value = machine->world->pointers[value.base - MACHINE_POINTER];
    return value.base;
}

bool machine_is_initial(Value value, unsigned reg)
{
    return value.base == reg && reg != MACHINE_UNKNOWN && value.offset == 0 && value.bytes == 0;
}

static Value plus(Value value, int64_t amount)
{
    if (value.base == MACHINE_UNKNOWN)
        return UNKNOWN;
    if (!value.bytes) {
        value.offset = (int64_t)((uint64_t)value.offset + (uint64_t)amount);
        return value;
    }
    return __builtin_add_overflow(value.then_add, amount, &value.then_add) ? UNKNOWN : value;
}

static Value as_address(MachineWorld *world, Value value, bool on_stack)
{
    if (!value.bytes)
        return value;
    Value pointer = value;
    pointer.then_add = 0;
    unsigned index = 0;
    while (index < world->pointer_count &&
           memcmp(&world->pointers[index], &pointer, sizeof pointer) != 0)
        index++;
    if (index == world->pointer_count) {
        if (index >= MACHINE_MAX_POINTERS - (on_stack ? 0 : POINTERS_KEPT_FOR_STACKS))
            return UNKNOWN;
        world->pointers[world->pointer_count++] = pointer;
    }
    return place_value(MACHINE_POINTER + index, value.then_add);
}

Value machine_address(const Machine *machine, Value value)
{
    return as_address(machine->world, value, true);
}

// Returns BASE_NONE if the rule has no room for it.
static unsigned add_pointer(Rule *rule, Place pointer)
{
    for (unsigned i = 0; i < RULE_MAX_POINTERS && pointer.base != BASE_NONE; i++) {
        if (!rule->pointers[i].bytes)
            rule->pointers[i] = pointer;
        if (memcmp(&rule->pointers[i], &pointer, sizeof pointer) == 0)
            return BASE_POINTER + i;
    }
    return BASE_NONE;
}

Place machine_place(const Machine *machine, Value value, Rule *rule)
{
    // The value, the pointer that it is relative to, the one that that is relative to, and so on.
    Value chain[RULE_MAX_POINTERS + 1] = {value};
    unsigned last = 0;
    for (; is_pointer(chain[last].base); last++) {
        if (last == RULE_MAX_POINTERS)
            return PLACE_NONE;
        chain[last + 1] = machine->world->pointers[chain[last].base - MACHINE_POINTER];
    }
    Register origin = isa_register(machine->world->info, chain[last].base);
    chain[last].base = chain[last].base == MACHINE_ZERO ? BASE_ZERO
                       : origin == REG_COUNT            ? BASE_NONE
                                                        : origin;
    for (; last > 0; last--)
        chain[last - 1].base = add_pointer(rule, chain[last]);
    return chain[0].base == BASE_NONE ? PLACE_NONE : chain[0];
}

static MachineStore *find_store(Machine *machine, Value address)
{
    for (unsigned i = 0; i < machine->store_count; i++) {
        MachineStore *store = &machine->stores[i];
        if (store->address.base == address.base && store->address.offset == address.offset)
            return store;
    }
    return NULL;
}

static Value load(Machine *machine, Value address, unsigned bytes)
{
    if (address.base == MACHINE_UNKNOWN)
        return UNKNOWN;
    const MachineStore *store = find_store(machine, address);
    if (store)
        return store->value;
    // Under another page table, only the stack in use is sure to be the same memory.
    if (machine->switched_space && address.base != machine->stack_register)
        return UNKNOWN;
    return machine_knows(address) ? place_saved(address.base, address.offset, bytes) : UNKNOWN;
}

static void store(Machine *machine, Value address, Value value)
{
    machine->stored_stack |= value.base == machine->stack_register && !value.bytes;
    if (address.base == MACHINE_UNKNOWN)
        return;
    MachineStore *slot = find_store(machine, address);
    // Prologues come first, so what overflows is only a large function's locals.
    if (!slot && machine->store_count < MACHINE_MAX_STORES)
        slot = &machine->stores[machine->store_count++];
    if (slot)
        *slot = (MachineStore){address, value};
}

// A vector has no free register. To test the stack pointer, it adds one to it, and subtracts
// both out again.
static Value combine_registers(Machine *machine, const Effect *effect)
{
    Value first = machine->registers[effect->base];
    Value second = machine->registers[effect->offset];
    unsigned stack = machine->stack_register;
    if (first.bytes || second.bytes || second.base >= MACHINE_ZERO)
        return UNKNOWN;
    if (effect->kind == EFFECT_ADD) {
        if (effect->value != stack || first.base != stack || machine->addend != MACHINE_UNKNOWN)
            return UNKNOWN;
        machine->addend = second.base;
        return plus(place_value(MACHINE_SUM, first.offset), second.offset);
    }
    if (first.base != MACHINE_SUM || (second.base != stack && second.base != machine->addend))
        return UNKNOWN;
    first.base = second.base == stack ? machine->addend : stack;
    return plus(first, (int64_t) - (uint64_t)second.offset);
}

static Value combine(Machine *machine, const Effect *effect)
{
    Value other = machine->registers[effect->offset];
    if (effect->kind == EFFECT_ADD && is_constant(machine->registers[effect->base]))
        return plus(other, machine->registers[effect->base].offset);
    if (!is_constant(other))
        return combine_registers(machine, effect);
    uint64_t amount = (uint64_t)other.offset;
    return plus(machine->registers[effect->base],
                (int64_t)(effect->kind == EFFECT_ADD ? amount : -amount));
}

static Value make_constant(const Machine *machine, const Effect *effect)
{
    const MachineWorld *world = machine->world;
    Value base = machine->registers[effect->base];
    uint64_t value = (uint64_t)base.offset;
    uint64_t operand = (uint64_t)effect->offset;
    if (!is_constant(base))
        return UNKNOWN;
    if (effect->kind == EFFECT_SHIFT)
        value <<= operand;
    else if (effect->kind == EFFECT_INSERT)
        value = (value & ~(UINT64_C(0xffff) << effect->bytes)) | operand << effect->bytes;
    else if (!world->code || !memory_read_word(world->code, operand, effect->bytes, &value))
        return UNKNOWN;
    return place_value(MACHINE_ZERO, instruction_sign_extend(value, 8 * world->info->word_bytes));
}

// The mode in which the code began is not known here. Its registers go to Banking.left_bank, and
// the walk, which knows the mode, puts them where they belong.
static void enter_mode(Machine *machine, uint64_t mode)
{
    const IsaInfo *info = machine->world->info;
    const Banking *banking = info->banking;
    Value *registers = machine->registers;
    Value current = registers[banking->mode];
    unsigned from = is_constant(current) ? banking->bank_of(current.offset) : banking->left_bank;
    unsigned to = banking->bank_of(mode);
    if (from == to)
        return;
    const uint8_t banked[] = {info->machine[REG_SP], info->machine[REG_LR]};
    for (unsigned i = 0; i < sizeof banked; i++) {
        if (from != MACHINE_UNKNOWN)
            registers[from + i] = registers[banked[i]];
        registers[banked[i]] = to == MACHINE_UNKNOWN ? UNKNOWN : registers[to + i];
    }
    registers[banking->mode] = place_value(MACHINE_ZERO, (int64_t)mode);
    if (is_constant(current))
        registers[MACHINE_TRAP_STATUS] = UNKNOWN;
}

static Value result_of(Machine *machine, const Effect *effect)
{
    Value sum = plus(machine->registers[effect->base], effect->offset);
    switch (effect->kind) {
    case EFFECT_SET:
        return sum;
    case EFFECT_LOAD:
        return load(machine,
                    as_address(machine->world, sum, effect->base == machine->stack_register),
                    effect->bytes);
    case EFFECT_ADD:
    case EFFECT_SUBTRACT:
        return combine(machine, effect);
    default:
        return make_constant(machine, effect);
    }
}

// Follows a register that is scaled in place and then added to the stack pointer.
static void note_sum(Machine *machine, const Effect *effect)
{
    typeof(machine->sum) *sum = &machine->sum;
    unsigned stack = machine->stack_register;
    Value first = machine->registers[effect->base];
    unsigned operand = (unsigned)effect->offset;
    if (machine->new_stacks > 0 || sum->added)
        return;
    if (effect->kind == EFFECT_SHIFT && operand < 16 && machine_is_initial(first, effect->value)) {
        *sum = (typeof(*sum)){.addend = effect->value, .factor = 1 << operand};
    } else if ((effect->kind == EFFECT_ADD || effect->kind == EFFECT_SUBTRACT) &&
               effect->value == stack && first.base == stack && !first.bytes &&
               operand < GENERAL_REGISTERS) {
        int factor = machine_is_initial(machine->registers[operand], operand) ? 1
                     : operand == sum->addend                                 ? sum->factor
                                                                              : 0;
        *sum = (typeof(*sum)){factor != 0, first.offset, operand,
                              effect->kind == EFFECT_ADD ? factor : -factor};
    } else if (effect->value == sum->addend) {
        sum->factor = 0;
    }
}

static void apply(Machine *machine, const Effect *effect)
{
    unsigned stack = machine->stack_register;
    machine->read_trap_pc |= effect->base == MACHINE_TRAP_PC;
    if (effect->kind == EFFECT_MODE) {
        enter_mode(machine, (uint64_t)effect->offset);
        return;
    }
    if (effect->kind == EFFECT_STORE) {
        Value address = plus(machine->registers[effect->base], effect->offset);
        store(machine, as_address(machine->world, address, effect->base == stack),
              machine->registers[effect->value]);
        return;
    }
    Value result = result_of(machine, effect);
    note_sum(machine, effect);
    if (effect->value == stack) {
        bool adjusts = effect->kind != EFFECT_LOAD &&
                       (effect->base == stack || effect->base == MACHINE_UNKNOWN);
        machine->replaced_stack |= !adjusts && (result.base != stack || result.bytes);
        if (result.base == MACHINE_UNKNOWN && machine->new_stacks < MAX_NEW_STACKS)
            result = place_value(MACHINE_NEW_STACK + machine->new_stacks++, 0);
    }
    if (effect->value != MACHINE_ZERO && effect->value != MACHINE_UNKNOWN)
        machine->registers[effect->value] = result;
}

void machine_execute(Machine *machine, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        apply(machine, &instruction->effects[i]);
    machine->switched_space |= instruction->switches_space;
}

void machine_forget(Machine *machine, uint32_t kept)
{
    const Banking *banking = machine->world->info->banking;
    if (banking)
        kept |= 3U << banking->left_bank;
    for (unsigned reg = 0; reg < MACHINE_ZERO; reg++) {
        if (!(kept >> reg & 1))
            machine->registers[reg] = UNKNOWN;
    }
}
