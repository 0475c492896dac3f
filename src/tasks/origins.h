// Where each stack of a profile comes from: its program, and the functions that its thread may have
// begun in.
//
// A thread's entry function is the outermost, or one that start-up code calls through a pointer, as
// `start_thread` and `kthread` do. So the candidates form a tree, whose roots are outermost
// functions and whose other nodes are functions that were called through a pointer, near the outer
// end.
#pragma once

#include "profile/numbering.h"
#include "profile/profile.h"

#define NO_ENTRY UINT32_MAX

typedef struct {
    uint32_t function;
    uint32_t parent; // or NO_ENTRY
    uint32_t root;
    bool in_library;
} Entry;

typedef struct {
    uint32_t program; // the outermost image of user code that is no library, or PROFILE_NO_IMAGE
    uint32_t entry;   // the innermost candidate; NO_ENTRY unless the stack is whole
    uint64_t images;  // of its user code: a bit for each, which some may share
    bool user;        // its outermost frame is
} Origin;

typedef struct {
    Origin *of_stack;
    GArray *entries; // of Entry; a parent comes before its children
} Origins;

Origins origins_find(const Profile *profile);
void origins_clear(Origins *origins);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Origins, origins_clear)

// Whether the code shows that the stack's innermost function was not its caller's direct target.
bool origins_called_indirectly(const Profile *profile, uint32_t stack);

static inline const Entry *origins_entry(const Origins *origins, uint32_t entry)
{
    return &g_array_index(origins->entries, Entry, entry);
}
