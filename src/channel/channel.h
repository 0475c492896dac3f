// What the plugin and qprof say to each other. They meet on a unix socket named after QEMU's pid:
// the plugin sends a ChannelHello, and qprof answers with the descriptors of a CodeCache and a
// Channel. The plugin samples until that socket closes.
//
// The plugin's timer writes a Tick for every sample that is due, and raises a flag. The vCPU sees
// the flag at its next block, and writes a Capture, which stands for all of its ticks up to then.
// When it samples, every ring has one writer and one reader:
//
//   in QEMU                shared memory                       in qprof
//   timer thread  ------>  Channel.ticks        ------------>  gives each tick the stack of its
//   vCPU 0        ------>  Channel.captures[0]  ------------>  vCPU's next capture
//   vCPU n        ------>  Channel.captures[n]  ------------>
//   all of them   <------  Channel.active, .resets, .ram  <--  follows the guest through QMP
//   the vCPUs     <------  CodeCache  <----------------------  adds the unwind rules they lacked
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "base/ram_map.h"
#include "base/setup.h"
#include "channel/call_channel.h"
#include "channel/count_channel.h"
#include "channel/loss.h"
#include "channel/ring.h"
#include "channel/span_channel.h"
#include "expr/task_query.h"
#include "host/thread_times.h"
#include "unwind/rewind.h"
#include "unwind/walk.h"

#define CHANNEL_VERSION 11
#define CHANNEL_MAX_CPUS 4096
#define CHANNEL_SAMPLING_API 4 // the first whose QEMU survives a plugin's reset

typedef enum {
    CHANNEL_READY,
    CHANNEL_IN_USE
} ChannelAnswer;

typedef struct {
    uint32_t version;
    uint32_t answer;
    uint32_t api;
    uint32_t max_cpus;
    char qprof_version[32];
} ChannelHello;

// The byte that comes with qprof's descriptors.
typedef enum {
    REQUEST_TCG,
    REQUEST_KVM, // see kvm_channel.h
} Request;

// The byte with which the plugin confirms that it has the shared memory. For sampling, a read-only
// descriptor of QEMU's memory comes with it, if QEMU can open one.
typedef enum {
    RECEIPT_READY,
    RECEIPT_NEEDS_PAUSE, // it is inactive until a vCPU wakes, which a stop and a cont bring about
} Receipt;

typedef enum {
    TICK_RUNNING,
    TICK_HALTED,    // the vCPU's latest CAPTURE_HALT says where
    TICK_NEVER_RAN, // not since the last reset
} TickState;

typedef struct {
    int64_t time_ns;
    uint32_t cpu;
    uint32_t state;
    uint64_t missed;   // the ticks just before it, for which the timer came too late
    ThreadTimes times; // the vCPU's, now and then
} Tick;

// By the guest's clock, a running vCPU makes its own ticks.
typedef struct {
    uint32_t count;
    uint32_t instructions_ago; // 0 if it fell on the last one that ran
} GuestTicks;

typedef enum {
    CAPTURE_BLOCK,
    CAPTURE_HALT,
    CAPTURE_HALT_AGAIN,   // where it last halted
    CAPTURE_EARLIER_HALT, // from before qprof came; it has a Walk to run, and no pieces
    CAPTURE_WITNESS,      // the shadow stack; two come before a CAPTURE_BLOCK: see witness_judge()
} CaptureKind;

// Followed by `depth` Frames. If the walk met an address without a rule, a PendingWalk follows, and
// then pieces of the stack, each a StackPiece and its bytes. PageMappings come last.
typedef struct {
    int64_t time_ns;
    int64_t lost_until_ns; // the captures for ticks up to then were lost
    uint32_t loss;         // and why
    ThreadTimes times;     // if the capture came late
    GuestTicks guest_ticks;
    CpuState state;
    TaskAccount task;
    Block previous;                    // of size 0 if unknown
    uint64_t shift;                    // as for rewind_stack()
    uint64_t owner_space, owner_stack; // as in CallOwner, if the shadow stack says; else 0
    uint32_t shadowed;                 // the frames are the shadow stack's too
    uint32_t kind;
    uint32_t depth;
    uint32_t end;
    WalkTrail trail;
    uint32_t finished;
    uint32_t mapping_count;
    uint32_t maps_trap; // they are of the context that the PendingWalk's trap interrupted
} Capture;

typedef struct {
    Walk walk;
    TrapRecord
        trap; // the one that it has crossed or may come to; its `stack` is 0 if there is none
} PendingWalk;

// Where a page lay that qprof may have to read as code. By then its process may have ended and its
// page tables been freed, while the page itself lives on in the guest's file cache.
typedef struct {
    uint64_t address;
    uint64_t physical;
} PageMapping;

#define CAPTURE_MAX_MAPPINGS 192
#define CAPTURE_STACK_BYTES (UINT64_C(128) * 1024) // of all pieces
#define CAPTURE_MAX_BYTES                                                     \
    (sizeof(Capture) + WALK_MAX_DEPTH * sizeof(Frame) + sizeof(PendingWalk) + \
     CAPTURE_STACK_BYTES + CAPTURE_MAX_MAPPINGS * sizeof(PageMapping))

typedef struct {
    // Set by qprof.
    uint32_t event;
    int64_t period_ns;
    int64_t guest_gap; // the instructions in a period of the guest's clock; 0 for the host's
    uint32_t ticks_while_halted;
    uint32_t witnessed; // captures come with a CAPTURE_WITNESS
    uint32_t max_depth; // 0 for the pc alone
    _Atomic uint32_t active;
    _Atomic uint32_t resets;
    _Atomic uint32_t ram_serial; // a seqlock: odd while `ram` is being changed
    RamMap ram;
    TaskQuery task_query;
    // Set by the plugin.
    _Atomic uint32_t sees_stolen;
    _Atomic uint64_t lost_ticks[LOSS_COUNT];
    CountControl counts;
    CallChannel calls;
    SpanControl span_control;
    Ring spans;
    Ring ticks;
    Ring captures[]; // one for each possible vCPU
} Channel;

static inline size_t channel_size(uint32_t max_cpus)
{
    return sizeof(Channel) + max_cpus * sizeof(Ring);
}

// The name of one of the plugin's two sockets; see host/local_link.h.
typedef struct {
    char text[32];
} ChannelName;

static inline ChannelName channel_name(int qemu_pid, bool marks)
{
    ChannelName name;
    (void)snprintf(name.text, sizeof name.text, "qprof-%s-%d", marks ? "marks" : "plugin",
                   qemu_pid);
    return name;
}
