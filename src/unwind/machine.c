#include "unwind/machine.h"

#include <string.h>

#define UNKNOWN place_value(MACHINE_UNKNOWN, 0)

void machine_init(Machine *machine, const IsaInfo *info)
{
    for (unsigned reg = 0; reg < MACHINE_COUNT; reg++)
        machine->registers[reg] = place_value(reg, 0);
    machine->anchor = UNKNOWN;
    machine->store_count = 0;
    machine->addend = MACHINE_UNKNOWN;
    machine->stack_register = info->machine[REG_SP];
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

// An address that needs no load of its own. Only a stack pointer earns the anchor.
static Value as_address(Machine *machine, Value value, bool may_anchor)
{
    if (!value.bytes)
        return value;
    Value pointer = value;
    pointer.then_add = 0;
    if (may_anchor && machine->anchor.base == MACHINE_UNKNOWN && pointer.base != MACHINE_ANCHOR)
        machine->anchor = pointer;
    if (memcmp(&machine->anchor, &pointer, sizeof pointer) != 0)
        return UNKNOWN;
    return place_value(MACHINE_ANCHOR, value.then_add);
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
    return store ? store->value : place_saved(address.base, address.offset, bytes);
}

static void store(Machine *machine, Value address, Value value)
{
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
    if (other.base != MACHINE_ZERO || other.bytes)
        return combine_registers(machine, effect);
    uint64_t amount = (uint64_t)other.offset;
    return plus(machine->registers[effect->base],
                (int64_t)(effect->kind == EFFECT_ADD ? amount : -amount));
}

static void apply(Machine *machine, const Effect *effect)
{
    Value result = plus(machine->registers[effect->base], effect->offset);
    bool on_stack = effect->base == machine->stack_register;
    if (effect->kind == EFFECT_STORE) {
        store(machine, as_address(machine, result, on_stack), machine->registers[effect->value]);
        return;
    }
    if (effect->kind == EFFECT_LOAD)
        result = load(machine, as_address(machine, result, on_stack), effect->bytes);
    else if (effect->kind != EFFECT_SET)
        result = combine(machine, effect);
    if (effect->value != MACHINE_ZERO && effect->value != MACHINE_UNKNOWN)
        machine->registers[effect->value] = result;
}

void machine_execute(Machine *machine, const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->effect_count; i++)
        apply(machine, &instruction->effects[i]);
}

void machine_after_call(Machine *machine, const IsaInfo *info)
{
    for (unsigned reg = 0; reg < MACHINE_ZERO; reg++) {
        if (!(info->kept_by_calls >> reg & 1))
            machine->registers[reg] = UNKNOWN;
    }
}
