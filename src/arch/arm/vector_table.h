// AArch64 enters its exception vectors with the interrupted code's link register and frame pointer.
// Read as a function, a vector would take that code's caller for its own.
#pragma once

#include "unwind/rules/scan.h"

// Whether the request's function is laid out as a table of AArch64 exception vectors.
bool vector_table_holds(const ScanRequest *request);
