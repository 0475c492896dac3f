// Where functions lie, for a file that has lost their symbols. The Symbols have no names.
#pragma once

#include "object/object_file.h"

// The functions that .eh_frame and .debug_frame list. This is quick, and exact.
void function_bounds_from_tables(ObjectFile *file, SymbolTable *listed);

// The functions that the code itself shows, given those. It decodes the whole file, and leaves out
// code that could as well begin a function as belong to the one before it.
void function_bounds_from_code(ObjectFile *file, const SymbolTable *listed, SymbolTable *found);
