// Reads unwind rules out of the code itself, by following it from the function's start or on to
// its return. That is how prologues, epilogues, leaves and entry stubs come out right.
#pragma once

#include "unwind/rules/callee.h"
#include "unwind/rules/rule.h"

typedef struct {
    Isa isa;
    Memory *code;
    uint64_t address;
    bool is_return;          // `address` follows a call that has not come back
    uint64_t function_start; // both 0 if unknown
    uint64_t function_end;
    uint64_t vector;      // as in CpuState
    CalleeCache *callees; // may be NULL
} ScanRequest;

typedef struct {
    Rule rule;     // RULE_NONE if no way out could be followed
    Rule fallback; // as for RANK_FALLBACK; RULE_NONE if there is none
    bool certain;  // the way passes no call, any of which might never return
    bool switches; // it goes back to a context that lies off the stack, as a context switch does
    bool returns;  // some way ends in an ordinary return, whether or not it could be followed
} ScanExit;

// Follows the code on to a return, from a call or from a trap. Where a trap's stub has no way
// out that can be followed, the rule says where it has saved the interrupted registers.
ScanExit scan_to_exit(const ScanRequest *request);

typedef struct {
    Rule rule;        // RULE_NONE unless both the caller's stack and the return address are found
    bool built_frame; // the function has used the stack, or moved its return address
    bool intact;      // every register that the caller relies on is found too
    bool link_spent;  // a call has taken its link register, and it has not loaded that again
    bool other_stack; // it has moved to another stack
    bool lost_stack;  // its first stack pointer is nowhere to be found
    bool own_stack;   // because it has set up a new stack, and kept no trace of a trap or a caller
} ScanEntry;

// Follows the code from the function's start, taking that to be called in the usual way.
ScanEntry scan_from_entry(const ScanRequest *request);

// For a function whose return address is lost: the rest of its rule. RULE_NONE if that is lost too.
Rule scan_from_entry_without_link(const ScanRequest *request);

// For code of no known function: whether it sets the frame pointer to zero just before the address.
bool scan_cleared_record(const ScanRequest *request);

// The rule of a function that saves registers as only a trap's stub does, or else RULE_NONE.
Rule scan_stub(const ScanRequest *request);

// The rule of code that the CPU reaches from its trap vector without passing a call, or else
// RULE_NONE.
Rule scan_from_vector(const ScanRequest *request);

typedef struct {
    Rule interrupted;    // as from scan_from_vector()
    Rule handler;        // the stack pointer that the handler will get, and as pc its link register
    uint64_t end;        // of the jump or call that enters the handler
    bool switched_space; // the stub has already loaded another page table
} ScanHandover;

// False unless the address is in a stub that enters its handler on a stack which does not hold the
// interrupted registers.
bool scan_handover(const ScanRequest *request, ScanHandover *handover);
