#include "profile/numbering.h"

#include <string.h>

struct Numbering {
    GHashTable *by_key;
    GPtrArray *entries;
};

static guint hash_key(gconstpointer pointer)
{
    const Key *key = pointer;
    uint64_t hash = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(key->parts); i++)
        hash = (hash ^ key->parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static gboolean keys_equal(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(Key)) == 0;
}

Numbering *numbering_new(void)
{
    Numbering *numbering = g_new(Numbering, 1);
    numbering->by_key = g_hash_table_new(hash_key, keys_equal);
    numbering->entries = g_ptr_array_new_with_free_func(g_free);
    return numbering;
}

void numbering_free(Numbering *numbering)
{
    g_hash_table_unref(numbering->by_key);
    g_ptr_array_unref(numbering->entries);
    g_free(numbering);
}

Numbered *numbering_get(Numbering *numbering, Key key, bool *added)
{
    Numbered *entry = g_hash_table_lookup(numbering->by_key, &key);
    if (added)
        *added = !entry;
    if (!entry) {
        entry = g_new(Numbered, 1);
        *entry = (Numbered){.key = key, .number = numbering->entries->len};
        g_ptr_array_add(numbering->entries, entry);
        g_hash_table_add(numbering->by_key, entry);
    }
    return entry;
}

const Numbered *numbering_find(const Numbering *numbering, Key key)
{
    return g_hash_table_lookup(numbering->by_key, &key);
}

uint32_t numbering_count(const Numbering *numbering)
{
    return numbering->entries->len;
}

const Numbered *numbering_at(const Numbering *numbering, uint32_t number)
{
    return g_ptr_array_index(numbering->entries, number);
}

GPtrArray *numbering_sorted(const Numbering *numbering, GCompareFunc compare)
{
    GPtrArray *sorted = g_ptr_array_new();
    g_ptr_array_extend(sorted, numbering->entries, NULL, NULL);
    g_ptr_array_sort(sorted, compare);
    return sorted;
}
