// The walk from a vCPU's registers to its stack. Pure: it runs in qprof and in the plugin alike.
//
// For each frame the walk finds the code page, then the rule, and applies that to get the caller.
// A caller is kept only if its address follows a call that can lead to the frame before it. So a
// wrong rule cuts a stack rather than inventing callers. walk.c shows the steps.
#pragma once

#include "unwind/step.h"

#define WALK_MAX_DEPTH 4096
#define WALK_MAX_STACKS 8
// A stub's way from its switch of stacks to its handler, and back.
#define TRAP_STUB_BYTES 512

typedef enum {
    ATTEMPT_RULE,
    ATTEMPT_TRAP_SEARCH,
    ATTEMPT_FALLBACK,
} WalkAttempt;

// The part of a stack that some frames lie in: the innermost's stack pointer, and the outermost's.
typedef struct {
    uint64_t low; // 0 for none
    uint64_t high;
} StackSpan;

// What a walk has seen of whose stack it is.
typedef struct {
    StackSpan kernel; // of its outermost privileged frames, and so not of an interrupt's own stack
    StackSpan user;   // set even if only the program's stack pointer could be had
    bool from_user;   // it began in a program, or came to where one entered the kernel
    bool trapped;     // it has crossed a trap
    uint64_t pushed_gate; // the word of that trap's frame that may be its gate's number, plus one
    // The program's, if the walk went on from a TrapRecord; else 0.
    uint64_t space, thread_pointer;
} WalkTrail;

// Plain data, so that a walk which the plugin began can be finished by qprof.
typedef struct {
    WalkPoint point;          // the frame to add next
    WalkPoint callee;         // the frame added last
    TrapRegisters lower_trap; // as in CpuState, until the first trap has been crossed
    uint32_t rule_flags;      // of the callee's first rule
    uint32_t depth;
    uint32_t max_depth;
    uint8_t attempt; // the WalkAttempt that led from `callee` to `point`
    bool failed;     // it led nowhere; `end` says how the first attempt failed
    bool left_kernel;
    bool crossed_record; // it has gone on from a TrapRecord
    uint32_t stack_count;
    struct {
        uint64_t low, high;
        uint64_t link; // where the pointer to this stack was read, if it was
    } stacks[WALK_MAX_STACKS];
    uint64_t broken_link; // likewise, to a stack that could not be read
    StackEnd end;
    WalkTrail trail;
} Walk;

// A trap that was seen to happen, and whose stub kept the interrupted registers off the handler's
// stack, perhaps under another page table. Nothing on that stack leads back to them.
typedef struct {
    uint64_t stack; // the stack pointer with which the stub entered its handler
    uint64_t link;  // and the link register
    uint64_t site;  // the stub's instruction that replaced the stack pointer
    Frame stub;     // as if it had called the handler
    CpuState interrupted;
} TrapRecord;

// What is known of a call and the frame above it.
typedef enum {
    CALL_LEADS_THERE, // directly, or by tail calls
    CALL_UNDECIDED,   // the way passes through a pointer, or cannot be followed
    CALL_LEADS_ELSEWHERE,
    // That call is over. The code after it left for good, by an indirect jump that kept the link
    // register, so the frame is the outermost.
    CALL_THEN_JUMPS,
} CallVerdict;

// As a page's id: the source cannot tell yet, which suspends the walk.
#define WALK_PAGE_PENDING UINT32_MAX

typedef struct WalkSource WalkSource;
struct WalkSource {
    Memory *stack;
    // The id of the code page that holds the frame, or 0 if it cannot be read.
    uint32_t (*find_page)(WalkSource *source, const Frame *frame);
    // NULL suspends the walk.
    const Rule *(*find_rule)(WalkSource *source, const Frame *frame, RuleRank rank);
    // The page that held a caller's code before the guest freed it, or 0.
    uint32_t (*find_freed_page)(WalkSource *source, const Frame *caller, const Frame *callee);
    // The rest may be NULL.
    CallVerdict (*check_call)(WalkSource *source, const Frame *caller, const Frame *callee);
    // The latest trap that entered its handler with this stack pointer, or NULL.
    const TrapRecord *(*find_trap)(WalkSource *source, uint64_t stack);
    // From now on, stacks and code are those of the context that this trap interrupted.
    void (*enter_trap)(WalkSource *source, const TrapRecord *trap);
};

WalkPoint walk_point_of(const CpuState *state);

// What is known without a walk.
WalkTrail walk_trail_of(const CpuState *state);

// To begin at a return address, add FRAME_RETURN to walk->point.flags afterwards.
void walk_begin(Walk *walk, const CpuState *state, uint32_t max_depth);

// Adds to `frames`, which has room for max_depth. True when the walk has ended, as walk->end
// says; false if it stopped for want of a rule, and can be run again.
bool walk_run(Walk *walk, WalkSource *source, Frame *frames);

// Holds the frames of a walk that had no check_call against this source's, and ends it at the
// first that fails. Returns whether one did.
bool walk_check_calls(WalkSource *source, const Frame *frames, uint32_t *depth, StackEnd *end);

// The address above which the rest of the stack lies, or 0 if that is not known.
uint64_t walk_point_stack(const WalkPoint *point);
