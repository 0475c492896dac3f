// Reads the records of each type into a profile, for profile_load().
#pragma once

#include "profile/store.h"
#include "recording/piece.h"

typedef struct {
    const char *raw;
    const char *printable;
    bool warned; // it has been added as a warning
} LoadedString;

typedef struct {
    Profile *profile;
    ProfileStore *store;
    GArray *strings;       // of LoadedString, by id
    GArray *cpu_times_ns;  // of int64_t: each vCPU's latest sample
    GPtrArray *cpu_labels; // the LabelSet of each vCPU's next samples
    GPtrArray *label_sets; // each that was given in full
    GPtrArray *run_labels; // the LabelSet of each span that is a run; its `sample` is the index
    uint32_t record_counts[PIECE_TYPE_COUNT];
    uint64_t address; // of the previous location
    uint64_t time_us; // of the previous sample
    uint64_t span_ns; // the start of the previous span
    uint64_t total_weight;
    uint64_t more_totals[SAMPLE_MORE_VALUES];
    int64_t latest_ns;           // among all samples
    int64_t latest_at_totals_ns; // when the totals were last given
    bool has_setup;
    const char *excess; // what was over a limit, or NULL
} Loader;

// Loads the records of one piece. False at the first that is damaged or over a limit.
bool load_records(Loader *loader, PieceType type, Cursor *records);
