// Notes when each thread and each trap's handler ran on one vCPU, and with which stack a thread
// left it. One thread at a time may use it.
#pragma once

#include "host/cycles.h"
#include "shadow/cpu.h"
#include "shadow/sums.h"

typedef struct Journal Journal;

// What all vCPUs' journals share.
typedef struct {
    const SpanControl *control;
    CycleClock clock;
    uint32_t max_depth;
    BatchSink send; // of JournalEntry
    _Atomic bool open;
    _Atomic uint32_t threads; // that have got a number
} JournalSetup;

// Both are borrowed.
Journal *journal_new(JournalSetup *setup, ShadowCpu *cpu, uint32_t index);
void journal_free(Journal *journal);

// For shadow.c.
void journal_enter_trap(Journal *journal, ShadowFrame *frame);
void journal_leave_trap(Journal *journal, const ShadowFrame *frame);
void journal_set_halted(Journal *journal, bool halted);
// The running thread is about to leave, by way of that block, and still has all its frames.
void journal_note_place(Journal *journal, const ShadowBlock *block);
// `last` has left, and the vCPU's thread is the next one. Either may be NULL.
void journal_switch(Journal *journal, ShadowThread *last);
void journal_note_end(Journal *journal, uint32_t thread);
void journal_note_reset(Journal *journal);

// For any thread: follows JournalSetup.open, and sends what has gathered.
void journal_tend(Journal *journal);

// Sends a run of no length for each thread that is waiting: at that time, or when it left
// its vCPU if that was later.
void journal_send_waiting(JournalSetup *setup, Parked *parked, int64_t since_ns);
