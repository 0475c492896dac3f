#include "shadow/paths.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

#define SLOT_BITS 22
#define MIXER UINT64_C(0x9e3779b97f4a7c15)
// The rest is kept for paths of one link, so that callers stay known.
#define MAX_LONG_PATHS (CALL_MAX_PATHS / 8 * 7)

// qprof can write to the channel, so nothing is read back from it.
struct CallPaths {
    pthread_mutex_t lock;
    CallChannel *channel;
    CodeCache *code_cache;
    GHashTable *owners; // a CallOwner, to its number
    uint32_t count;
    CallPath paths[CALL_MAX_PATHS];
    uint32_t slots[1U << SLOT_BITS];
};

static guint hash_owner(gconstpointer key)
{
    const CallOwner *owner = key;
    return (owner->space + owner->stack + owner->task.thread_id) * MIXER >> 32;
}

static gboolean same_owner(gconstpointer a, gconstpointer b)
{
    return memcmp(a, b, sizeof(CallOwner)) == 0;
}

CallPaths *call_paths_new(CallChannel *channel, CodeCache *code_cache)
{
    CallPaths *paths = g_try_new0(CallPaths, 1);
    if (!paths)
        return NULL;
    pthread_mutex_init(&paths->lock, NULL);
    paths->channel = channel;
    paths->code_cache = code_cache;
    paths->owners = g_hash_table_new_full(hash_owner, same_owner, g_free, NULL);
    paths->count = PATH_FIRST;
    return paths;
}

void call_paths_free(CallPaths *paths)
{
    g_hash_table_unref(paths->owners);
    pthread_mutex_destroy(&paths->lock);
    g_free(paths);
}

// 0 if it is new and there are `limit` already.
static uint32_t intern(CallPaths *paths, CallPath path, uint32_t limit)
{
    uint32_t slot = ((uint64_t)path.outer << 32 | path.link) * MIXER >> (64 - SLOT_BITS);
    for (; paths->slots[slot]; slot = (slot + 1) % G_N_ELEMENTS(paths->slots)) {
        const CallPath *known = &paths->paths[paths->slots[slot]];
        if (known->outer == path.outer && known->link == path.link)
            return paths->slots[slot];
    }
    if (paths->count >= limit)
        return 0;
    paths->channel->paths[paths->count] = paths->paths[paths->count] = path;
    return paths->slots[slot] = paths->count++;
}

uint32_t call_paths_extend(CallPaths *paths, uint32_t outer, uint32_t link)
{
    pthread_mutex_lock(&paths->lock);
    uint32_t id = intern(paths, (CallPath){outer, link}, MAX_LONG_PATHS);
    if (!id) {
        code_cache_note_limit(paths->code_cache, LIMIT_PATHS);
        id = intern(paths, (CallPath){PATH_TOO_DEEP, link}, CALL_MAX_PATHS);
    }
    pthread_mutex_unlock(&paths->lock);
    return id ? id : PATH_TOO_DEEP;
}

uint32_t call_paths_owner(CallPaths *paths, const CallOwner *owner)
{
    pthread_mutex_lock(&paths->lock);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(paths->owners, owner));
    uint32_t next = g_hash_table_size(paths->owners) + 1;
    if (!id && next < CALL_MAX_OWNERS) {
        id = next;
        paths->channel->owners[id] = *owner;
        g_hash_table_insert(paths->owners, g_memdup2(owner, sizeof *owner), GUINT_TO_POINTER(id));
    } else if (!id) {
        code_cache_note_limit(paths->code_cache, LIMIT_TASKS);
    }
    pthread_mutex_unlock(&paths->lock);
    return id;
}
