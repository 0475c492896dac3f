#include "object/elf/code_partner.h"

#include <elf.h>

#include "object/elf/debug_partner.h"
#include "object/elf/elf_load.h"

#define MAX_NEIGHBOURS 2000

static bool has_executable(const ElfFile *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        if (section->type == type && (section->flags & SHF_EXECINSTR) &&
            (section->flags & SHF_ALLOC) && section->size > 0 &&
            section->size <= UINT64_MAX - section->address)
            return true;
    }
    return false;
}

bool code_partner_needed(const ElfFile *file)
{
    return file->type != ET_REL && has_executable(file, SHT_NOBITS) &&
           !has_executable(file, SHT_PROGBITS);
}

bool code_partner_matches(const ElfFile *debug, ElfFile *code)
{
    return has_executable(code, SHT_PROGBITS) && debug_partner_matches(code, debug);
}

static ElfFile *search_folder(const ElfFile *debug, const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    const char *name = NULL;
    for (unsigned i = 0; listing && i < MAX_NEIGHBOURS && (name = g_dir_read_name(listing)); i++) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        // Even to open a device may have an effect.
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        g_autoptr(ElfFile) neighbour = elf_load(path, NULL);
        if (neighbour && code_partner_matches(debug, neighbour))
            return g_steal_pointer(&neighbour);
    }
    return NULL;
}

ElfFile *code_partner_open(const ElfFile *debug)
{
    g_autofree char *folder = g_path_get_dirname(debug->path);
    g_autofree char *above = g_build_filename(folder, "..", NULL);
    ElfFile *code = search_folder(debug, folder);
    return code ? code : search_folder(debug, above);
}
