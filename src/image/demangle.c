#include "image/demangle.h"

#include <glib.h>
#include <libiberty/demangle.h>
#include <stdbool.h>

// libiberty gives up on names of over 1,024 characters, to protect its stack. Real kernels have
// longer ones, and a thread's stack has room for these.
#define MAX_UNLIMITED_LENGTH 8192

static bool starts_clone_suffix(const char *text)
{
    static const char *const kinds[] = {
        "part", "isra",   "constprop",   "cold",  "localalias",   "lto_priv",
        "llvm", "__uniq", "specialized", "clone", "argpromotion",
    };
    size_t length = strcspn(text, ".");
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strlen(kinds[i]) == length && strncmp(text, kinds[i], length) == 0)
            return true;
    }
    return false;
}

static void cut_suffixes(char *name)
{
    char *version = *name ? strchr(name + 1, '@') : NULL;
    if (version)
        *version = '\0';
    // Rust's legacy scheme spells `::` as `..`, and such a pair starts no suffix.
    for (char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot > name && dot[-1] != '.' && starts_clone_suffix(dot + 1)) {
            *dot = '\0';
            return;
        }
    }
}

char *demangle_symbol(const char *symbol)
{
    g_autofree char *name = g_strdup(symbol);
    cut_suffixes(name);
    int options = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI;
    if (g_str_has_prefix(name, "_Z") && strlen(name) <= MAX_UNLIMITED_LENGTH)
        options |= DMGL_NO_RECURSE_LIMIT;
    char *demangled = cplus_demangle(name, options);
    return demangled ? demangled : g_steal_pointer(&name);
}
