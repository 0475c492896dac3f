// QEMU's comma-separated option values, such as "socket,id=a,path=x,,y,server=on".
#pragma once

#include <stdbool.h>

// The items, with doubled commas made single. Free it with g_strfreev().
char **option_list_split(const char *list);

// The last value of a key, "on" for a bare key, or NULL. The caller frees it.
char *option_list_get(const char *list, const char *key);

bool option_list_is_on(const char *list, const char *key, bool fallback);

// A copy with its commas doubled. The caller frees it.
char *option_list_escape(const char *value);
