// The selected samples of each vCPU, as lists in the order of time.
#pragma once

#include "selection/selection.h"

typedef struct {
    uint32_t *first; // by vCPU
    uint32_t *next;  // by sample
} CpuSamples;

#define CPU_SAMPLES_END UINT32_MAX

CpuSamples cpu_samples_new(const Selection *selection);
void cpu_samples_clear(CpuSamples *samples);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CpuSamples, cpu_samples_clear)
