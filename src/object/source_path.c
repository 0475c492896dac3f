#include "object/source_path.h"

#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// g_canonicalize_filename() would put the working folder before a relative path.
static char *normalise(const char *path)
{
    bool absolute = g_path_is_absolute(path);
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    for (char **part = parts; *part; part++) {
        bool is_parent = g_str_equal(*part, "..");
        if (is_parent && kept->len > 0 && !g_str_equal(kept->pdata[kept->len - 1], ".."))
            g_ptr_array_set_size(kept, (int)kept->len - 1);
        else if (is_parent ? !absolute : **part && !g_str_equal(*part, "."))
            g_ptr_array_add(kept, *part);
    }
    g_ptr_array_add(kept, NULL);
    g_autofree char *joined = g_strjoinv("/", (char **)kept->pdata);
    return g_strconcat(absolute ? "/" : "", joined, NULL);
}

// NASM gives its source's own folder, with a slash at the end, as the build folder. A source named
// src/boot.asm then has src twice. Returns NULL unless the file is found without the second.
static char *undo_doubled_folder(const char *build_folder, const char *path)
{
    if (!g_str_has_suffix(build_folder, "/") || g_file_test(path, G_FILE_TEST_EXISTS))
        return NULL;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *other = g_strconcat(build_folder, name, NULL);
    return g_file_test(other, G_FILE_TEST_EXISTS) ? normalise(other) : NULL;
}

char *source_path_join(const char *build_folder, const char *folder, const char *name)
{
    bool has_folder = folder && !g_path_is_absolute(name);
    g_autofree char *tail = g_build_filename(has_folder ? folder : "", name, NULL);

    // DWARF 5 lists the build folder among the others.
    const char *head = build_folder ? build_folder : "";
    bool complete =
        g_path_is_absolute(tail) || (g_str_has_prefix(tail, head) && tail[strlen(head)] == '/');
    g_autofree char *path = g_build_filename(complete ? "" : head, tail, NULL);
    char *undoubled = complete ? NULL : undo_doubled_folder(head, path);
    if (undoubled)
        return undoubled;
    g_autofree char *normal = normalise(path);
    if (!g_path_is_absolute(path) || !strstr(path, "/../") ||
        g_file_test(normal, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&normal);

    // After a symbolic link, `..` leads to the parent of its target.
    char *resolved = realpath(path, NULL);
    char *result = g_strdup(resolved ? resolved : normal);
    free(resolved);
    return result;
}
