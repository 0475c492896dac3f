#include "view/rule_coverage.h"

#include <string.h>

#include "object/image.h"
#include "unwind/tables/tables.h"
#include "view/display_names.h"

typedef struct {
    Image *image; // NULL if this build cannot be opened
    Tables tables;
} OpenFile;

// `top` asks again for every screen, and a kernel's tables take long to index.
static const OpenFile *open_file(const ImageInfo *info)
{
    static GMutex lock;
    static GHashTable *files;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!files)
        files = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *key = g_strjoin("\n", info->absolute_path, info->fingerprint, NULL);
    OpenFile *file = g_hash_table_lookup(files, key);
    if (file)
        return file;
    file = g_new0(OpenFile, 1);
    g_hash_table_insert(files, g_steal_pointer(&key), file);
    g_autoptr(Image) image =
        info->absolute_path ? image_open_with(info->absolute_path, NULL, NULL) : NULL;
    if (image && g_strcmp0(image_fingerprint(image), info->fingerprint) == 0) {
        file->image = g_steal_pointer(&image);
        tables_read_cfi(&file->tables, file->image);
    }
    return file;
}

Coverage coverage_at(const ImageInfo *info, uint64_t address)
{
    const OpenFile *file = open_file(info);
    if (!file->image)
        return COVERAGE_UNKNOWN;
    if (!image_has_sections(file->image))
        return COVERAGE_MAP;
    const Tables *tables = &file->tables;
    // Linux's build gives all of its code an ORC entry.
    if (image_section(file->image, ".orc_unwind", NULL, &(size_t){0}) ||
        cfi_table_covers(tables->eh_frame, address) ||
        cfi_table_covers(tables->debug_frame, address) ||
        tables_have_body_rule(file->image, address))
        return COVERAGE_HAS_RULES;
    if (tables->eh_frame || tables->debug_frame)
        return COVERAGE_GAP;
    return image_has_dwarf(file->image) ? COVERAGE_DISCARDED : COVERAGE_NONE;
}

static bool is_assembly(const char *source)
{
    const char *ending = source ? strrchr(source, '.') : NULL;
    return ending && (g_ascii_strcasecmp(ending, ".s") == 0 ||
                      g_ascii_strcasecmp(ending, ".asm") == 0 || g_str_equal(ending, ".inc"));
}

char *coverage_advice(Coverage coverage, const ImageInfo *file, const char *source)
{
    const char *name = display_base_name(file->path);
    if (coverage == COVERAGE_UNKNOWN || coverage == COVERAGE_HAS_RULES)
        return NULL;
    if (coverage == COVERAGE_MAP)
        return g_strdup_printf("%s is a symbol map, with no unwind rules; give the ELF file", name);
    // No compiler flag adds rules to assembly.
    if (is_assembly(source))
        return g_strdup("it is assembly with no unwind rules (.cfi directives)");
    if (coverage == COVERAGE_NONE)
        return g_strdup_printf("%s has no unwind rules there and no debug information; give its "
                               "debug file, or build it with -g or -fno-omit-frame-pointer",
                               name);
    if (!source)
        return g_strdup_printf("%s has no unwind rules or lines there, as for assembly or a "
                               "prebuilt library",
                               name);
    return g_strdup_printf("%s has lines there but no unwind rules; keep .eh_frame in the linker "
                           "script, or build it with -fno-omit-frame-pointer",
                           name);
}

bool coverage_has_code(const ImageInfo *info, uint64_t address)
{
    const OpenFile *file = open_file(info);
    return file->image && code_map_find(image_code_map(file->image), address);
}
