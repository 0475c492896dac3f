// Stops the guest once, to take what QEMU says of each vCPU and the memory that must hold it.
#pragma once

#include "arch/field_table.h"
#include "qemu/vcpu/cpu_object.h"

typedef struct {
    uint64_t value;
    unsigned bytes; // how much of the register QEMU showed
} Reported;

typedef struct {
    // Of Reported, by dump key or gdb name. "KEY:2" is the third number after a key. "HLT" is the
    // halt state, and FieldTable.wide_key is there too.
    GHashTable *values;
    RawRegisters raw; // the same, as far as the Arch table names it
    uint8_t window[CPU_WINDOW_BYTES];
} CpuReport;

// An array of CpuReport pointers, in the order of `objects`. With `use_gdb` it also asks guest->gdb
// for the registers of `arch`. A paused guest stays paused.
GPtrArray *cpu_reports_take(Guest *guest, const Arch *arch, const GArray *objects, bool use_gdb,
                            int64_t *paused_ns, GError **error);
