// Reads unwind rules out of the code itself, by following it from the function's start or on to
// its return. That is how prologues, epilogues, leaves and entry stubs come out right.
#pragma once

#include "unwind/rule.h"

typedef struct {
    Isa isa;
    Memory *code;
    uint64_t address;
    bool is_return;          // `address` follows a call that has not come back
    uint64_t function_start; // both 0 if unknown
    uint64_t function_end;
} ScanRequest;

typedef struct {
    Rule rule;    // RULE_NONE if no way out could be followed
    bool certain; // the way passes no call, any of which might never return
    bool returns; // some way ends in an ordinary return, whether or not it could be followed
} ScanExit;

// Follows the code on to a return, from a call or from a trap. Where a trap's stub has no way
// out that can be followed, the rule says where it has saved the interrupted registers.
ScanExit scan_to_exit(const ScanRequest *request);

// Follows the code from the function's start, taking that to be called in the usual way.
// `built_frame` tells whether it has used the stack on the way.
bool scan_from_entry(const ScanRequest *request, Rule *rule, bool *built_frame);

// Whether the function has, on its way from its start, replaced the stack pointer that it was
// given, and kept that in no frame pointer.
bool scan_began_stack(const ScanRequest *request);

// Decodes one instruction of the request's code.
bool scan_decode(const ScanRequest *request, uint64_t address, Instruction *instruction);
