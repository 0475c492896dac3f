// Arm's exception-handling tables, .ARM.exidx and .ARM.extab. They describe a function's body
// alone: in a prologue or an epilogue the rule is false.
#pragma once

#include "object/image.h"
#include "unwind/rules/rule.h"

typedef struct {
    const uint8_t *bytes;
    uint64_t address;
    size_t size;
} ExidxSection;

typedef struct {
    ExidxSection index;
    ExidxSection table; // may be empty
} Exidx;

// False if the file has none.
bool exidx_open(Image *image, Exidx *exidx);

// `address` is the file's own. False if there is no entry, or a damaged one, or one that a Rule
// cannot express.
bool exidx_rule(const Exidx *exidx, uint64_t address, Isa isa, Rule *rule);
