// The places in a vCPU's object that may hold one field. The true place matches at every stop, so
// it is always among them; each stop rules out others. All vCPUs share the offsets.
#pragma once

#include "arch/field_table.h"
#include "qemu/vcpu/cpu_report.h"

#define FIELD_MAX_CELLS 32

// One register of a field.
typedef struct {
    char keys[2][16];
    uint8_t words; // its offset is so many words
    uint8_t extra; // and bytes
    uint8_t bytes;
    uint64_t loose;
    int raw; // its index in the Arch table, or -1
} Cell;

typedef struct {
    uint16_t offset; // from the anchor
    uint8_t word;    // how wide QEMU keeps a word, if it is there
} Candidate;

typedef struct {
    const FieldSpec *spec;
    Cell cells[FIELD_MAX_CELLS];
    unsigned cell_count;
    unsigned word_bytes;
    GArray *candidates; // by offset
    unsigned stops;     // at which it has matched, since it last failed to
    unsigned failures;
    uint64_t bits_seen;
    bool reported; // QEMU has such a register
} Field;

void field_init(Field *field, const FieldSpec *spec, const Arch *arch);
void field_clear(Field *field);

// The candidates that also fit these reports of one stop; NULL if none of them shows the field.
GArray *field_survivors(const Field *field, const GPtrArray *reports);

// Takes over the survivors. If there are none, the field starts afresh a few times.
void field_narrow(Field *field, GArray *survivors, const GPtrArray *reports);

unsigned field_cell_offset(const Cell *cell, Candidate candidate);

// The offset just behind the registers that the CPU has.
unsigned field_end(const Field *field, Candidate candidate);
