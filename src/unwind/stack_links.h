// The page offsets at which stacks were seen to point to other stacks. Kernels keep that pointer
// at the same place in every stack of a kind. Any thread of qprof or the plugin may add to them.
#pragma once

#include <stdatomic.h>

#include "unwind/walk.h"

#define STACK_LINKS_KEPT 8

typedef struct {
    _Atomic uint32_t seen;
    _Atomic uint16_t offsets[STACK_LINKS_KEPT];
} StackLinks;

unsigned stack_links_count(const StackLinks *links);

void stack_links_learn(StackLinks *links, const Walk *walk);
