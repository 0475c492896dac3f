// What the labels and the code of a profile say, in the forms that its tasks are worked out from.
#pragma once

#include "arch/isa.h"
#include "profile/numbering.h"
#include "profile/profile.h"

// A set of labels, taken apart. Equal strings are equal pointers, and NULL where a label is
// missing.
typedef struct {
    const char *space, *stack;
    const char *task, *thread_name, *thread_id, *process_name, *process_id;
    TrapCause cause;
} Evidence;

static inline bool evidence_names_task(const Evidence *evidence)
{
    return evidence->thread_name || evidence->thread_id;
}

// Stands for the thread that the guest names, under one name.
static inline Key evidence_task_key(const Evidence *told)
{
    return (Key){{(uintptr_t)told->thread_id, (uintptr_t)told->task, (uintptr_t)told->thread_name}};
}

typedef struct {
    GArray *sets;        // of Evidence; the first is for samples without labels
    uint32_t *of_sample; // an index in those
} EvidenceTable;

EvidenceTable evidence_read(const Profile *profile);
void evidence_clear(EvidenceTable *table);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(EvidenceTable, evidence_clear)

static inline const Evidence *evidence_of(const EvidenceTable *table, size_t sample)
{
    return &g_array_index(table->sets, Evidence, table->of_sample[sample]);
}

// The one page of code that the recording has for a location.
typedef struct {
    Memory memory;
    const CodePage *page; // or NULL
    uint64_t address;     // the location's, in that page
    Isa isa;
} LocationCode;

LocationCode evidence_code(const Profile *profile, uint32_t location);

static inline const ProfileLocation *evidence_location(const Profile *profile, uint32_t stack)
{
    return &profile->locations[profile->stacks[stack].location];
}

static inline uint32_t evidence_function(const Profile *profile, uint32_t stack)
{
    return profile_real_line(evidence_location(profile, stack))->function;
}

// Whether the stack's innermost frame is the entry stub of a trap that struck its caller.
static inline bool evidence_enters_trap(const Profile *profile, uint32_t stack)
{
    uint32_t caller = profile->stacks[stack].caller;
    return caller != PROFILE_EMPTY_STACK &&
           !(evidence_location(profile, caller)->frame.flags & FRAME_RETURN);
}
