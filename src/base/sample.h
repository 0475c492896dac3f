// What a sample is: the words that samplers, the unwinder and the recording share.
// Recordings store these enums' values, so add to their ends only.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/durations.h"
#include "base/labels.h"
#include "base/span.h"

#define PAGE_BYTES 4096u
#define PAGE_OFFSET(address) ((uint32_t)((address) & (PAGE_BYTES - 1)))
#define PAGE_START(address) ((address) & ~(uint64_t)(PAGE_BYTES - 1))

// A page of guest code as it was when it ran. Other bytes at the same address, such as another
// program's, make another page.
typedef struct {
    uint32_t id;       // from 1 upward, with gaps
    uint16_t first_pc; // the offset of the first address seen in it, which is known to be code
    uint8_t isa;       // an Isa of arch/ports.h
    bool user;
    bool paged; // it ran with address translation on, which firmware mostly does not
    // A program's page that has been seen at many addresses, and stands for its bytes at all
    // further ones. A frame in it may lie anywhere: see page_own_address().
    bool floating;
    uint64_t address;     // virtual
    uint64_t space;       // the address space in which it was first seen; 0 for kernel code
    const uint8_t *bytes; // PAGE_BYTES of them, which pages with equal content share
} CodePage;

// The address of the same byte where the page was first seen.
static inline uint64_t page_own_address(const CodePage *page, uint64_t address)
{
    return page->floating ? page->address + PAGE_OFFSET(address) : address;
}

enum {
    FRAME_USER = 1,   // ran unprivileged
    FRAME_RETURN = 2, // a return address; else a sampled or an interrupted pc
    FRAME_JUMPED = 4, // a jump led here, which was a tail call if a function starts here
};

typedef struct {
    uint64_t address;
    uint32_t page; // the CodePage that holds frame_code_address(), or 0 if it could not be read
    uint8_t flags;
    uint8_t isa;
} Frame;

static inline bool frames_equal(const Frame *a, const Frame *b)
{
    return a->address == b->address && a->page == b->page && a->flags == b->flags &&
           a->isa == b->isa;
}

// The address to look up. A call may be its function's last instruction, hence the minus one.
static inline uint64_t frame_code_address(const Frame *frame)
{
    return frame->address - ((frame->flags & FRAME_RETURN) != 0);
}

// What to call code that has no name. `unplaced` is its page, if that belongs to no file.
static inline const char *frame_bucket_name(const Frame *frame, const CodePage *unplaced)
{
    if (frame->flags & FRAME_USER)
        return "[user]";
    return unplaced && !unplaced->paged ? "[firmware]" : "[unknown]";
}

typedef enum {
    STACK_WHOLE,
    STACK_NOT_WALKED, // only the pc was asked for; neither whole nor shown as cut
    STACK_CUT_DEPTH,
    STACK_CUT_UNREADABLE,
    STACK_CUT_LOOP,
    STACK_CUT_NO_RULE,
    STACK_CUT_BAD_CALLER, // what should be a return address follows no call
    STACK_CUT_TORN,       // the guest moved on while its stack was read
    STACK_CUT_IN_USER,    // whole in the kernel, but not in the program that entered it
    STACK_CUT_UNSEEN,     // a shadow stack did not see the outer calls being made
    STACK_END_COUNT,
} StackEnd;

typedef enum {
    SAMPLE_KERNEL,
    SAMPLE_USER,
    SAMPLE_IDLE,   // halted until an interrupt
    SAMPLE_STUCK,  // halted for good, as after a panic; counts as kernel time
    SAMPLE_PARKED, // never started, or left halted by firmware; not counted
    SAMPLE_STOLEN, // the host kept the vCPU off its core; not counted
    SAMPLE_MISSED, // qprof's timer was too late to take it; not counted
    SAMPLE_KIND_COUNT,
} SampleKind;

static inline bool sample_kind_counts(SampleKind kind)
{
    return kind < SAMPLE_PARKED;
}

// Why a trap was taken.
typedef enum {
    CAUSE_UNKNOWN,
    CAUSE_SYSTEM_CALL,
    CAUSE_FAULT,
    CAUSE_INTERRUPT,
    CAUSE_NO_INTERRUPT, // a system call or a fault
    CAUSE_COUNT,
} TrapCause;

static inline const char *trap_cause_name(TrapCause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        "unknown", "system call", "fault", "interrupt", "no interrupt",
    };
    return names[cause < CAUSE_COUNT ? cause : CAUSE_UNKNOWN];
}

#define SAMPLE_MORE_VALUES 3

typedef struct {
    int64_t time_ns; // since the start of sampling; never decreases on one vCPU
    uint64_t weight; // its first value, in the event's unit; 1 for a time sample that counts
    uint32_t cpu;
    SampleKind kind;
    StackEnd end;
    uint32_t depth;         // 0 for a waiting vCPU whose place is unknown, and if stolen or missed
    const Frame *frames;    // innermost first
    const LabelSet *labels; // they outlive the sample; NULL for none
    uint64_t more_values[SAMPLE_MORE_VALUES]; // of the types in RecordingSetup.more_values
    const Durations *durations; // of the calls of its innermost function that returned; or NULL
    // Unless NULL, this is no sample but a span, with the vCPU, stack and labels given here.
    const Span *span;
} Sample;
