#include "host/file_walk.h"

#include <fts.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void add_once(GPtrArray *paths, GHashTable *seen, const char *path, const struct stat *file)
{
    const uint64_t identity[] = {file->st_dev, file->st_ino};
    if (S_ISREG(file->st_mode) && file->st_size > 0 &&
        g_hash_table_add(seen, g_bytes_new(identity, sizeof identity)))
        g_ptr_array_add(paths, g_strdup(path));
}

GPtrArray *file_walk(const char *const *folders, const atomic_bool *cancelled)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    FTS *walk =
        fts_open((char *const *)folders, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    if (!walk)
        return paths;
    for (const FTSENT *entry; !*cancelled && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F)
            add_once(paths, seen, entry->fts_path, entry->fts_statp);
        else if (entry->fts_info == FTS_SL)
            g_ptr_array_add(links, g_strdup(entry->fts_path));
    }
    fts_close(walk);
    for (guint i = 0; i < links->len; i++) {
        struct stat target;
        if (stat(links->pdata[i], &target) == 0)
            add_once(paths, seen, links->pdata[i], &target);
    }
    return paths;
}

bool file_is_same(const char *one, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
