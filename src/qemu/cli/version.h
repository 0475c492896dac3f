// Compares QEMU's versions.
#pragma once

#include <glib.h>
#include <stdbool.h>

// `version` is as in "10.0.2". One that is NULL or has no number counts as the oldest.
static inline bool qemu_version_at_least(const char *version, unsigned major, unsigned minor)
{
    char *rest;
    guint64 its_major = g_ascii_strtoull(version ? version : "", &rest, 10);
    guint64 its_minor = *rest == '.' ? g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    return its_major > major || (its_major == major && its_minor >= minor);
}
