// The dump: every vCPU's state and stack at one moment, with names and lines.
#pragma once

#include "base/error.h"
#include "placement/image_set.h"
#include "session/snapshot.h"
#include "tasks/tasks.h"

// A line of a stack. Its strings are not yet fit to print.
typedef struct {
    uint64_t address;
    SourceFrame source; // without a symbol, its function is NULL
    const char *bucket; // what to call it then
    const char *image;  // NULL if the code belongs to no file
    uint32_t image_index;
    uint64_t file_address;
    uint8_t flags;   // as a Frame's
    bool unreadable; // its code
    bool has_offset;
    bool has_symbol;
    uint64_t offset; // in the function
    bool inlined;
    bool interrupted; // the frames before it handle a trap
} DumpFrame;

typedef struct {
    uint32_t cpu;
    SampleKind kind;
    StackEnd end;
    uint32_t depth;               // without inlined functions
    GArray *frames;               // of DumpFrame, innermost first
    Fault fault;                  // its frame counts inlined functions too
    const Task *process, *thread; // NULL if they are not known
    const char *trap;             // the name of its kind; NULL for a parked vCPU
    const char *wait;             // for a thread that no vCPU runs, what it does instead; else NULL
} DumpCpu;

// What vCPUs are gathered by.
typedef enum {
    DUMP_BY_NOTHING,
    DUMP_BY_PROCESS,
    DUMP_BY_THREAD,
    DUMP_BY_TRAP,
} DumpKey;

typedef struct {
    const char *sampler;
    const char *arch;
    const char *qemu_version; // NULL if unknown
    const char *run_state;    // as QMP spells it
    int64_t paused_ns;        // by qprof
    ImageSet *images;
    GArray *cpus;     // of DumpCpu; NULL until the first is added
    bool has_threads; // the waiting ones were asked for; they come last among `cpus`
    DumpKey by;       // a row for each of these, in place of the stacks
    DumpKey group;    // each of these has its stacks together, and shares none with another
} Dump;

void dump_clear(Dump *dump);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Dump, dump_clear)

// Names a vCPU's frames. With `inlines`, inlined functions become frames of their own. The result
// lasts until the next call.
DumpCpu *dump_add_cpu(Dump *dump, const CpuSnapshot *snapshot, const Collector *collector,
                      bool inlines);

// The indices of the vCPUs that are alike with vCPU `first` by that key, itself included. NULL if
// an earlier one is among them. The caller frees the array.
GArray *dump_gather(const Dump *dump, guint first, DumpKey key);

// Whether a vCPU, other than a parked one, runs privileged code that belongs to no file.
bool dump_has_unplaced_code(const Dump *dump);

// "kernel", "user", "idle", "stuck" or "parked".
const char *dump_state_name(SampleKind kind);

// Sentences on what the fault's registers no longer show, or never did; NULL-ended.
char **dump_fault_notes(const DumpCpu *cpu);

// Why the stack ends short of its root, and what may help; NULL if it does not. The caller
// frees it.
char *dump_cut_reason(const Dump *dump, const DumpCpu *cpu);

typedef struct {
    bool full_names;
    bool colour;
    const char *folder; // paths within it are shown relative to it
} DumpStyle;

// These append to `out`.
void dump_text(const Dump *dump, const DumpStyle *style, GString *out);
void dump_json(const Dump *dump, GString *out);
