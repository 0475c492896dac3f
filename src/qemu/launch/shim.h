// Stand-ins for qemu-system-*, first on a started script's PATH: links to qprof, which adds its
// flags and becomes the real QEMU.
#pragma once

#include "base/error.h"

// Whether qprof was run through such a link. Ask before anything else in main().
bool shim_is_invoked(const char *argv0);

// Becomes QEMU. Returns only if that fails, with false.
bool shim_main(char **argv, GError **error);

// Makes a link in `folder` for each QEMU on PATH, and returns the environment for the script.
// Free it with g_strfreev().
char **shim_install(const char *folder, GError **error);
