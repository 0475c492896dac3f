// Holds CFI against the code. Some compilers describe a function's body only, not its prologue and
// epilogues, and assembly often has an FDE that describes nothing.
#pragma once

#include "unwind/rules/scan.h"

// `stated` if it stands, or else the rule that the code shows.
Rule cfi_check(const Rule *stated, const ScanRequest *request, const ScanExit *exit);
