// Tells threads apart by the stacks that they run on, with no knowledge of the guest's system.
//
// A program's thread is a stack in its address space, and a kernel's own thread is a stack that no
// program entered. Every whole walk of one stack ends at the same height, its top. A walk that is
// cut belongs to the stack that it overlaps, or to the thread with the same thread pointer.
#pragma once

#include <glib.h>

#include "unwind/walk.h"

typedef struct StackOwners StackOwners;

StackOwners *stack_owners_new(void);
void stack_owners_free(StackOwners *owners);

typedef struct {
    uint64_t space; // 0 for a kernel's own thread, and without an MMU
    uint64_t stack; // some address in it, the same each time; 0 if the thread is unknown
} StackOwner;

typedef struct {
    const WalkTrail *trail;
    uint64_t space;          // of the program, if the trail is from one
    uint64_t thread_pointer; // likewise; or 0
    bool whole;
    bool has_user_frames;
    bool may_add; // a stack that is new
} StackEvidence;

StackOwner stack_owners_find(StackOwners *owners, const StackEvidence *seen);
