// Traps whose stubs keep the interrupted registers off the handler's stack, as xv6's and seL4's do.
// Nothing on that stack leads back to them, so the plugin notes each such trap as it happens.
//
// A stub must replace the stack pointer, so only those instructions are watched, and those that
// load a page table. The first time that one runs, the code from the trap vector to it is read. If
// that is no such stub, the instruction is never looked at again.
#pragma once

#include "unwind/page_cache.h"
#include "unwind/rules/scan.h"

#define TRAP_SITES 256
#define TRAP_STUBS 8

// One vCPU's part. All zeros is a fresh one.
typedef struct {
    uint64_t ignored[TRAP_SITES]; // addresses as they were translated
    unsigned stub_count;
    struct {
        uint64_t pc;
        ScanHandover handover;
    } stubs[TRAP_STUBS];
    Mmu interrupted_mmu; // as a stub found it, before it loaded its kernel's
    uint64_t interrupted_space;
} TrapWatch;

// Whether this instruction is one to watch.
bool trap_log_watches(const Arch *arch, const uint8_t *code, size_t size);

bool trap_log_ignores(const TrapWatch *watch, uint64_t translated);

// Call it before a watched instruction runs.
void trap_log_note(TrapWatch *watch, const Arch *arch, const CpuState *state, uint64_t translated,
                   Memory *physical, PageCache *pages);

// The latest trap whose handler was entered with this stack pointer. Any thread may call these.
bool trap_log_find(uint64_t stack, TrapRecord *trap);

// Likewise, with the nearest stack pointer at most `reach` above.
bool trap_log_find_above(uint64_t stack, uint64_t reach, TrapRecord *trap);

// Whether such a trap had to make room for another.
bool trap_log_displaced(uint64_t stack);

// Call it while no vCPU notes a trap.
void trap_log_clear(void);
