// What the sampling hooks and the timer share about each vCPU.
//
// A vCPU's own thread writes `latest` and `asleep`. The timer reads them at each tick:
//
//   latest     asleep   the vCPU                              its tick
//   a block    no       runs guest code                       TICK_RUNNING, and `due` is raised
//   a block    yes      is paused with the VM, or offline     none
//   HALTED     either   waits for an interrupt                TICK_HALTED
//   NO_BLOCK   either   has not run since the last reset      TICK_NEVER_RAN
//
// The timer writes `latest` only to note a reset. It raises `due`, and the vCPU lowers it.
#pragma once

#include "api/qemu_api.h"
#include "api/registers.h"
#include "capture/capturer.h"
#include "core_watch.h"
#include "guest_clock.h"

// VcpuWords.latest is the index of the block that ran last, or one of these.
enum {
    NO_BLOCK,
    HALTED,
    UNLISTED_BLOCK,
    FIRST_BLOCK
};

// The part of a vCPU's state that translated code touches.
typedef struct {
    _Atomic uint64_t due;
    _Atomic uint64_t latest;
    int64_t countdown;  // of the guest's clock
    uint8_t apart[104]; // vCPUs that shared a cache line would slow each other on every block
} VcpuWords;

// A block at whose start a sample is due.
typedef struct {
    uint64_t address; // as it was translated
    uint64_t latest;  // as in VcpuWords
    GuestTicks ticks;
} DueBlock;

typedef struct {
    _Atomic bool busy; // a lock on the attachment and on what follows `asleep`
    _Atomic bool asleep;
    RegisterReader registers;
    CpuState halt;        // at its latest halt
    int64_t halt_sent_ns; // 0 if qprof has not heard of that one
    Capturer *capturer;
    DueBlock due; // while the shadow stack is to witness its sample
    GuestClock clock;
    CoreWatch core;
    bool core_watched; // since qprof attached; for the plugin's own thread
} Vcpu;

void vcpus_install(unsigned max_cpus);

// Call it in the vCPU's thread, before that runs.
void vcpu_add(unsigned index);

// Where vCPUs share a thread, QEMU builds one's index into code that all of them run, and
// miscompiles a scoreboard access for any but the first. The plugin must then leave the code alone.
bool vcpus_share_a_thread(void);

// Indices are below the limit. The vCPU is NULL until it has been added.
unsigned vcpu_limit(void);
Vcpu *vcpu_find(unsigned index);

// One vCPU's words; and one word of every vCPU, for translated code.
VcpuWords *vcpu_words(unsigned index);
QemuWord vcpu_word(size_t offset);

// Has the vCPU call the plugin at the start of its next block.
void vcpu_raise_flag(unsigned index);

// Takes `busy`, unless that is taken or `cpu` is NULL. A vCPU must never wait for the plugin's
// thread, so it skips its work instead; only the plugin's thread may await a claim.
bool vcpu_claim(Vcpu *cpu);
void vcpu_await_claim(Vcpu *cpu);
void vcpu_release(Vcpu *cpu);

// These two are for the holder of the claim, and give NULL if there is no memory.
Capturer *vcpu_capturer(Vcpu *cpu);
Capture *vcpu_begin_capture(Vcpu *cpu, CaptureKind kind, GuestTicks ticks);

// For the plugin's own thread, once no vCPU will begin another capture.
void vcpus_forget_attachment(void);
