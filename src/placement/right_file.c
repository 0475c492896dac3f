#include "placement/right_file.h"

#include "base/clock.h"
#include "placement/nearby_files.h"
#include "placement/placer.h"

#define PROBE_BYTES 24
#define PROBE_DISTINCT_BYTES 12 // fewer may be padding
#define PROBES_PER_PAGE 4
#define MAX_PROBES 32
#define MAX_SECTION_BYTES (128 << 20)
#define PROOF_NS (700 * NS_PER_MS)

static bool looks_like_a_kernel(const char *path, const Arch *arch)
{
    g_autoptr(ObjectOutline) file = image_outline_open(path);
    bool runs = !arch;
    for (size_t i = 0; file && arch && i < G_N_ELEMENTS(arch->elf_machines); i++)
        runs |= arch->elf_machines[i] == file->machine;
    return file && runs && file->may_be_kernel;
}

char *right_file_guess(const char *wrong_path, const Arch *arch)
{
    g_autoptr(GPtrArray) candidates = nearby_files(wrong_path);
    const char *only = NULL;
    for (unsigned i = 0; i < candidates->len; i++) {
        const char *path = candidates->pdata[i];
        if (!looks_like_a_kernel(path, arch))
            continue;
        if (nearby_name_is_likely(wrong_path, path))
            return g_strdup(path);
        if (only)
            return NULL;
        only = path;
    }
    return g_strdup(only);
}

static bool is_distinctive(const uint8_t *probe)
{
    unsigned distinct = 0;
    for (size_t i = 0; i < PROBE_BYTES; i++)
        distinct += !memchr(probe, probe[i], i);
    return distinct >= PROBE_DISTINCT_BYTES;
}

// Stretches of code that ran. There are several, since a kernel patches some.
static GPtrArray *choose_probes(const GPtrArray *pages)
{
    GPtrArray *probes = g_ptr_array_new();
    unsigned step = (pages->len + MAX_PROBES - 1) / MAX_PROBES;
    for (size_t round = 0; round < PROBES_PER_PAGE; round++) {
        for (unsigned i = 0; i < pages->len && probes->len < MAX_PROBES; i += step) {
            const CodePage *page = pages->pdata[i];
            size_t at = MIN(page->first_pc + round * PROBE_BYTES, PAGE_BYTES - PROBE_BYTES);
            if (is_distinctive(page->bytes + at))
                g_ptr_array_add(probes, (void *)(page->bytes + at));
        }
    }
    return probes;
}

// Searches either the file's code or its data.
static bool holds_a_probe(const char *path, bool in_code, const GPtrArray *probes)
{
    g_autoptr(ObjectOutline) file = image_outline_open(path);
    for (guint i = 0; file && i < file->sections->len; i++) {
        const OutlineSection *section = &g_array_index(file->sections, OutlineSection, i);
        if (section->is_code != in_code || section->size > MAX_SECTION_BYTES)
            continue;
        g_autofree uint8_t *bytes = g_try_malloc(section->size);
        if (!bytes || !file->format->read_outline(file, section, 0, bytes, section->size))
            continue;
        for (unsigned j = 0; j < probes->len; j++) {
            if (memmem(bytes, section->size, probes->pdata[j], PROBE_BYTES))
                return true;
        }
    }
    return false;
}

bool right_file_is_inside(const char *wrong_path, const GPtrArray *pages)
{
    g_autoptr(GPtrArray) probes = choose_probes(pages);
    return holds_a_probe(wrong_path, false, probes);
}

static bool share_most_names(const SymbolTable *a, const SymbolTable *b)
{
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < a->count; i++)
        g_hash_table_add(names, (void *)a->symbols[i].name);
    size_t shared = 0;
    for (size_t i = 0; i < b->count; i++)
        shared += g_hash_table_contains(names, b->symbols[i].name);
    return shared > MAX(a->count, b->count) / 2;
}

// Puts the file to the test that it would meet if it were given.
static RightFile try_file(const char *path, const Image *wrong, const GPtrArray *pages)
{
    g_autoptr(Image) image = image_open(path, NULL);
    if (!image || image_symbols(image)->count == 0)
        return (RightFile){0};
    RightFile result = {.code_bytes = image_code_map(image)->total_bytes};
    result.same_program = wrong && share_most_names(image_symbols(wrong), image_symbols(image));
    Placer *placer = placer_new(image, NULL);
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    for (unsigned i = 0; i < pages->len; i++)
        placer_add_page(placer, pages->pdata[i], changed);
    for (unsigned i = 0; i < pages->len; i++)
        result.matching_pages += placer_find_hit(placer, pages->pdata[i]) != NULL;
    placer_free(placer);
    return result;
}

RightFile right_file_prove(const char *wrong_path, const Image *wrong, const GPtrArray *pages)
{
    g_autoptr(GPtrArray) probes = choose_probes(pages);
    if (probes->len == 0)
        return (RightFile){0};
    g_autoptr(GPtrArray) candidates = nearby_files(wrong_path);
    int64_t deadline_ns = clock_now_ns() + PROOF_NS;
    RightFile best = {0};
    for (unsigned i = 0; i < candidates->len && clock_now_ns() < deadline_ns; i++) {
        char *path = candidates->pdata[i];
        if (!holds_a_probe(path, true, probes))
            continue;
        RightFile tried = try_file(path, wrong, pages);
        if (tried.matching_pages > best.matching_pages) {
            best = tried;
            best.path = path;
        }
        if (best.matching_pages > pages->len / 2)
            break;
    }
    best.path = g_strdup(best.path);
    return best;
}
