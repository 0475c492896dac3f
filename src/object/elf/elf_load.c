#include "object/elf/elf_load.h"

#include "object/elf/object_layout.h"
#include "object/elf/relocation.h"

static ElfFile *link_if_object(ElfFile *file)
{
    if (file && file->type == ET_REL) {
        file->relocate = relocation_apply;
        object_lay_out(file);
    }
    return file;
}

ElfFile *elf_load(const char *path, GError **error)
{
    return link_if_object(elf_file_open(path, error));
}

ElfFile *elf_load_packed(const ElfFile *outer, const ElfSection *section, GError **error)
{
    return link_if_object(elf_file_open_packed(outer, section, error));
}
