#include "unwind/rules/saved.h"

#include <string.h>

static int64_t difference(int64_t from, int64_t amount)
{
    return (int64_t)((uint64_t)from - (uint64_t)amount);
}

static bool is_first_stack(const Machine *machine, Value value)
{
    return value.base == machine->stack_register && !value.bytes;
}

Place saved_on_stack(const Machine *machine, unsigned number)
{
    for (unsigned i = 0; i < machine->store_count; i++) {
        const MachineStore *store = &machine->stores[i];
        if (is_first_stack(machine, store->address) && machine_is_initial(store->value, number))
            return place_saved(BASE_CFA, store->address.offset, machine->world->info->word_bytes);
    }
    return PLACE_NONE;
}

// The word that a store wrote, by way of a register that now points near it, or by its address.
static Place stored_word(const Machine *machine, const MachineStore *store)
{
    const IsaInfo *info = machine->world->info;
    Value address = store->address;
    if (address.base == MACHINE_ZERO)
        return place_saved(BASE_ZERO, address.offset, info->word_bytes);
    for (Register reg = 0; reg < REG_COUNT; reg++) {
        Value held = machine_address(machine, machine->registers[isa_machine_register(info, reg)]);
        if (held.base == address.base)
            return place_saved(reg, difference(address.offset, held.offset), info->word_bytes);
    }
    return PLACE_NONE;
}

static Place find_stored(const Machine *machine, unsigned number, bool on_present_stack)
{
    Value sp = machine_address(machine, machine->registers[machine->stack_register]);
    Value fp = machine->registers[machine->world->info->machine[REG_FP]];
    Place found = PLACE_NONE;
    for (unsigned i = 0; i < machine->store_count && found.base == BASE_NONE; i++) {
        const MachineStore *store = &machine->stores[i];
        if (machine_is_initial(store->value, number) &&
            (!on_present_stack || store->address.base == sp.base ||
             (store->address.base == fp.base && fp.base >= MACHINE_NEW_STACK)))
            found = stored_word(machine, store);
    }
    return found;
}

// A saved copy that has not been popped comes first: another way to the same place, such as a loop,
// may change the register.
Place saved_in_frame(const Machine *machine, unsigned number)
{
    const IsaInfo *info = machine->world->info;
    Place saved = saved_on_stack(machine, number);
    Value sp = machine->registers[machine->stack_register];
    bool popped = is_first_stack(machine, sp) && saved.offset < sp.offset;
    if (saved.base != BASE_NONE && !popped)
        return saved;
    if (machine_is_initial(machine->registers[number], number) &&
        isa_register(info, number) != REG_COUNT)
        return place_value(isa_register(info, number), 0);
    for (Register reg = 0; reg < REG_COUNT; reg++) {
        if (machine_is_initial(machine->registers[isa_machine_register(info, reg)], number))
            return place_value(reg, 0);
    }
    // The function may have aligned its stack, or moved to another.
    return saved.base != BASE_NONE ? saved : find_stored(machine, number, true);
}

Place saved_anywhere(const Machine *machine, unsigned number)
{
    Place saved = saved_in_frame(machine, number);
    return saved.base != BASE_NONE ? saved : find_stored(machine, number, false);
}

Place saved_pushed_return(const Machine *machine)
{
    const IsaInfo *info = machine->world->info;
    Value pushed = place_saved(machine->stack_register, 0, info->word_bytes);
    bool overwritten = false;
    for (unsigned i = 0; i < machine->store_count; i++) {
        const MachineStore *store = &machine->stores[i];
        if (is_first_stack(machine, store->address) && store->address.offset == 0)
            overwritten = memcmp(&store->value, &pushed, sizeof pushed) != 0;
    }
    for (Register reg = 0; reg < REG_COUNT && overwritten; reg++) {
        if (memcmp(&machine->registers[isa_machine_register(info, reg)], &pushed, sizeof pushed) ==
            0)
            return place_value(reg, 0);
    }
    return overwritten ? PLACE_NONE : place_saved(BASE_CFA, 0, info->word_bytes);
}

// Without frame pointers that register may point at a local, and move in a loop.
static bool points_below_record(const Machine *machine)
{
    const IsaInfo *info = machine->world->info;
    unsigned record = info->machine[info->record_register];
    Place saved = saved_on_stack(machine, record);
    return saved.base != BASE_NONE && machine->registers[record].offset < saved.offset;
}

static Place by_register(const Machine *machine, Register reg)
{
    const IsaInfo *info = machine->world->info;
    unsigned number = isa_machine_register(info, reg);
    Value value = machine->registers[number];
    // What another mode's bank holds is not this code's stack any more.
    bool banked = number >= info->general_count && number < GENERAL_REGISTERS;
    return is_first_stack(machine, value) && !banked ? place_value(reg, difference(0, value.offset))
                                                     : PLACE_NONE;
}

Place saved_stack_pointer(const Machine *machine, unsigned limit)
{
    const IsaInfo *info = machine->world->info;
    if (limit < GENERAL_REGISTERS)
        return by_register(machine, isa_register(info, limit));
    Place place =
        points_below_record(machine) ? PLACE_NONE : by_register(machine, info->record_register);
    for (Register reg = 0; reg < REG_COUNT && place.base == BASE_NONE; reg++)
        place = by_register(machine, reg);
    for (unsigned i = 0; i < machine->store_count && place.base == BASE_NONE; i++) {
        const MachineStore *store = &machine->stores[i];
        if (is_first_stack(machine, store->value) &&
            !__builtin_sub_overflow(0, store->value.offset, &place.then_add)) {
            int32_t then_add = place.then_add;
            place = stored_word(machine, store);
            place.then_add = then_add;
        }
    }
    return place.base == BASE_NONE ? PLACE_NONE : place;
}

unsigned saved_scratch_count(const Machine *machine)
{
    uint32_t saved = 0;
    for (unsigned i = 0; i < machine->store_count; i++) {
        Value value = machine->stores[i].value;
        if (value.base < GENERAL_REGISTERS && machine_is_initial(value, value.base))
            saved |= 1U << value.base;
    }
    return __builtin_popcount(saved & ~machine->world->info->kept_by_calls);
}
