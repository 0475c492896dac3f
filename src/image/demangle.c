#include "image/demangle.h"

#include <libiberty/demangle.h>

#include "image/clones.h"

// libiberty gives up on names of over 1,024 characters, to protect its stack. Real kernels have
// longer ones, and a thread's stack has room for these.
#define MAX_UNLIMITED_LENGTH 8192

char *demangle_symbol(const char *symbol)
{
    g_autofree char *name = g_strndup(symbol, clone_base_length(symbol));
    int options = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI;
    if (g_str_has_prefix(name, "_Z") && strlen(name) <= MAX_UNLIMITED_LENGTH)
        options |= DMGL_NO_RECURSE_LIMIT;
    char *demangled = cplus_demangle(name, options);
    return demangled ? demangled : g_steal_pointer(&name);
}
