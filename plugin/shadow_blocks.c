#include "shadow_blocks.h"

struct ShadowBlocks {
    const Arch *arch;
    Attachment attachment;
    GHashTable *known; // owns them
    uint32_t count;
    KnownPages pages;
};

static guint hash_block(gconstpointer key)
{
    const ShadowBlock *block = key;
    return block->start.page * 0x9e3779b1U + block->offset * 31 + block->size;
}

// A page's id stands for its bytes, and for its address unless it floats. But a block's last
// instruction may reach into the next page.
static gboolean same_block(gconstpointer left, gconstpointer right)
{
    const ShadowBlock *a = left;
    const ShadowBlock *b = right;
    return a->start.page == b->start.page && a->offset == b->offset && a->size == b->size &&
           a->start.isa == b->start.isa && a->start.flags == b->start.flags &&
           (a->start.page || a->start.address == b->start.address) && a->flow == b->flow &&
           a->has_target == b->has_target &&
           (!a->has_target || a->target - a->start.address == b->target - b->start.address);
}

ShadowBlocks *shadow_blocks_new(const Arch *arch, const Attachment *attachment)
{
    ShadowBlocks *blocks = g_new0(ShadowBlocks, 1);
    blocks->arch = arch;
    blocks->attachment = *attachment;
    blocks->known = g_hash_table_new_full(hash_block, same_block, g_free, NULL);
    return blocks;
}

void shadow_blocks_free(ShadowBlocks *blocks)
{
    g_hash_table_unref(blocks->known);
    g_free(blocks);
}

// QEMU 7.2 lists the first bytes of an instruction that crosses into the next page, and then leaves
// it for the next block.
static bool is_left_out(const BlockSetting *setting, uint64_t address, const uint8_t *code,
                        size_t size)
{
    Instruction instruction;
    return PAGE_BYTES - PAGE_OFFSET(address) <= setting->info->page_end_bytes &&
           !isa_decode(setting->state.isa, code, size, address, &instruction);
}

static void list_block(ShadowBlocks *blocks, const ShadowBlock *block)
{
    CallChannel *calls = &blocks->attachment.channel->calls;
    calls->blocks[block->id] = (CallBlock){
        .start = block->start,
        .size = block->size,
        .last = block_last(block) - block->start.address,
        .jumps = block->flow == FLOW_JUMP,
        .may_go_on = block->next != NO_OFFSET,
        .reach = (int64_t)(block->target - block->start.address),
    };
    atomic_store(&calls->block_count, ++blocks->count);
}

ShadowBlock *shadow_blocks_find(ShadowBlocks *blocks, const BlockSetting *setting, QemuBlock *block)
{
    uint8_t sizes[QEMU_MAX_BLOCK_LENGTH];
    uint8_t bytes[QEMU_MAX_BLOCK_LENGTH * INSTRUCTION_MAX_BYTES];
    const QemuInstruction *first = qemu.block_instruction(block, 0);
    BlockCode code = {
        {qemu.instruction_address(first), 0, setting->state.user ? FRAME_USER : 0,
         setting->state.isa},
        .sizes = sizes,
        .code = bytes,
        .page = block_page_in_host(first),
        .env_stride = blocks->arch->word_bytes,
    };
    size_t length = MIN(qemu.block_length(block), QEMU_MAX_BLOCK_LENGTH);
    size_t size = 0;
    for (; code.count < length; size += sizes[code.count++]) {
        const QemuInstruction *next = qemu.block_instruction(block, code.count);
        sizes[code.count] = qemu.instruction_bytes(next, bytes + size, INSTRUCTION_MAX_BYTES);
        if (code.count > 0 && code.count + 1 == length &&
            is_left_out(setting, code.start.address + size, bytes + size, sizes[code.count]))
            break;
        if (instruction_halts(blocks->arch, next))
            length = code.count + 1;
    }
    code.start.page =
        block_page_find(&blocks->pages, blocks->attachment.code_cache, setting, first, size);
    g_autofree ShadowBlock *fresh = shadow_block_new(&code, blocks->count);
    ShadowBlock *known = fresh ? g_hash_table_lookup(blocks->known, fresh) : NULL;
    if (known || !fresh || blocks->count == CALL_MAX_BLOCKS)
        return known;
    list_block(blocks, fresh);
    g_hash_table_add(blocks->known, fresh);
    return g_steal_pointer(&fresh);
}
