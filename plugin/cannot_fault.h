// What counting needs to know of an instruction's bytes.
#pragma once

#include <stddef.h>

#include "base/sample.h"

// True only if, once begun, it is sure to reach the next instruction of its block: arithmetic on
// registers. ISA_COUNT stands for an encoding that is not known. Arm may be given for Thumb.
bool straight_through(Isa isa, const uint8_t *code, size_t size);

// Whether it is an x86 string instruction with a repeat prefix.
bool straight_repeats(const uint8_t *code, size_t size);

// Whether such an instruction may end at `end`, before which `known` bytes can be read.
bool straight_may_follow_repeat(const uint8_t *end, size_t known);
