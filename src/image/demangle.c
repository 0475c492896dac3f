#include "image/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>

#include "image/clones.h"

// libiberty gives up on names of over 1,024 characters, to protect its stack. Real kernels have
// longer ones, and a thread's stack has room for these.
#define MAX_UNLIMITED_LENGTH 8192
// A name may refer to its own parts, so a short one can spell gigabytes.
#define MAX_DEMANGLED_BYTES (1U << 20)

typedef int Demangler(const char *name, int options, demangle_callbackref take, void *context);

typedef struct {
    GString *text;
    jmp_buf overflow;
} Output;

static void take_part(const char *part, size_t size, void *context)
{
    Output *output = context;
    // A demangler has no other way to be stopped. It keeps its state on the stack.
    if (output->text->len + size > MAX_DEMANGLED_BYTES)
        longjmp(output->overflow, 1);
    g_string_append_len(output->text, part, (gssize)size);
}

static bool demangle_with(Demangler *demangler, const char *name, int options, GString *text)
{
    Output output = {g_string_truncate(text, 0)};
    if (setjmp(output.overflow))
        return false;
    return demangler(name, options, take_part, &output);
}

char *demangle_symbol(const char *symbol)
{
    g_autofree char *name = g_strndup(symbol, clone_base_length(symbol));
    int options = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI;
    if (g_str_has_prefix(name, "_Z") && strlen(name) <= MAX_UNLIMITED_LENGTH)
        options |= DMGL_NO_RECURSE_LIMIT;
    g_autoptr(GString) text = g_string_new(NULL);
    // Rust's older names are valid C++ names too.
    bool demangled = demangle_with(rust_demangle_callback, name, options, text) ||
                     demangle_with(cplus_demangle_v3_callback, name, options, text);
    return demangled ? g_strdup(text->str) : g_steal_pointer(&name);
}
