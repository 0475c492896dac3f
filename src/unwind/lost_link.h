// A function that never returns may make calls without saving its link register, while its unwind
// table goes on saying that the return address is there. Only its file can then name its caller.
#pragma once

#include "unwind/code_view.h"
#include "unwind/rules/scan.h"

// Whether the request's function never returns, and overwrites a link register that it keeps
// nowhere.
bool lost_link(const ScanRequest *request, const ScanExit *exit);

// Remembers what was found for each such function, since that takes a search of all of its file.
typedef struct LostLinks LostLinks;

LostLinks *lost_links_new(void);
void lost_links_free(LostLinks *links);

// The rule of such a function. It leads to the one call that names it. With no such call it is
// RULE_END, as for a thread's first function, and with several RULE_NONE.
Rule lost_links_rule(LostLinks *links, const CodeView *code, const ScanRequest *request);
