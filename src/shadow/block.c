#include "shadow/block.h"

#include <glib.h>

// No frame is larger, and sums of such steps stay within a Movement.
#define MAX_STEP (1 << 20)

// The block, as one encoding reads it.
typedef struct {
    bool sound; // each instruction has the length that QEMU gave it
    bool loads_sp;
    bool sp_known;
    Movement to_end, within;
    uint64_t on_stack; // a bit for each machine register that points into the current stack
    Instruction last;
} Reading;

static Movement join(Movement a, Movement b)
{
    return (Movement){MIN(a.low, b.low), MAX(a.high, b.high)};
}

static void move_sp(Reading *reading, int64_t step, bool maybe)
{
    reading->sp_known &= step >= -MAX_STEP && step <= MAX_STEP;
    if (!reading->sp_known)
        return;
    Movement moved = {reading->to_end.low + (int32_t)step, reading->to_end.high + (int32_t)step};
    reading->to_end = maybe ? join(reading->to_end, moved) : moved;
    reading->within = join(reading->within, moved);
}

static void apply(Reading *reading, const IsaInfo *info, const Effect *effect, bool maybe)
{
    if (effect->kind == EFFECT_STORE)
        return;
    unsigned sp = info->machine[REG_SP];
    bool computed = effect->kind != EFFECT_LOAD && effect->kind != EFFECT_LITERAL;
    // What is not modelled is arithmetic on the register itself, as when it is aligned.
    unsigned base = effect->base == MACHINE_UNKNOWN ? effect->value : effect->base;
    bool on_stack = computed && (reading->on_stack >> base & 1);
    if (effect->value != sp) {
        reading->on_stack &= ~(UINT64_C(1) << effect->value);
        reading->on_stack |= (uint64_t)on_stack << effect->value;
    } else if (effect->kind == EFFECT_SET && effect->base == sp) {
        move_sp(reading, effect->offset, maybe);
    } else {
        reading->sp_known = false;
        reading->loads_sp |= !on_stack;
    }
}

typedef struct {
    Memory memory;
    const BlockCode *code;
} OwnPage;

static bool read_own_page(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const BlockCode *code = ((const OwnPage *)memory)->code;
    if (!code->page || PAGE_START(address) != PAGE_START(code->start.address))
        return false;
    memcpy(buffer, code->page + PAGE_OFFSET(address), size);
    return true;
}

// An earlier instruction may have set its condition, even one before the block.
static bool may_be_skipped(const BlockCode *code, const IsaInfo *info, uint64_t address)
{
    OwnPage page = {{read_own_page}, code};
    return info->skip_conditional && (!code->page || PAGE_OFFSET(address) < INSTRUCTION_MAX_BYTES ||
                                      info->skip_conditional(&page.memory, address) != address);
}

static Reading read_block(const BlockCode *code, Isa isa)
{
    const IsaInfo *info = isa_info(isa);
    Reading reading = {.sound = true, .sp_known = true};
    reading.on_stack = REG_BIT(info->machine[REG_SP]) | REG_BIT(info->machine[REG_FP]);
    if (info->record_register == REG_ALT)
        reading.on_stack |= REG_BIT(info->machine[REG_ALT]);
    Instruction *last = &reading.last;
    size_t at = 0;
    for (unsigned i = 0; i < code->count; i++) {
        // The last two instructions may be one far call.
        size_t size = code->sizes[i];
        size_t room = size + (i + 2 == code->count ? code->sizes[i + 1] : 0);
        uint64_t address = code->start.address + at;
        if (!isa_decode(isa, code->code + at, MIN(room, INSTRUCTION_MAX_BYTES), address, last) ||
            (last->length != size && last->length != room)) {
            *last = (Instruction){.length = size};
            reading.sound = reading.sp_known = false;
        }
        last->conditional |= may_be_skipped(code, info, address);
        for (unsigned effect = 0; effect < last->effect_count; effect++)
            apply(&reading, info, &last->effects[effect], last->conditional);
        i += last->length > size;
        at += last->length;
    }
    if (last->flow == FLOW_CALL && info->calls_push)
        move_sp(&reading, -(int64_t)info->word_bytes, false);
    return reading;
}

