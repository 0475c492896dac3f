// Linux's compact description of its types, in the section .BTF. Of its variables, it usually has
// only those that each CPU has a copy of.
#pragma once

#include "object/types.h"

// Borrows the bytes. NULL if they are damaged, or hold a kind of record that is not known.
TypeSource *btf_open(const uint8_t *bytes, size_t size);
void btf_free(TypeSource *source);
