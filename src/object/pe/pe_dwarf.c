#include "object/pe/pe_dwarf.h"

#include <gelf.h>
#include <unistd.h>

#include "host/memory_file.h"

static bool is_dwarf(const PeSection *section)
{
    return g_str_has_prefix(section->name, ".debug_");
}

static bool never_changed(void *pe)
{
    return false;
}

static size_t find_section(void *file, const char *name)
{
    const PeFile *pe = file;
    size_t number = 0;
    for (guint i = 0; i < pe->sections->len; i++) {
        const PeSection *section = &g_array_index(pe->sections, PeSection, i);
        number += is_dwarf(section);
        if (is_dwarf(section) && g_str_equal(section->name, name))
            return number;
    }
    return 0;
}

static Elf_Scn *add_section(Elf *elf, size_t name, unsigned type, void *bytes, size_t size)
{
    Elf_Scn *section = elf_newscn(elf);
    Elf_Data *data = section ? elf_newdata(section) : NULL;
    if (!data)
        return NULL;
    data->d_buf = bytes;
    data->d_size = size;
    data->d_align = 1;
    gelf_update_shdr(section, &(GElf_Shdr){name, type});
    return section;
}

static bool write_elf(const PeFile *pe, Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_newehdr(elf, pe->word_bytes == 8 ? ELFCLASS64 : ELFCLASS32) ||
        !gelf_getehdr(elf, &header))
        return false;
    g_autoptr(GString) names = g_string_new_len("", 1);
    for (guint i = 0; i < pe->sections->len; i++) {
        const PeSection *section = &g_array_index(pe->sections, PeSection, i);
        if (!is_dwarf(section))
            continue;
        if (!add_section(elf, names->len, SHT_PROGBITS, pe->image + section->start, section->size))
            return false;
        g_string_append_len(names, section->name, (gssize)strlen(section->name) + 1);
    }
    header.e_ident[EI_DATA] = ELFDATA2LSB;
    header.e_version = EV_CURRENT;
    header.e_type = ET_EXEC;
    header.e_machine = pe->machine;
    header.e_shstrndx = elf_ndxscn(add_section(elf, 0, SHT_STRTAB, names->str, names->len));
    return gelf_update_ehdr(elf, &header) && elf_update(elf, ELF_C_WRITE) > 0;
}

DwarfSource pe_dwarf_source(const PeFile *pe)
{
    DwarfSource source = {-1, true, .file = (void *)pe, never_changed, find_section};
    if (!find_section(source.file, ".debug_info"))
        return source;
    int fd = memory_file_create("qprof-dwarf");
    elf_version(EV_CURRENT);
    Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_WRITE, NULL) : NULL;
    if (elf && write_elf(pe, elf))
        source.fd = fd;
    elf_end(elf);
    if (fd >= 0 && source.fd < 0)
        close(fd);
    return source;
}
