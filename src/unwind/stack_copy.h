// Copies of a vCPU's stacks, on which a walk can be made after the vCPU has moved on. Pure.
//
// A copy is a row of pieces. Each is a StackPiece, followed by its bytes. An empty piece
// divides those of two address spaces, in which one address may hold different things.
#pragma once

#include "unwind/stack_links.h"

#define STACK_COPY_MAX_PIECES 32

typedef struct {
    uint64_t address;
    uint64_t size;
} StackPiece;

// A copy in the making. Set the first four members, and zero the rest.
typedef struct {
    Memory *memory;     // the vCPU's virtual memory
    uint8_t *end;       // where the next piece goes
    size_t room;        // from there on
    size_t piece_bytes; // the most of each stack
    unsigned count;
    StackPiece pieces[STACK_COPY_MAX_PIECES];
} StackCopy;

// Copies the stack from just below `sp` upward, unless a piece holds `sp` already.
void stack_copy_add(StackCopy *copy, uint64_t sp);

// Likewise, but only a little.
void stack_copy_add_short(StackCopy *copy, uint64_t address);

// Copies the stacks that the pieces so far point to, at the places that `links` knows.
void stack_copy_add_linked(StackCopy *copy, const StackLinks *links, unsigned word_bytes);

// Code that runs on a second stack may keep the first in any register that outlasts a call. This
// copies a little of what each such register points to.
void stack_copy_add_pointed_to(StackCopy *copy, const WalkPoint *point);

// The pieces that are added from now on belong to another address space.
void stack_copy_change_space(StackCopy *copy);

// Reads one address space of a finished copy. It does not rely on the pieces being well formed.
typedef struct {
    Memory memory;
    const uint8_t *pieces;
    size_t size;
} CopiedStack;

// Opens the first space.
CopiedStack copied_stack_open(const uint8_t *pieces, size_t size);

// Opens the space after that of `copy`, which is empty if there is none.
CopiedStack copied_stack_next_space(const CopiedStack *copy);
