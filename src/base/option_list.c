#include "base/option_list.h"

#include <glib.h>

char **option_list_split(const char *list)
{
    GPtrArray *items = g_ptr_array_new();
    GString *item = g_string_new(NULL);
    for (const char *at = list; *at; at++) {
        if (at[0] != ',') {
            g_string_append_c(item, *at);
        } else if (at[1] == ',') {
            g_string_append_c(item, *at++);
        } else {
            g_ptr_array_add(items, g_strdup(item->str));
            g_string_truncate(item, 0);
        }
    }
    g_ptr_array_add(items, g_string_free(item, false));
    g_ptr_array_add(items, NULL);
    return (char **)g_ptr_array_free(items, false);
}

char *option_list_get(const char *list, const char *key)
{
    g_auto(GStrv) items = option_list_split(list);
    size_t length = strlen(key);
    const char *value = NULL;
    for (char **item = items; *item; item++) {
        if (g_str_equal(*item, key))
            value = "on";
        else if (g_str_has_prefix(*item, key) && (*item)[length] == '=')
            value = *item + length + 1;
    }
    return g_strdup(value);
}

bool option_list_is_on(const char *list, const char *key, bool fallback)
{
    static const char *const ways_to_say_on[] = {"on", "yes", "true", "y", NULL};
    g_autofree char *value = option_list_get(list, key);
    return value ? g_strv_contains(ways_to_say_on, value) : fallback;
}

char *option_list_escape(const char *value)
{
    GString *escaped = g_string_new(value);
    g_string_replace(escaped, ",", ",,", 0);
    return g_string_free(escaped, false);
}
