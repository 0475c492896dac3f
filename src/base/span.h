// A stretch of one vCPU's time that is known exactly. Recordings store the kinds' values.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    // A thread ran, up to the stack that comes with the span.
    SPAN_RAN_ON,    // no wait follows: it still runs, or goes on with another stack, or has ended
    SPAN_BLOCKED,   // then it gave up the vCPU by a call of its own, and waits until its next span
    SPAN_PREEMPTED, // likewise, but an interrupt took the vCPU from it
    SPAN_ENDED,     // the thread was not waiting after all, as another has its stack
    SPAN_TRAP,      // a handler ran, from its entry or from its thread's latest return to the vCPU
    SPAN_PAUSE,     // the guest's owner kept it paused
    SPAN_BREAK,     // all waits end, as at a reset
    SPAN_KIND_COUNT,
} SpanKind;

typedef struct {
    int64_t start_ns; // by the host's clock; a run may have begun before the recording did
    uint64_t ns;
    uint64_t halted_ns; // of those
    uint32_t thread;    // a number for one shadow stack
    uint8_t kind;
    uint8_t cause; // of a trap; a TrapCause
} Span;

static inline bool span_is_run(SpanKind kind)
{
    return kind <= SPAN_PREEMPTED;
}

static inline bool span_begins_wait(SpanKind kind)
{
    return kind == SPAN_BLOCKED || kind == SPAN_PREEMPTED;
}

static inline int64_t span_end_ns(const Span *span)
{
    return span->start_ns + (int64_t)span->ns;
}
