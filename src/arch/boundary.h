// Which instruction ends at an address. Where lengths vary, the bytes before it do not tell: on x86
// `mov %rsi,%r12` ends in the one byte of `hlt`. So the code is decoded forward, from further back.
#pragma once

#include "arch/isa.h"

// Whether the instruction that ends at `address`, where another is known to begin, has this flow.
// `start` is an earlier instruction's address, such as the function's, or 0 if none is known.
bool boundary_follows(Isa isa, Memory *code, uint64_t start, uint64_t address, Flow flow);
