// How 32-bit Arm code is laid out, for files that have lost their symbols. See isa_tools.h.
#pragma once

#include "arch/isa_tools.h"

void arm_add_listed_starts(struct ObjectFile *file, GArray *starts);
Isa arm_isa_at(const uint8_t *code, size_t size, uint64_t address, Isa before);
bool arm_inline_data(const uint8_t *code, size_t size, uint64_t address, InlineData *data);
bool thumb_inline_data(const uint8_t *code, size_t size, uint64_t address, InlineData *data);
