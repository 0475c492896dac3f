#include "object/elf/debug_partner.h"

#include <elf.h>
#include <stdlib.h>

#include "object/elf/elf_load.h"
#include "object/elf/object_layout.h"
#include "object/elf/packed_module.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

typedef struct {
    const char *name; // NULL if the file has no link
    uint32_t crc;
} DebugLink;

// The section holds a name, padding to four bytes, and a CRC.
static DebugLink read_link(ElfFile *file)
{
    DebugLink link = {0};
    const ElfSection *section = elf_file_find(file, ".gnu_debuglink");
    size_t size = 0;
    const char *bytes = section ? (const char *)elf_file_contents(file, section, &size) : NULL;
    if (!bytes)
        return link;
    size_t crc_offset = (strnlen(bytes, size) + 4) & ~(size_t)3;
    if (crc_offset + sizeof link.crc <= size) {
        link.name = bytes;
        memcpy(&link.crc, bytes + crc_offset, sizeof link.crc);
    }
    return link;
}

static void add_linked_paths(GPtrArray *paths, const char *file_path, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(file_path);
    g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_add(paths, g_build_filename(folder, ".debug", name, NULL));
    g_ptr_array_add(paths, g_build_filename(SYSTEM_DEBUG_FOLDER, folder, name, NULL));
}

// ROOT/lib/modules/X has its debug file at ROOT/usr/lib/debug/lib/modules/X, and no link to it.
static void add_module_paths(GPtrArray *paths, const char *module_path)
{
    g_autofree char *root = g_canonicalize_filename(module_path, NULL);
    root[strlen(root) - packed_module_suffix_length(root)] = '\0';
    char *tree = g_strrstr(root, "/lib/modules/");
    if (!tree)
        return;
    g_autofree char *module = g_strdup(tree);
    *tree = '\0';
    if (g_str_has_suffix(root, "/usr"))
        tree[-(int)strlen("/usr")] = '\0';
    static const char *const folders[] = {SYSTEM_DEBUG_FOLDER, SYSTEM_DEBUG_FOLDER "/usr"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_ptr_array_add(paths, g_strconcat(root, folders[i], module, NULL));
        g_ptr_array_add(paths, g_strconcat(root, folders[i], module, ".debug", NULL));
    }
}

static GPtrArray *candidate_paths(const ElfFile *file, const DebugLink *link)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    if (file->build_id)
        g_ptr_array_add(paths, g_strdup_printf(SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug",
                                               file->build_id, file->build_id + 2));
    if (file->type == ET_REL && file->build_id)
        add_module_paths(paths, file->path);
    if (link->name) {
        add_linked_paths(paths, file->path, link->name);
        g_autofree char *resolved = realpath(file->path, NULL);
        if (resolved)
            add_linked_paths(paths, resolved, link->name);
    }
    return paths;
}

bool debug_partner_matches(ElfFile *file, const ElfFile *candidate)
{
    if (file->build_id && candidate->build_id)
        return g_str_equal(file->build_id, candidate->build_id);
    DebugLink link = read_link(file);
    uint32_t crc = 0;
    return link.name && elf_file_crc(candidate, &crc) && crc == link.crc;
}

ElfFile *debug_partner_open(ElfFile *file, const DebugSearch *search, char **stale_path)
{
    DebugLink link = read_link(file);
    g_autoptr(GPtrArray) paths = candidate_paths(file, &link);
    // This may wait for an index, so it is only for a file that shows signs of a split.
    if (search && (link.name || !elf_file_find(file, ".symtab")))
        search->add_paths(search->context, file->build_id, link.name, paths);
    const char *stale = NULL;
    for (unsigned i = 0; i < paths->len; i++) {
        g_autoptr(ElfFile) candidate = elf_load(paths->pdata[i], NULL);
        // A link may bear the file's own name, and so lead back to it.
        if (!candidate || elf_file_find(candidate, ".gnu_debuglink"))
            continue;
        if (debug_partner_matches(file, candidate)) {
            if (file->type == ET_REL)
                object_share_layout(file, candidate);
            return g_steal_pointer(&candidate);
        }
        stale = stale ? stale : paths->pdata[i];
    }
    *stale_path = g_strdup(stale);
    return NULL;
}
