// Turns a symbol's name into its function's name in the source.
#pragma once

// Drops the suffixes of compiler clones and symbol versions, then demangles C++, Rust and D.
// Any other name is kept, as is one that could grow beyond 1 MiB. The caller frees the result.
char *demangle_symbol(const char *symbol);
