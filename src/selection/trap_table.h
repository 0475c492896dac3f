// A selection's weight by kind of trap, and within each kind by entry and handler.
//
// The handler is the first function that tells the traps of one entry apart, such as sys_read. It
// is found from the code and the stacks, with no knowledge of any kernel's names.
#pragma once

#include "selection/selection.h"

#define TRAP_NO_FUNCTION UINT32_MAX

// A halted vCPU is in no trap that takes time, so it has a kind of its own here.
#define TRAP_IDLE TRAP_KIND_COUNT
#define TRAP_TABLE_KINDS (TRAP_IDLE + 1)

typedef struct {
    unsigned kind;
    uint32_t entry;   // a function; TRAP_NO_FUNCTION where the stack does not reach it
    uint32_t handler; // TRAP_NO_FUNCTION for the code on the way from the entry to the handlers
    uint64_t weight;
} TrapRow;

typedef struct {
    uint64_t weights[TRAP_TABLE_KINDS];
    // Of TrapRow, heaviest first whatever the kind. User code, idle time and what is not known to
    // be in a trap have none.
    GArray *rows;
} TrapTable;

TrapTable trap_table_make(const Selection *selection);
void trap_table_clear(TrapTable *table);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TrapTable, trap_table_clear)

// A TrapKind, or TRAP_IDLE.
unsigned trap_table_kind_of(const Profile *profile, const Tasks *tasks, size_t sample);

const char *trap_table_kind_name(unsigned kind);

// The kinds to show, in their order. Five always are, so that any two tables can be set side by
// side. Returns how many there are.
unsigned trap_table_list_kinds(const TrapTable *table, unsigned kinds[TRAP_TABLE_KINDS]);
