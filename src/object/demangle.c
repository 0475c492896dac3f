#include "object/demangle.h"

// Fedora has it at the top.
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif
#include <setjmp.h>

#include "object/clones.h"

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

// D's back reference is a Q and a distance in base 26, whose last digit is in lower case. Returns
// the distance, or 0 if it leads outside the name.
static size_t d_reference_distance(const char *name, size_t at)
{
    size_t distance = 0;
    const char *digit = name + at + 1;
    for (; g_ascii_isupper(*digit) && distance <= at; digit++)
        distance = distance * 26 + (*digit - 'A');
    distance = distance * 26 + (*digit - 'a');
    return g_ascii_islower(*digit) && distance <= at ? distance : 0;
}

// libiberty's demangler for D cannot be stopped, so the size is bounded beforehand. A reference to
// a type stands for at most all that lies between the two, and one to an identifier for its length.
static bool d_name_is_bounded(const char *name)
{
    size_t length = strlen(name);
    if (length > MAX_UNLIMITED_LENGTH)
        return false;
    g_autofree size_t *spelt = g_new0(size_t, length + 1); // by what lies before each position
    for (size_t at = 0; at < length; at++) {
        size_t target = at - (name[at] == 'Q' ? d_reference_distance(name, at) : 0);
        size_t size = spelt[at] - spelt[target];
        if (g_ascii_isdigit(name[target]))
            size = MIN(size, g_ascii_strtoull(name + target, NULL, 10));
        spelt[at + 1] = spelt[at] + 1 + size;
        if (spelt[at + 1] > MAX_DEMANGLED_BYTES)
            return false;
    }
    return true;
}

static char *demangle_d(const char *name)
{
    char *demangled = g_str_has_prefix(name, "_D") && d_name_is_bounded(name)
                          ? dlang_demangle(name, DMGL_DLANG | DMGL_PARAMS)
                          : NULL;
    char *copy = g_strdup(demangled);
    free(demangled);
    return copy;
}

char *demangle_symbol(const char *symbol)
{
    g_autofree char *name = g_strndup(symbol, clone_base_length(symbol));
    char *d_name = demangle_d(name);
    if (d_name)
        return d_name;
    int options = DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI;
    if (g_str_has_prefix(name, "_Z") && strlen(name) <= MAX_UNLIMITED_LENGTH)
        options |= DMGL_NO_RECURSE_LIMIT;
    g_autoptr(GString) text = g_string_new(NULL);
    // Rust's older names are valid C++ names too.
    bool demangled = demangle_with(rust_demangle_callback, name, options, text) ||
                     demangle_with(cplus_demangle_v3_callback, name, options, text);
    return demangled ? g_strdup(text->str) : g_steal_pointer(&name);
}
