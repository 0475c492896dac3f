// What the samplers share that hold one vCPU's thread at a time: they ask a Holder for a copy of
// each vCPU, and turn the answers into samples as they come.
#pragma once

#include "channel/cpu_copy.h"
#include "host/hold/holder.h"
#include "host/host_ram.h"
#include "sampler/held/held_stack.h"
#include "sampler/sampler.h"

typedef struct {
    GArray *times;   // of the samples that the answer to the open question will stand for
    int64_t held_ns; // in all
    bool leads;      // it is the first vCPU of its thread
} SlotAccount;

typedef struct HeldSampler HeldSampler;

// The first member of such a sampler's state. It sets the members down to `read_unheld` itself.
struct HeldSampler {
    Sampler sampler;
    CopyBoard *board;
    HostRam *ram;
    Holder *holder; // NULL if vCPUs are not to be held
    // Copies a vCPU that could not be held, and returns whether its stack was copied too. Without
    // this function, such a sample is lost.
    bool (*read_unheld)(HeldSampler *self, unsigned cpu);

    Guest *guest;
    Collector *collector;
    int64_t answer_wait_ns;
    HeldWalker *walker;
    PrefetchTable code_prefetch;
    SlotAccount accounts[HOLDER_SLOTS];
    int64_t longest_held_ns; // of those accounts
    uint64_t delivered, unheld;
    int refusal;  // the latest errno for which a vCPU was not held
    bool doubted; // some copy was, since this was last cleared
};

// `exact` is as for held_walker_new(). Clearing frees the holder and the RAM too.
void held_sampler_init(HeldSampler *self, const SamplerKind *kind, Guest *guest,
                       const SamplerOptions *options, Collector *collector, bool exact);
void held_sampler_clear(HeldSampler *self);

// Call it after each change of the board's list of vCPUs.
void held_sampler_note_list(HeldSampler *self);

// Holds the first vCPU once, to learn whether that is allowed. Fails with ERROR_UNAVAILABLE.
bool held_sampler_try(HeldSampler *self, GError **error);

// Delivers the answers that have come, and asks for a sample of each vCPU.
bool held_sampler_take(HeldSampler *self, GError **error);

// Waits for the open questions, so that the board may change. If it is not *settled after a while,
// this round of samples counts as lost.
bool held_sampler_settle(HeldSampler *self, bool *settled, GError **error);

// Why a hold failed with this errno, as a clause.
const char *held_sampler_explain(int cause);
