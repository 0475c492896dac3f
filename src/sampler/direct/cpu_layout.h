// What the stops so far have shown of where a vCPU's object keeps its state.
#pragma once

#include <sys/uio.h>

#include "arch/field_table.h"
#include "qemu/vcpu/cpu_report.h"

typedef struct CpuLayout CpuLayout;

#define CPU_FINDER_MAX_RANGES 8
#define CPU_FINDER_MAX_BYTES 16384

// What to read of QEMU's process for one vCPU. The first range holds the stack pointer and the pc.
// There may be none while nothing is proved.
typedef struct {
    uint32_t index; // QEMU's cpu-index
    pid_t thread;   // the host thread that runs it, which other vCPUs may share
    struct iovec ranges[CPU_FINDER_MAX_RANGES];
    unsigned range_count;
    size_t bytes; // of all ranges, at most CPU_FINDER_MAX_BYTES
} CpuPlace;

CpuLayout *cpu_layout_new(const Arch *arch, const FieldTable *table);
void cpu_layout_free(CpuLayout *layout);

// Takes in the reports of one stop. If no place fits a register that every sample needs, it
// learns nothing and returns that register's name.
const char *cpu_layout_learn(CpuLayout *layout, const GPtrArray *reports);

// The name of such a register that is not yet proved, or NULL.
const char *cpu_layout_unproved(const CpuLayout *layout);

// Sets the ranges and their size.
void cpu_layout_place(const CpuLayout *layout, uint64_t anchor, CpuPlace *place);

// `bytes` are a place's ranges, end to end. False while the vCPU's pc or mode is not yet proved, as
// in a guest's first moments: take no sample then. Sets *doubted if a stop may settle something;
// see cpu_finder_note_doubt(). `physical` is read only to tell a privilege that is still in
// doubt.
bool cpu_layout_decode(const CpuLayout *layout, const uint8_t *bytes, Memory *physical,
                       CpuState *state, bool *doubted);

// Fills cpu_layout_size() bytes with a copy that serves cpu_layout_decode() alone, in this process
// or one forked from it. It needs no freeing.
void cpu_layout_copy_for_reading(const CpuLayout *layout, CpuLayout *copy);
size_t cpu_layout_size(void);
