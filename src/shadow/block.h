// What the shadow stack knows of a translation block: where it can lead, and what it does to the
// stack pointer.
//
// QEMU runs one translation of a page at all of its addresses, so blocks are compared by their
// offsets in the page.
#pragma once

#include <stdatomic.h>

#include "arch/isa.h"

#define NO_OFFSET UINT16_MAX

// Both ends are included.
typedef struct {
    int32_t low, high;
} Movement;

static inline bool movement_allows(Movement movement, uint64_t from, uint64_t to)
{
    int64_t distance = (int64_t)(to - from);
    return distance >= movement.low && distance <= movement.high;
}

// All vCPUs share it. The atomic members are learnt as it runs.
typedef struct {
    uint16_t offset;
    uint16_t next;          // the offset after it, if going on there changes no frame
    _Atomic uint16_t inner; // likewise, that of its jump's target
    uint16_t count;         // of its instructions
    uint16_t sp_place;      // in QEMU's env
    _Atomic bool special;   // arriving here takes thought: it halts, or enters a trap
    bool repeats;           // its last instruction does
    uint64_t sp_mask;

    uint32_t id;
    Flow flow;
    Frame start;
    uint16_t size;
    uint8_t pushes; // the bytes of a return address, where calls push one
    bool conditional;
    bool may_jump; // see Instruction
    bool has_target;
    bool last_may_fault;
    bool follows_call; // or a system call: so no thread begins here
    bool loads_sp;     // from somewhere other than its own stack, as a switch does
    bool sp_known;     // the next two hold
    Movement to_end;
    Movement within;
    uint64_t target;
    uint16_t pointer_place; // in QEMU's env; NO_OFFSET unless Instruction.keeps_pointer
    int16_t pointer_offset;
    _Atomic bool enters_trap;
    _Atomic bool enters_fault; // some trap that entered here was surely no interrupt
    _Atomic bool returned_to;
    uint8_t sizes[];
} ShadowBlock;

typedef struct {
    Frame start;
    unsigned count;
    const uint8_t *sizes;
    const uint8_t *code;
    const uint8_t *page; // the one in which it starts; or NULL
    unsigned env_stride; // the Arch's
} BlockCode;

// Free it with g_free(). NULL if there is no memory.
ShadowBlock *shadow_block_new(const BlockCode *code, uint32_t id);

static inline bool block_is_at(const ShadowBlock *block, uint64_t address)
{
    return block->offset == PAGE_OFFSET(address);
}

static inline uint64_t block_end(const ShadowBlock *block)
{
    return block->start.address + block->size;
}

static inline uint64_t block_last(const ShadowBlock *block)
{
    return block_end(block) - block->sizes[block->count - 1];
}

static inline bool block_is_indirect(const ShadowBlock *block)
{
    return !block->has_target && block->flow != FLOW_NEXT && block->flow != FLOW_HALT &&
           block->flow != FLOW_SYSTEM_CALL;
}

// How many of the block's instructions lie at or after the start of `other`; 0 if that is none of
// theirs.
unsigned block_count_from(const ShadowBlock *block, const ShadowBlock *other);
