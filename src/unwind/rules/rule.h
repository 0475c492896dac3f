// How to get from one frame to its caller. Frame pointers, unwind tables and what is read from
// the code all become this one kind of rule.
//
// A rule gives a Place for the caller's pc and for each of its registers, in terms of the frame's
// own registers. Most go by the canonical frame address (CFA), which is usually the stack pointer
// from before the call. Unlike the stack pointer, it stays put while the function runs.
//
// Take a CPU with 8-byte words whose calls push. Stacks grow downward, here as in memory.
//
//   At a function's first instruction:        Once it has made a frame record:
//
//          | the caller's   |                        | the caller's   |
//   CFA -> | frame          |                 CFA -> | frame          |
//          +----------------+                        +----------------+
//    sp -> | return address |                        | return address |  the frame
//          +----------------+                  fp -> | caller's fp    |  record
//                                                    +----------------+
//                                              sp -> | locals         |
//
//   cfa = sp + 8                              cfa = fp + 16
//   pc  = [cfa - 8]                           pc  = [cfa - 8]
//   sp  = cfa                                 sp  = cfa
//   fp  = fp                                  fp  = [cfa - 16]
//
// `fp + 16` is place_value(REG_FP, 16), and `[cfa - 8]` is place_saved(BASE_CFA, -8, 8). Where
// calls use a link register instead, the rule on the left is pc = lr, sp = sp.
//
// A RULE_TRAP leads from a trap's entry stub to the code that was interrupted, which may be on
// another stack and have another privilege:
//
//          | interrupted sp | ----------------> the interrupted code's stack
//          | status         |  Rule.status: tells its privilege and encoding
//          | interrupted pc |  Rule.pc: no return address, so it need not follow a call
//          +----------------+
//    sp -> | registers that |  Rule.registers
//          | the stub saved |
#pragma once

#include "arch/isa.h"

#define RULE_MAX_POINTERS 4

// Place.base is a Register of the frame, or one of these.
enum {
    BASE_CFA = REG_COUNT, // Rule.cfa
    BASE_POINTER,         // the first of Rule.pointers
    BASE_ZERO = BASE_POINTER + RULE_MAX_POINTERS,
    BASE_NONE, // the value is lost
};

// base + offset; or, if `bytes` is not 0, the word at that address plus `then_add`.
typedef struct {
    int64_t offset;
    int32_t then_add;
    uint16_t base;
    uint16_t bytes;
} Place;

static inline Place place_value(unsigned base, int64_t offset)
{
    return (Place){.base = base, .offset = offset};
}

static inline Place place_saved(unsigned base, int64_t offset, unsigned bytes)
{
    return (Place){.base = base, .offset = offset, .bytes = bytes};
}

#define PLACE_NONE place_value(BASE_NONE, 0)

typedef enum {
    RULE_NONE, // nothing is known
    RULE_CALL,
    RULE_TRAP, // the next frame was interrupted rather than calling
    RULE_END,  // the outermost frame
} RuleKind;

enum {
    RULE_AFTER_CALL = 1 << 0,      // the address follows a call, as a return address must
    RULE_FUNCTION_START = 1 << 1,  // it starts a function, as one planted under a new thread does
    RULE_MAYBE_STUB = 1 << 2,      // if the rule fails, a trap's frame may lie above
    RULE_ASSUMED = 1 << 3,         // nothing shows it: it is the usual one, taken on trust
    RULE_ENDLESS_RECORD = 1 << 4,  // its function has made a frame record, and never returns
    RULE_CLEARED_RECORD = 1 << 5,  // the code has just set the frame pointer to zero
    RULE_HAS_FALLBACK = 1 << 6,    // there is a RANK_FALLBACK rule for the address
    RULE_RESTORES_FLOATS = 1 << 7, // it pops floats that only some threads save; for TrapHooks
    // The code may switch threads, targets or page tables, so a caller that cannot be found is no
    // sign of a root.
    RULE_SWITCHES = 1 << 8,
};

typedef enum {
    RANK_FIRST,
    // For a function that no call has entered, as shown by the failure of its first rule. It leads
    // to the context that the function will resume.
    RANK_FALLBACK,
} RuleRank;

// It has no padding, so that rules can be compared as bytes.
typedef struct {
    uint32_t kind;
    uint32_t flags;
    // The caller's stack pointer also has this Register added, times a factor that is mostly 0.
    // Shared millicode is told the size of the frame that way.
    uint32_t stack_addend;
    int32_t stack_addend_factor;
    // Words that other places are relative to, such as the task that a context switch loads its
    // registers from. Each may use earlier ones.
    Place pointers[RULE_MAX_POINTERS];
    Place cfa;
    Place pc;
    Place status;               // for a trap; without one the privilege stays
    Place registers[REG_COUNT]; // the caller's
} Rule;

// A rule of that kind which keeps what calls preserve, and loses all else.
Rule rule_new(RuleKind kind, Isa isa);

// For a source that tells of the frame pointers alone, and not where the other registers are saved.
void rule_lose_saved_registers(Rule *rule, Isa isa);

// The rule at the first instruction of any function.
Rule rule_just_called(Isa isa);

// The rule of a function that has made the usual frame record.
Rule rule_frame_record(Isa isa);

// Whether the rule finds the return address and the frame pointer side by side, as in that record.
bool rule_saves_record(const Rule *rule, const IsaInfo *info);

// The place in terms of a register, unless the CFA is loaded from memory.
Place rule_resolve(const Rule *rule, Place place);