// Where the encoding is in doubt, the stack pointer may move as any that fits would have it.
static Reading read_in_each_encoding(const BlockCode *code)
{
    Reading best = read_block(code, code->start.isa);
    for (const IsaInfo *info = isa_info(code->start.isa);
         info->may_be_narrower && code->start.address <= UINT32_MAX;
         info = isa_info(info->narrower_isa)) {
        Reading other = read_block(code, info->narrower_isa);
        if (other.sound && !best.sound) {
            best = other;
        } else if (other.sound) {
            best.to_end = join(best.to_end, other.to_end);
            best.within = join(best.within, other.within);
            best.sp_known &= other.sp_known;
        }
    }
    return best;
}

static bool follows_call(const BlockCode *code)
{
    OwnPage page = {{read_own_page}, code};
    return isa_preceded_by(code->start.isa, &page.memory, code->start.address, FLOW_CALL) ||
           isa_preceded_by(code->start.isa, &page.memory, code->start.address, FLOW_SYSTEM_CALL);
}

static void place_registers(ShadowBlock *block, const BlockCode *code, const Instruction *last)
{
    const IsaInfo *info = isa_info(code->start.isa);
    unsigned stride = info->env_stride ? info->env_stride : code->env_stride;
    block->sp_place = info->env_offset + stride * info->machine[REG_SP];
    block->sp_mask = info->word_bytes == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
    block->pointer_place =
        last->keeps_pointer ? info->env_offset + stride * last->pointer : NO_OFFSET;
    block->pointer_offset = last->pointer_offset;
    block->may_jump = last->may_jump;
}

ShadowBlock *shadow_block_new(const BlockCode *code, uint32_t id)
{
    ShadowBlock *block = g_try_malloc0(sizeof *block + code->count);
    if (!block)
        return NULL;
    const IsaInfo *info = isa_info(code->start.isa);
    Reading reading = read_in_each_encoding(code);
    const Instruction *last = &reading.last;
    block->id = id;
    block->start = code->start;
    block->offset = PAGE_OFFSET(code->start.address);
    block->count = code->count;
    memcpy(block->sizes, code->sizes, code->count);
    for (unsigned i = 0; i < code->count; i++)
        block->size += code->sizes[i];
    size_t last_size = code->sizes[code->count - 1];
    const uint8_t *last_code = code->code + block->size - last_size;

    block->flow = last->flow;
    block->conditional = last->conditional;
    block->has_target = last->has_target;
    block->target = last->target;
    block->pushes = info->calls_push ? info->word_bytes : 0;
    block->repeats = info->repeats && info->repeats(last_code, last_size);
    block->last_may_fault = last->flow == FLOW_NEXT &&
                            !(info->cannot_fault && info->cannot_fault(last_code, last_size));
    block->follows_call = follows_call(code);
    block->loads_sp = reading.loads_sp;
    block->sp_known = reading.sp_known;
    block->to_end = reading.to_end;
    block->within = reading.within;
    block->special = last->flow == FLOW_HALT;
    bool goes_on = last->flow == FLOW_NEXT || (last->flow == FLOW_JUMP && last->conditional);
    block->next = goes_on && !block->loads_sp ? PAGE_OFFSET(block_end(block)) : NO_OFFSET;
    block->inner = NO_OFFSET;
    place_registers(block, code, last);
    return block;
}

unsigned block_count_from(const ShadowBlock *block, const ShadowBlock *other)
{
    uint64_t address = block->start.address;
    for (unsigned i = 0; i < block->count; address += block->sizes[i++]) {
        if (block_is_at(other, address))
            return block->count - i;
    }
    return 0;
}
