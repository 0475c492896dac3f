// What the stops so far have shown of where a vCPU's object keeps its state.
#pragma once

#include "direct/cpu_finder.h"
#include "direct/cpu_report.h"
#include "direct/field_table.h"

typedef struct CpuLayout CpuLayout;

CpuLayout *cpu_layout_new(const Arch *arch, const FieldTable *table);
void cpu_layout_free(CpuLayout *layout);

// Takes in the reports of one stop. If no place fits a register that every sample needs, it
// learns nothing and returns that register's name.
const char *cpu_layout_learn(CpuLayout *layout, const GPtrArray *reports);

// The name of such a register that is not yet proved, or NULL.
const char *cpu_layout_unproved(const CpuLayout *layout);

// Sets the ranges and their size.
void cpu_layout_place(const CpuLayout *layout, uint64_t anchor, CpuPlace *place);

typedef struct {
    RawRegisters all;  // with 0 for what QEMU has but is not known
    RawRegisters sure; // without that
    uint32_t doubts;   // a bit for each Need
    bool halted;
} CpuReading;

// `bytes` are a place's ranges, end to end.
void cpu_layout_read(const CpuLayout *layout, const uint8_t *bytes, CpuReading *reading);

// Adds the banked registers of 32-bit Arm to a state from those bytes, if they are proved.
void cpu_layout_add_banks(const CpuLayout *layout, const uint8_t *bytes, CpuState *state);
