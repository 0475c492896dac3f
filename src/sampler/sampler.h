// What every sampler offers. The session decides when to sample; a sampler knows no symbols.
#pragma once

#include "channel/loss.h"
#include "qemu/guest.h"
#include "qemu/vcpu/cpu_probe.h"
#include "sampler/collector.h"

// The functions of --trace. Without `matches` there are none.
typedef struct {
    bool (*matches)(void *pattern, const char *function);
    void *pattern;
} TraceChoice;

typedef struct {
    double frequency;
    double max_pause; // the share of time, from 0 to 1; with 0 a sampler must not pause
    bool stacks;      // false for the pc alone
    bool snapshot;    // for one look at all vCPUs in one stop, which may be the owner's
    RecordingClock clock;
    bool named;   // the user asked for this very sampler
    bool witness; // the shadow stack is to judge each stack
    TraceChoice trace;
    bool off_cpu; // it is to deliver spans too
} SamplerOptions;

// Whether a sampler pauses the whole guest, be it only to set itself up.
typedef enum {
    PAUSES_NEVER,
    PAUSES_AT_TIMES, // it may serve without; with a max_pause of 0, if it stops the machine
    PAUSES_ALWAYS,
} Pausing;

typedef struct SamplerKind SamplerKind;

// The first member of each sampler's own state.
typedef struct {
    const SamplerKind *kind;
    int64_t paused_ns; // how long it has held the guest paused so far
    uint64_t lost[LOSS_COUNT];
    bool sees_stolen;   // it reads its vCPUs' threads' times itself; else the session may
    int64_t period_ns;  // what a sample stands for; the session sets it before it asks for one
    bool guest_paused;  // by its owner, as the session last heard
    bool pauses;        // whether take() pauses the guest
    const char *caveat; // what the user should hear before sampling starts, or NULL
    // For a snapshot: called after each vCPU's sample, within the same pause. May be NULL.
    void (*inspect)(void *inspector, CpuProbe *probe);
    void *inspector;
} Sampler;

typedef enum {
    TAKE_SAMPLED,
    TAKE_GUEST_PAUSED, // by its owner, and left so; nothing was sampled, but for a snapshot
    TAKE_FAILED,       // with ERROR_GUEST_ENDED if QEMU is gone
} TakeResult;

// To add a sampler, give it a folder here, fill in one of these, and list it in session/choose.c.
// Shared code goes by what a sampler declares below, and never by which one it is.
struct SamplerKind {
    const char *name;
    Event event;
    double default_frequency;
    Accelerator only_under; // `auto` passes it over in silence under the other; or 0
    bool needs_plugin;      // so a QEMU that qprof starts is given it
    bool serves_any_cpu;    // even one without a port, if it is asked for nothing but the pc
    bool has_guest_clock;   // it can sample by the guest's own time
    // It has QEMU stop all vCPUs at once. So it can take a snapshot, and under TCG its samples
    // drift.
    bool stops_machine;
    bool takes_snapshots; // though it does not stop the machine
    Pausing pausing;
    // Whether it could serve this guest, given the right flags for QEMU. It must not disturb the
    // guest. May be NULL.
    bool (*may_serve)(const Guest *guest, GError **error);
    // Whether `auto` is to try it at all. May be NULL.
    bool (*is_worth_trying)(const Guest *guest);
    // Whether `auto` is to try it before those that rank higher. May be NULL.
    bool (*goes_first)(const Guest *guest);
    // Whether no other sampler can do better here, whatever its rank. May be NULL.
    bool (*is_ideal)(const Guest *guest, const SamplerOptions *options);
    // Fails with ERROR_UNAVAILABLE where another sampler may serve. Leaves the guest as it was.
    Sampler *(*open)(Guest *guest, const SamplerOptions *options, Collector *collector,
                     GError **error);
    // Delivers one sample of every vCPU, and leaves the guest running. A sampler that keeps its
    // own pace delivers those that have gathered.
    TakeResult (*take)(Sampler *sampler, GError **error);
    // Only for a sampler that keeps its own pace: starts or suspends it.
    void (*set_active)(Sampler *sampler, bool active);
    // With `off_cpu`, while it is not active: delivers a span for each thread that is waiting. NULL
    // if the sampler has no spans.
    void (*list_waiting)(Sampler *sampler);
    // A warning about the samples so far, to be freed, or NULL. The member may be NULL too.
    char *(*describe_shortfall)(const Sampler *sampler);
    void (*close)(Sampler *sampler);
};

extern const SamplerKind sampler_plugin;
extern const SamplerKind sampler_counts; // the plugin, counting instructions
extern const SamplerKind sampler_calls;  // and recording calls
extern const SamplerKind sampler_shadow; // and sampling its shadow stack, on an old QEMU
extern const SamplerKind sampler_direct;
extern const SamplerKind sampler_kvm;
extern const SamplerKind sampler_gdb;
extern const SamplerKind sampler_qmp;
