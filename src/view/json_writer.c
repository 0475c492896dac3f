#include "view/json_writer.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/error.h"

// Unlike GLib, json-c carries on when it runs out of memory, and leaves things out.
static void require_memory(bool got)
{
    if (!got)
        error_out_of_memory();
}

// NULL stands for null.
static void attach(json_object *parent, const char *key, json_object *value)
{
    require_memory(parent && (key ? json_object_object_add(parent, key, value)
                                  : json_object_array_add(parent, value)) == 0);
}

static json_object *add(json_object *parent, const char *key, json_object *value)
{
    require_memory(value != NULL);
    attach(parent, key, value);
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
    if (text)
        add(parent, key, json_object_new_string(text));
    else
        attach(parent, key, NULL);
}

void json_add_count(json_object *parent, const char *key, uint64_t count)
{
    add(parent, key, json_object_new_uint64(count));
}

void json_add_id(json_object *parent, const char *key, int64_t id)
{
    if (id < 0)
        json_add_text(parent, key, NULL);
    else
        json_add_count(parent, key, (uint64_t)id);
}

void json_add_flag(json_object *parent, const char *key, bool flag)
{
    add(parent, key, json_object_new_boolean(flag));
}

void json_add_real(json_object *parent, const char *key, double value)
{
    if (!isfinite(value)) {
        attach(parent, key, NULL);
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

void json_add_address_or_null(json_object *parent, const char *key, bool known, uint64_t address)
{
    if (known)
        json_add_address(parent, key, address);
    else
        attach(parent, key, NULL);
}

void json_add_texts(json_object *parent, const char *key, const char *const *texts)
{
    json_object *array = json_add_array(parent, key);
    for (; texts && *texts; texts++)
        json_add_text(array, NULL, *texts);
}

static const char *text_in_style(json_object *value, int style)
{
    errno = 0;
    const char *text =
        json_object_to_json_string_ext(value, style | JSON_C_TO_STRING_NOSLASHESCAPE);
    require_memory(value && text && errno != ENOMEM && errno != EFBIG);
    return text;
}

const char *json_text(json_object *value)
{
    return text_in_style(value, JSON_C_TO_STRING_PLAIN);
}

void json_finish(json_object *root, GString *out)
{
    g_string_append(out, text_in_style(root, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED));
    g_string_append_c(out, '\n');
    json_object_put(root);
}
