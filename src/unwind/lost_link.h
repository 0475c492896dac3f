// A function that never returns may make calls without saving its link register, while its unwind
// table goes on saying that the return address is there.
#pragma once

#include "unwind/scan.h"

// Whether `rule` relies on a link register that the function overwrites and saves nowhere.
bool lost_link(const Rule *rule, const ScanRequest *request, const ScanExit *exit);
