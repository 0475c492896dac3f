#include "view/json_writer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

static json_object *add(json_object *parent, const char *key, json_object *value)
{
    if (key)
        json_object_object_add(parent, key, value);
    else
        json_object_array_add(parent, value);
    return value;
}

json_object *json_add_object(json_object *parent, const char *key)
{
    return add(parent, key, json_object_new_object());
}

json_object *json_add_array(json_object *parent, const char *key)
{
    return add(parent, key, json_object_new_array());
}

void json_add_text(json_object *parent, const char *key, const char *text)
{
    add(parent, key, text ? json_object_new_string(text) : NULL);
}

void json_add_count(json_object *parent, const char *key, uint64_t count)
{
    add(parent, key, json_object_new_uint64(count));
}

void json_add_flag(json_object *parent, const char *key, bool flag)
{
    add(parent, key, json_object_new_boolean(flag));
}

void json_add_real(json_object *parent, const char *key, double value)
{
    if (!isfinite(value)) {
        add(parent, key, NULL);
        return;
    }
    char text[DBL_MAX_10_EXP + 16];
    size_t length = strlen(g_ascii_formatd(text, sizeof text, "%.6f", value));
    while (text[length - 1] == '0' && text[length - 2] != '.')
        text[--length] = '\0';
    add(parent, key, json_object_new_double_s(value, text));
}

void json_add_address(json_object *parent, const char *key, uint64_t address)
{
    g_autofree char *text = g_strdup_printf("0x%" PRIx64, address);
    json_add_text(parent, key, text);
}

void json_finish(json_object *root, GString *out)
{
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    g_string_append(out, json_object_to_json_string_ext(root, style));
    g_string_append_c(out, '\n');
    json_object_put(root);
}
