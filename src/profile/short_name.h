// Shortens demangled C++, Rust and D names. Other names pass through unchanged.
#pragma once

#include <stdbool.h>

// What to keep besides the scopes and the name. All zero gives the shortest form.
typedef struct {
    bool parameters;         // with their qualifiers, such as const
    unsigned template_depth; // levels of template or generic arguments
} NameDetail;

// "void AK::Vector<int>::append<int>(int&&)" gives "AK::Vector::append", and
// "<alloc::vec::Vec<T> as core::ops::Drop>::drop" gives "alloc::vec::Vec::drop".
// The caller frees the result.
char *short_name(const char *name, NameDetail detail);
