// How a recording was made: the words that the session, the file and the views share.
#pragma once

#include "base/sample.h"

// A bit each, since a merged recording may have several.
typedef enum {
    ACCELERATOR_UNKNOWN = 0,
    ACCELERATOR_KVM = 1,
    ACCELERATOR_TCG = 2,
    ACCELERATOR_OTHER = 4,
} Accelerator;

// As QEMU spells it, or several joined by "+". NULL stands for ACCELERATOR_UNKNOWN.
Accelerator accelerator_parse(const char *name);
const char *accelerator_name(Accelerator accelerator);

// All zeros if it is unknown, which counts as the oldest.
typedef struct {
    unsigned major;
    unsigned minor;
    const char *text; // as in "10.0.2"; a merged recording's lists several, and the first counts
} QemuVersion;

// `text` may be NULL, and need not outlive the result.
QemuVersion qemu_version_parse(const char *text);

static inline bool qemu_version_at_least(QemuVersion version, unsigned major, unsigned minor)
{
    return version.major > major || (version.major == major && version.minor >= minor);
}

// What a recording measures.
typedef enum {
    EVENT_TIME,
    EVENT_INSTRUCTIONS,
    EVENT_CALLS,
    EVENT_COUNT,
} Event;

// A sample of EVENT_CALLS weighs nanoseconds, and has these further values.
enum {
    VALUE_CALLS,
    VALUE_INSTRUCTIONS,
    CALL_VALUE_COUNT,
};

// As -e spells them. EVENT_COUNT if there is no such event.
Event event_parse(const char *name);
const char *event_name(Event event);

// Whose time was sampled. All zeros is the host's, with nothing more known.
typedef struct {
    uint32_t instruction_ns; // for the guest's clock, how long an instruction takes; else 0
    bool sees_stolen;        // time that the host took is set aside
    bool icount;             // QEMU ran with -icount
    bool nominal;            // instruction_ns is not QEMU's, which has no fixed one
    bool without_idle;       // a halted vCPU gives no samples
} RecordingClock;

// Why a better sampler could not have served, so that no view recommends it.
typedef struct {
    const char *sampler; // NULL in the unused ones
    const char *reason;
} SamplerObstacle;

#define SETUP_MAX_OBSTACLES 8

// What one of a sample's values measures, such as "calls" in the unit "count".
typedef struct {
    const char *name;
    const char *unit;
} ValueType;

typedef struct {
    const char *sampler; // for display; views go by `stops_machine`
    const char *arch;
    QemuVersion qemu_version;
    Accelerator accelerator;
    Event event;
    const char *call_graph;
    const char *command_line; // qprof's own
    double frequency;         // as asked, on each vCPU
    bool stops_machine;       // QEMU was asked to stop for each sample, and chose where
    SamplerObstacle obstacles[SETUP_MAX_OBSTACLES];
    RecordingClock clock;
    // What each sample has beside its weight.
    ValueType more_values[SAMPLE_MORE_VALUES];
    uint32_t more_value_count;
    bool by_instructions; // for EVENT_CALLS: views weigh by those, unless told otherwise
    bool off_cpu;         // it has spans
} RecordingSetup;

// Sets the event, and the values that its samples have.
void setup_set_event(RecordingSetup *setup, Event event);

// False if there is no room. The strings are borrowed.
bool setup_add_obstacle(RecordingSetup *setup, const char *sampler, const char *reason);

// NULL if nothing is known against that sampler.
const char *setup_obstacle(const RecordingSetup *setup, const char *sampler);

// Totals since the start of sampling.
typedef struct {
    int64_t elapsed_ns; // without the time for which the guest's owner kept it paused
    int64_t paused_ns;  // by qprof
    uint64_t lost_samples;
} RecordingTotals;
