#include "object/clones.h"

static bool starts_clone_suffix(const char *text)
{
    static const char *const kinds[] = {
        "isra",
        "constprop",
        "cold",
        "localalias",
        "lto_priv",
        "llvm",
        "__uniq",
        "specialized",
        "argpromotion",
        // Blocks in sections of their own, and the landing pads.
        "__part",
        "eh",
        // The bodies of parallel loops, and vector versions.
        "_omp_fn",
        "_omp_cpyfn",
        "_loopfn",
        "omp_outlined",
        "omp_outlined_debug__",
        "simdclone",
        // What clang's control-flow integrity makes.
        "cfi",
        "cfi_jt",
    };
    size_t length = strcspn(text, ".@");
    // These two are common names too, but a compiler numbers them.
    if (g_str_has_prefix(text, "part.") || g_str_has_prefix(text, "clone."))
        return g_ascii_isdigit(text[length + 1]);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (strlen(kinds[i]) == length && strncmp(text, kinds[i], length) == 0)
            return true;
    }
    return false;
}

// The length of a mangled C++, Rust or D name, which no dot is part of; or 0 for another name.
static size_t mangled_length(const char *symbol)
{
    if (symbol[0] != '_' ||
        !(symbol[1] == 'Z' || (symbol[1] == 'R' && g_ascii_isupper(symbol[2])) ||
          (symbol[1] == 'D' && g_ascii_isdigit(symbol[2]))))
        return 0;
    // Rust's legacy scheme is the exception. It spells `::` as `..`, and ends in a hash.
    const size_t hash_length = strlen("17h0123456789abcdefE");
    size_t length = strcspn(symbol, ".@");
    for (const char *hash = symbol + length; (hash = strstr(hash, "17h")); hash++) {
        if (strnlen(hash, hash_length) == hash_length && hash[hash_length - 1] == 'E')
            return hash + hash_length - symbol;
    }
    return length;
}

size_t clone_base_length(const char *symbol)
{
    size_t mangled = mangled_length(symbol);
    if (mangled > 0)
        return mangled;
    // The @ in a NASM macro's label begins no symbol version.
    if (g_str_has_prefix(symbol, "..@"))
        return strlen(symbol);
    size_t length = *symbol != '\0';
    for (;; length++) {
        length += strcspn(symbol + length, ".@");
        // Go and Zig join scopes with dots, so only a known suffix is taken for one.
        if (symbol[length] != '.' || starts_clone_suffix(symbol + length + 1))
            return length;
    }
}

static bool is_clone(const RawSymbol *symbol)
{
    return symbol->name[clone_base_length(symbol->name)] == '.';
}

static guint hash_base_name(const void *name)
{
    guint hash = 0;
    for (size_t i = clone_base_length(name); i-- > 0;)
        hash = hash * 33 + ((const uint8_t *)name)[i];
    return hash;
}

static gboolean base_names_equal(const void *a, const void *b)
{
    size_t length = clone_base_length(a);
    return length == clone_base_length(b) && memcmp(a, b, length) == 0;
}

// Static functions share names, so a relative from the same source file comes first.
static const RawSymbol *choose_origin(const RawSymbol *clone, const GPtrArray *family)
{
    const RawSymbol *first_clone = clone;
    const RawSymbol *original = NULL;
    bool several_originals = false;
    for (unsigned i = 0; i < family->len; i++) {
        const RawSymbol *relative = family->pdata[i];
        bool same_source = relative->source_file == clone->source_file;
        if (is_clone(relative)) {
            if (same_source && relative->address < first_clone->address)
                first_clone = relative;
        } else if (same_source && clone->source_file != 0) {
            return relative;
        } else {
            several_originals |= original && original->address != relative->address;
            original = relative;
        }
    }
    return original && !several_originals ? original : first_clone;
}

GHashTable *clone_find_origins(const GArray *symbols)
{
    RawSymbol *all = (RawSymbol *)symbols->data;
    g_autoptr(GPtrArray) clones = g_ptr_array_new();
    g_autoptr(GHashTable) families = g_hash_table_new_full(hash_base_name, base_names_equal, NULL,
                                                           (GDestroyNotify)g_ptr_array_unref);
    for (unsigned i = 0; i < symbols->len; i++) {
        if (is_clone(&all[i])) {
            g_ptr_array_add(clones, &all[i]);
            g_hash_table_insert(families, (void *)all[i].name, g_ptr_array_new());
        }
    }
    for (unsigned i = 0; i < symbols->len && clones->len > 0; i++) {
        GPtrArray *family = g_hash_table_lookup(families, all[i].name);
        if (family)
            g_ptr_array_add(family, &all[i]);
    }

    GHashTable *origins = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    for (unsigned i = 0; i < clones->len; i++) {
        const RawSymbol *clone = clones->pdata[i];
        const RawSymbol *origin = choose_origin(clone, g_hash_table_lookup(families, clone->name));
        g_hash_table_insert(origins, g_memdup2(&clone->address, sizeof clone->address),
                            g_memdup2(&origin->address, sizeof origin->address));
    }
    return origins;
}
