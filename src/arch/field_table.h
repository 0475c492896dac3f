// What the direct sampler looks for in a vCPU's object. A port's table says which registers lie
// together and near what; where they are is left to the match.
#pragma once

#include "arch/arch.h"

// How much memory is taken from an object's anchor on. The registers lie behind QEMU's TLB.
#define CPU_WINDOW_BYTES (32 * 1024)

// How to choose among the places that have matched at every stop.
typedef enum {
    PICK_AGREED,  // all must hold the same value; unknown for as long as it has only been 0
    PICK_WATCHED, // all that hold a possible value must hold the same, also if it has been 0
    PICK_ONLY,    // there must be just one
    PICK_NEAREST, // the first, once it has been other than 0
    PICK_NEXT,    // the first
} Pick;

// What a sample loses while the field is in doubt.
typedef enum {
    NEED_OPTIONAL, // that register
    NEED_TRANSLATION,
    NEED_UNWINDING,
    NEED_PRIVILEGE, // nothing, if the page tables tell it
    NEED_HALT,
    NEED_MODE,   // everything
    NEED_ALWAYS, // everything, and the match is wrong if no place fits
} Need;

// Fields that others are near to stand first in each table, in this order.
enum {
    FIELD_GENERAL,
    FIELD_SECOND,
    FIELD_THIRD,
    FIELD_ANCHOR = 0xff
};

typedef struct {
    const char *keys; // of consecutive words; "A|B" are two spellings, and "-" is a gap
    Pick pick;
    Need need;
    uint8_t near;        // the field whose end it follows
    int reach;           // by at most so many bytes; if negative, it precedes that field
    uint8_t bytes;       // 0 for the CPU's word, which QEMU may keep in 64 bits
    bool segments;       // each key is a segment: selector, base, limit and flags
    bool narrow;         // counts only while the field FieldTable.wide_key is 0
    bool starts_env;     // the env of cpu_env.h begins with it
    uint64_t part;       // the bits of the register that are kept here; 0 for all
    uint8_t shift;       // and how far down they are moved
    uint64_t loose;      // bits that may differ from the report
    uint64_t impossible; // bits that are never set
    uint64_t enabling;   // a value other than 0 has one of these bits, or does not matter
    uint64_t gate;       // bits that bring other fields into use
} FieldSpec;

#define GENERAL_FIELD(names)                                          \
    {                                                                 \
        names, PICK_ONLY, NEED_ALWAYS, FIELD_ANCHOR, CPU_WINDOW_BYTES \
    }
#define HALTED_FIELD                                                                      \
    {                                                                                     \
        "HLT", PICK_WATCHED, NEED_HALT, FIELD_ANCHOR, 1152, 4, .impossible = ~UINT64_C(1) \
    }

typedef struct FieldTable {
    const FieldSpec *fields; // the last has no keys
    bool wants_gdb;          // the dump lacks something
    unsigned fresh_since[2]; // the first QEMU whose blocks store the pc as they end
    // If no sample can do without the system block of cpu_env.h: the dump's key for a register in
    // it.
    const char *system_key;
    // The key of the field that is 1 while a 64-bit CPU runs 64-bit code. The dump does not show
    // that field, but has `wide_proof` just then. Both may be NULL.
    const char *wide_key;
    const char *wide_proof;
    // The table for those CPUs of the Arch whose gdbstub has the register so named. May be NULL.
    const struct FieldTable *variant;
    const char *variant_register;
} FieldTable;
