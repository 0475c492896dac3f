// Walks one vCPU's stack, and writes the Capture to its ring.
#pragma once

#include "../api/guest_ram.h"
#include "shadow/cpu.h"
#include "trap_log.h"

#define CAPTURER_QUESTIONS 64

// What qprof has shared, while it is attached.
typedef struct {
    CodeCache *code_cache;
    Channel *channel;
} Attachment;

// All zeros is a fresh one. It serves one attachment.
typedef struct {
    GuestRam ram;
    PageCache pages;
    TrapWatch traps;
    TaskMemo task_memo;
    // Frames whose caller lay in no code, and since when qprof has been asked for a freed page.
    struct {
        uint64_t callee;
        int64_t since_ns;
    } questions[CAPTURER_QUESTIONS];
    int64_t lost_until_ns;
    Loss loss;
    union {
        Capture capture;
        uint8_t bytes[CAPTURE_MAX_BYTES];
    };
} Capturer;

// The caller has filled in capture's time, kind, state, previous and shift. False if it was lost.
bool capturer_send(Capturer *capturer, const Attachment *attachment, const Arch *arch,
                   unsigned cpu);

// Likewise with the shadow stack in place of a walk, and of the state and the previous block.
bool capturer_send_shadow(Capturer *capturer, const Attachment *attachment, unsigned cpu,
                          const ShadowCpu *shadow);

// As trap_log_note().
void capturer_note_trap(Capturer *capturer, const Attachment *attachment, const Arch *arch,
                        unsigned cpu, const CpuState *state, uint64_t translated);
// Or with no stack at all.
bool capturer_send_pc(Capturer *capturer, const Attachment *attachment, unsigned cpu, Frame pc);
