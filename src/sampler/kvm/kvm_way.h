// The kvm sampler's state, and its two ways to have a vCPU copied.
#pragma once

#include "channel/kvm_channel.h"
#include "sampler/held/held_sampler.h"

typedef struct KvmWay KvmWay;

typedef struct {
    HeldSampler held;
    SharedMemory memory;
    KvmChannel *channel;
    const KvmWay *way; // once one is open
    uint32_t ram_serial;
    int64_t listed_ns;

    int link; // from inside: to the plugin

    GPtrArray *runs;         // from outside: each vCPU's struct kvm_run
    PrefetchTable *prefetch; // likewise; used in the holder's process
} KvmSampler;

struct KvmWay {
    // Sets the holder and the RAM, once the channel lists the vCPUs. It fails with
    // ERROR_UNAVAILABLE, saying what would allow it.
    bool (*open)(KvmSampler *self, GError **error);
    // The list or the RAM map has changed. No question is open.
    bool (*follow)(KvmSampler *self, GError **error);
    // Leaves nothing in effect in QEMU. It is also called after `open` has failed.
    void (*close)(KvmSampler *self);
};

// The plugin's signal handler asks KVM. It needs no privilege.
extern const KvmWay kvm_from_inside;
// A thread is held with ptrace, and KVM has stored its registers. QEMU needs no preparation.
extern const KvmWay kvm_from_outside;
