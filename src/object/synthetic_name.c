#include "object/synthetic_name.h"

#include <glib.h>
#include <inttypes.h>

char *synthetic_name(const char *path, uint64_t start)
{
    g_autofree char *file = g_path_get_basename(path);
    return g_strdup_printf("%s+0x%" PRIx64, file, start);
}

char *synthetic_name_without_start(const char *path)
{
    g_autofree char *file = g_path_get_basename(path);
    return g_strconcat(file, "+?", NULL);
}

bool name_is_synthetic(const char *name, uint64_t start)
{
    const char *plus = name ? strrchr(name, '+') : NULL;
    uint64_t stated = 0;
    return plus && g_str_has_prefix(plus, "+0x") &&
           g_ascii_string_to_unsigned(plus + 3, 16, 0, UINT64_MAX, &stated, NULL) &&
           stated == start;
}
