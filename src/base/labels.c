#include "base/labels.h"

#include <glib.h>
#include <string.h>

struct LabelPool {
    GStringChunk *texts;
    GHashTable *strings; // those in `texts`
    GHashTable *sets;
};

static guint hash_set(const void *data)
{
    const LabelSet *set = data;
    guint hash = 0;
    for (uint32_t i = 0; i < set->count; i++)
        hash = (hash * 31 + g_direct_hash(set->labels[i].key)) * 31 +
               g_direct_hash(set->labels[i].text);
    return hash;
}

static gboolean is_same_set(const void *first, const void *second)
{
    const LabelSet *a = first;
    const LabelSet *b = second;
    return a->count == b->count && memcmp(a->labels, b->labels, a->count * sizeof(Label)) == 0;
}

LabelPool *label_pool_new(void)
{
    LabelPool *pool = g_new(LabelPool, 1);
    *pool = (LabelPool){g_string_chunk_new(1024), g_hash_table_new(g_str_hash, g_str_equal),
                        g_hash_table_new_full(hash_set, is_same_set, g_free, NULL)};
    return pool;
}

void label_pool_free(LabelPool *pool)
{
    g_hash_table_unref(pool->sets);
    g_hash_table_unref(pool->strings);
    g_string_chunk_free(pool->texts);
    g_free(pool);
}

static const char *find_string(LabelPool *pool, const char *text)
{
    return g_hash_table_lookup(pool->strings, text);
}

static const char *intern_string(LabelPool *pool, const char *text)
{
    char *known = g_hash_table_lookup(pool->strings, text);
    if (!known)
        g_hash_table_add(pool->strings, known = g_string_chunk_insert(pool->texts, text));
    return known;
}

static LabelSet map_strings(LabelPool *pool, const LabelSet *set,
                            const char *(*map)(LabelPool *pool, const char *text))
{
    LabelSet wanted = {set->count};
    for (uint32_t i = 0; i < set->count; i++)
        wanted.labels[i] = (Label){map(pool, set->labels[i].key), map(pool, set->labels[i].text)};
    return wanted;
}

const LabelSet *label_pool_find(LabelPool *pool, const LabelSet *set)
{
    LabelSet wanted = map_strings(pool, set, find_string);
    return g_hash_table_lookup(pool->sets, &wanted);
}

const LabelSet *label_pool_intern(LabelPool *pool, const LabelSet *set)
{
    if (set->count == 0)
        return NULL;
    LabelSet wanted = map_strings(pool, set, intern_string);
    LabelSet *known = g_hash_table_lookup(pool->sets, &wanted);
    if (!known)
        g_hash_table_add(pool->sets, known = g_memdup2(&wanted, offsetof(LabelSet, labels) +
                                                                    set->count * sizeof(Label)));
    return known;
}

uint32_t label_pool_count(const LabelPool *pool)
{
    return g_hash_table_size(pool->sets);
}

const char *label_set_find(const LabelSet *set, const char *key)
{
    for (uint32_t i = 0; set && i < set->count; i++) {
        if (strcmp(set->labels[i].key, key) == 0)
            return set->labels[i].text;
    }
    return NULL;
}
