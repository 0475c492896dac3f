#include "placement/right_file.h"

#include <elf.h>

#include "base/clock.h"
#include "object/elf/elf_load.h"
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
    g_autoptr(ElfFile) file = elf_load(path, NULL);
    if (!file || !elf_file_find(file, ".text"))
        return false;
    bool runs = !arch;
    for (size_t i = 0; arch && i < G_N_ELEMENTS(arch->elf_machines); i++)
        runs |= arch->elf_machines[i] == file->machine;
    return runs &&
           (elf_file_find(file, ".symtab") || elf_file_find(file, ".gnu_debuglink") ||
            elf_file_find(file, ".gnu_debugdata")) &&
           !elf_file_find(file, ".gnu.version_r"); // which a program has that needs a C library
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

// Searches the loaded sections whose SHF_EXECINSTR flag is `executable`.
static bool holds_a_probe(const char *path, uint64_t executable, const GPtrArray *probes)
{
    g_autoptr(ElfFile) file = elf_load(path, NULL);
    for (size_t i = 0; file && i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        if (section->type != SHT_PROGBITS || section->size > MAX_SECTION_BYTES ||
            (section->flags & (SHF_ALLOC | SHF_EXECINSTR)) != (SHF_ALLOC | executable))
            continue;
        size_t size = 0;
        const uint8_t *bytes = elf_file_contents(file, section, &size);
        for (unsigned j = 0; bytes && j < probes->len; j++) {
            if (memmem(bytes, size, probes->pdata[j], PROBE_BYTES))
                return true;
        }
    }
    return false;
}

bool right_file_is_inside(const char *wrong_path, const GPtrArray *pages)
{
    g_autoptr(GPtrArray) probes = choose_probes(pages);
    return holds_a_probe(wrong_path, 0, probes);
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
        result.matching_pages += placer_claim(placer, pages->pdata[i]) != NULL;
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
        if (!holds_a_probe(path, SHF_EXECINSTR, probes))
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
