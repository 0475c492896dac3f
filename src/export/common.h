// What the formats share.
#pragma once

#include "export/export.h"

// What a number stands for. Unused parts stay zero.
typedef struct {
    uint64_t parts[3];
} Key;

// Gives distinct keys the numbers from 0 upward, and sums a weight for each.
typedef struct Numbering Numbering;

typedef struct {
    Key key;
    uint32_t number;
    uint32_t frame; // free for the caller: one of the frames that have this key
    uint64_t weight;
} Numbered;

Numbering *numbering_new(void);
void numbering_free(Numbering *numbering);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Numbering, numbering_free)

// Adds the key if it is new, which `added` then says. That may be NULL.
Numbered *numbering_get(Numbering *numbering, Key key, bool *added);
uint32_t numbering_count(const Numbering *numbering);
const Numbered *numbering_at(const Numbering *numbering, uint32_t number);

typedef enum {
    CODE_KERNEL,
    CODE_USER,
    CODE_INLINED,
    CODE_OTHER, // [cut] and [idle]
} CodeKind;

CodeKind export_code_kind(const SelectionFrame *frame);

// The name of the function's image, without its folder; "unknown" if it has none.
const char *export_image_name(const Selection *selection, uint32_t function);

// "samples" or "instructions".
const char *export_unit(const Profile *profile);

// The time that one sample stands for; 0 if instructions were counted.
int64_t export_period_ns(const Profile *profile);

// The selected samples of each vCPU, as lists in the order of time.
typedef struct {
    uint32_t *first; // by vCPU
    uint32_t *next;  // by sample
} CpuSamples;

#define CPU_SAMPLES_END UINT32_MAX

CpuSamples cpu_samples_new(const Selection *selection);
void cpu_samples_clear(CpuSamples *samples);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CpuSamples, cpu_samples_clear)

// With its quotes.
void export_json_string(const char *text, FILE *out);
