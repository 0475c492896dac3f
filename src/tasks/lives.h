// Threads and processes as they show from outside, with no knowledge of the guest's system.
//
// Stacks and page tables are reused, so each is cut into lives. A stack begins a new life when it
// shows another program or another entry function. Threads of one page table whose lives overlap in
// time are one process, since nothing is reused while its owner lives.
#pragma once

#include "tasks/evidence.h"

#define NO_LIFE UINT32_MAX

typedef struct {
    int64_t first_ns, last_ns;
    const char *space; // NULL for a kernel's own thread, and without an MMU
    bool user;
    uint32_t program;  // an image, or PROFILE_NO_IMAGE
    uint64_t images;   // as in Origin, of all its stacks
    uint32_t function; // its entry; UINT32_MAX if that is unknown, or a library's
    uint32_t root;     // its outermost function, or UINT32_MAX
    bool root_in_library;
    uint32_t process; // the life of its process's first thread
} Life;

typedef struct {
    GArray *lives;       // of Life
    uint32_t *of_sample; // an index in those, or NO_LIFE
} Lives;

Lives lives_find(const Profile *profile, const EvidenceTable *evidence);
void lives_clear(Lives *lives);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lives, lives_clear)

static inline Life *lives_at(const Lives *lives, uint32_t life)
{
    return &g_array_index(lives->lives, Life, life);
}
