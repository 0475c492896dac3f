#include "object/image_spec.h"

static bool parse_offset(const char *text, uint64_t *offset)
{
    bool negative = *text == '-';
    text += negative || *text == '+';
    bool hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    guint64 magnitude = 0;
    if (!g_ascii_string_to_unsigned(hex ? text + 2 : text, hex ? 16 : 10, 0, G_MAXUINT64,
                                    &magnitude, NULL))
        return false;
    *offset = negative ? -magnitude : magnitude;
    return true;
}

bool image_spec_parse(const char *text, ImageSpec *spec, GError **error)
{
    *spec = (ImageSpec){0};
    const char *at = strrchr(text, '@');
    if (at && at > text && !g_file_test(text, G_FILE_TEST_EXISTS)) {
        g_autofree char *path = g_strndup(text, at - text);
        if (parse_offset(at + 1, &spec->offset)) {
            spec->has_offset = true;
            spec->path = g_steal_pointer(&path);
            return true;
        }
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return error_set(error, ERROR_USAGE,
                             "bad offset '%s' after %s: write a 64-bit number such as 0x200000, "
                             "-0x1000 or 4096, or leave it out and qprof finds it",
                             at + 1, path);
    }
    spec->path = g_strdup(text);
    return true;
}
