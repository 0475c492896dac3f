#include "sampler/handler_trace.h"

#include "arch/isa_tools.h"
#include "object/flow.h"

#define MAX_STEPS 600

static void apply_effects(const IsaInfo *info, const Instruction *instruction, HandlerPoint *point)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        Register reg = isa_register(info, effect->value);
        if (effect->kind == EFFECT_MODE)
            point->changed |= REG_BIT(REG_SP) | REG_BIT(REG_LR);
        else if (effect->kind == EFFECT_SET && reg == REG_SP && effect->base == effect->value)
            point->sp_offset += effect->offset;
        else if (effect->kind != EFFECT_STORE && reg != REG_COUNT)
            point->changed |= REG_BIT(reg);
    }
}

static void go_on(GArray *pending, HandlerPoint point, uint64_t address)
{
    point.address = address;
    g_array_append_val(pending, point);
}

GHashTable *handler_trace(Memory *code, Isa isa, uint64_t entry,
                          bool (*ends_at)(void *context, uint64_t address), void *context)
{
    const IsaInfo *info = isa_info(isa);
    const IsaTools *tools = isa_tools(isa);
    GHashTable *points = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(HandlerPoint));
    go_on(pending, (HandlerPoint){0}, entry);
    for (guint next = 0; next < MIN(pending->len, MAX_STEPS); next++) {
        HandlerPoint point = g_array_index(pending, HandlerPoint, next);
        HandlerPoint *seen = g_hash_table_lookup(points, &point.address);
        if (seen && !(point.changed & ~seen->changed))
            continue;
        if (!seen) {
            seen = g_memdup2(&point, sizeof point);
            g_hash_table_insert(points, &seen->address, seen);
        }
        point.changed = seen->changed |= point.changed;
        if (point.after_call && ends_at(context, point.address))
            continue;

        Instruction instruction;
        if (!isa_decode_at(isa, code, point.address, &instruction))
            continue;
        apply_effects(info, &instruction, &point);
        uint64_t literal = tools->vector_target ? tools->vector_target(code, point.address) : 0;
        Flow flow = instruction.flow;
        point.after_call = flow == FLOW_CALL;
        point.calls += point.after_call;
        if (flow == FLOW_CALL)
            point.changed |= ~(REG_BIT(REG_SP) | REG_BIT(REG_FP));
        if (flow == FLOW_JUMP || literal)
            go_on(pending, point, literal ? literal : instruction.target);
        if (instruction_goes_on(&instruction))
            go_on(pending, point, point.address + instruction.length);
    }
    return points;
}
