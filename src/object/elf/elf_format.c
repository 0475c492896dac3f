// Reads an ELF file, and the files that hold its debug information, as one ObjectFile.
#include <fcntl.h>
#include <unistd.h>

#include "object/btf.h"
#include "object/dwarf/dwarf_reader.h"
#include "object/elf/code_partner.h"
#include "object/elf/debug_partner.h"
#include "object/elf/elf_code.h"
#include "object/elf/elf_load.h"
#include "object/elf/object_layout.h"
#include "object/object_file.h"

extern const ObjectFormat elf_format;

typedef struct {
    ObjectFile object;
    ElfFile *file;
    ElfFile *partner;    // the separate debug file, or NULL
    char *stale_partner; // the path of one that was refused, or NULL
    ElfFile *mini;       // the MiniDebugInfo, if there is no other symbol table; or NULL
    GError *mini_error;  // why that could not be read, or NULL
    DwarfReader *dwarf;  // or NULL
} ElfObject;

static const ElfObject *as_elf(const ObjectFile *object)
{
    return (const ElfObject *)object;
}

static bool has_dwarf(const ElfFile *file)
{
    return file && (elf_file_find(file, ".debug_info") || elf_file_find(file, ".zdebug_info"));
}

// Empty if the file is stripped.
static GArray *read_full_table(const ElfObject *elf)
{
    GArray *candidates = g_array_new(false, false, sizeof(RawSymbol));
    if (elf->partner)
        elf_file_read_symbols(elf->partner, SHT_SYMTAB, candidates);
    if (candidates->len == 0)
        elf_file_read_symbols(elf->file, SHT_SYMTAB, candidates);
    if (elf->mini)
        elf_file_read_symbols(elf->mini, SHT_SYMTAB, candidates);
    return candidates;
}

static GArray *all_symbols(const ObjectFile *object)
{
    GArray *candidates = read_full_table(as_elf(object));
    elf_file_read_symbols(as_elf(object)->file, SHT_DYNSYM, candidates);
    return candidates;
}

// Fedora and Android strip a file, and keep the symbols of its functions inside it, compressed.
static void open_mini_debug_info(ElfObject *elf)
{
    const ElfSection *section = elf_file_find(elf->file, ".gnu_debugdata");
    if (!section || elf_file_find(elf->file, ".symtab") ||
        (elf->partner && elf_file_find(elf->partner, ".symtab")))
        return;
    elf->mini = elf_load_packed(elf->file, section, &elf->mini_error);
}

static GArray *read_candidates(const ElfObject *elf)
{
    GArray *candidates = read_full_table(elf);
    bool stripped = candidates->len == 0;
    elf_file_read_symbols(elf->file, SHT_DYNSYM, candidates);
    // An exported label would reach over all the functions whose symbols are gone.
    for (guint i = candidates->len; stripped && i-- > 0;) {
        if (g_array_index(candidates, RawSymbol, i).size == 0)
            g_array_remove_index_fast(candidates, i);
    }
    return candidates;
}

static bool read_code_and_symbols(ElfObject *elf, GError **error)
{
    open_mini_debug_info(elf);
    g_autoptr(GArray) candidates = read_candidates(elf);
    if (code_partner_needed(elf->file))
        elf_code_read_extents(&elf->object.code, elf->file, candidates);
    else if (!elf_code_read(&elf->object.code, elf->file, candidates, error))
        return false;
    symbol_table_build(&elf->object.symbols, candidates, &elf->object.code);
    return true;
}

static bool source_changed(void *file)
{
    return elf_file_changed(file);
}

static size_t source_find_section(void *data, const char *name)
{
    const ElfFile *file = data;
    const ElfSection *section = elf_file_find(file, name);
    return section ? (size_t)(section - file->sections) : 0;
}

static const uint8_t *source_prepare_section(void *data, size_t number, size_t *size)
{
    ElfFile *file = data;
    const ElfSection *section = &file->sections[number];
    bool is_relocated = file->type == ET_REL && g_str_has_prefix(section->name, ".debug_");
    if (!is_relocated && !(section->flags & SHF_COMPRESSED))
        return NULL;
    return elf_file_contents(file, section, size);
}

static ElfFile *debug_file(const ElfObject *elf)
{
    return elf->partner ? elf->partner : elf->file;
}

static void open_dwarf(ElfObject *elf)
{
    ElfFile *file = debug_file(elf);
    DwarfSource source = {.fd = file->fd,
                          .is_linked = file->type != ET_REL,
                          .section_count = file->section_count,
                          .file = file,
                          .changed = source_changed,
                          .find_section = source_find_section,
                          .prepare_section = source_prepare_section};
    elf->dwarf = dwarf_reader_new(source, &elf->object.code, &elf->object.symbols);
    elf->object.has_debug_info = true;
}

static uint64_t lowest_address(const ElfObject *elf)
{
    uint64_t lowest = elf->object.code.ranges[0].address;
    for (size_t i = 0; i < elf->file->section_count; i++) {
        const ElfSection *section = &elf->file->sections[i];
        if ((section->flags & SHF_ALLOC) && section->size > 0)
            lowest = MIN(lowest, section->address);
    }
    return lowest;
}

static bool read_files(ElfObject *elf, const DebugSearch *search, GError **error)
{
    if (!elf->partner && !has_dwarf(elf->file))
        elf->partner = debug_partner_open(elf->file, search, &elf->stale_partner);
    if (!read_code_and_symbols(elf, error))
        return false;
    if (elf_file_changed(elf->file) || (elf->partner && elf_file_changed(elf->partner))) {
        error_set(error, ERROR_FAILED, "%s is still being written; try again when the build ends",
                  elf->file->path);
        return false;
    }
    elf->object.lowest_address = lowest_address(elf);
    if (has_dwarf(debug_file(elf)))
        open_dwarf(elf);
    elf->object.is_stripped = !elf->dwarf && !elf_file_find(debug_file(elf), ".symtab");
    return true;
}

static void free_object(ObjectFile *object)
{
    ElfObject *elf = (ElfObject *)object;
    dwarf_reader_free(elf->dwarf);
    symbol_table_clear(&object->symbols);
    code_map_clear(&object->code);
    g_clear_error(&elf->mini_error);
    elf_file_free(elf->mini);
    g_free(elf->stale_partner);
    elf_file_free(elf->partner);
    elf_file_free(elf->file);
    g_free(elf);
}

// Takes over both files, even if it fails. `partner` may be NULL.
static ObjectFile *new_object(ElfFile *file, ElfFile *partner, const DebugSearch *search,
                              GError **error)
{
    ElfObject *elf = g_new(ElfObject, 1);
    *elf = (ElfObject){.object = {.format = &elf_format,
                                  .path = file->path,
                                  .build_id = file->build_id,
                                  .entry = file->entry,
                                  .is_relocatable = file->type == ET_REL,
                                  .is_linux_module = object_is_linux_module(file)},
                       .file = file,
                       .partner = partner};
    if (read_files(elf, search, error))
        return &elf->object;
    free_object(&elf->object);
    return NULL;
}

// A file of another format is an error here, which says what the file is.
static bool open_object(const char *path, const DebugSearch *search, ObjectFile **object,
                        GError **error)
{
    ElfFile *file = elf_load(path, error);
    if (!file)
        return false;
    ElfFile *code = code_partner_needed(file) ? code_partner_open(file) : NULL;
    *object = code ? new_object(code, file, search, error) : new_object(file, NULL, search, error);
    return *object != NULL;
}

static ObjectFile *join(const ObjectFile *with_debug, const ObjectFile *with_code)
{
    // One file may be given twice, at two offsets.
    if (as_elf(with_debug)->partner && as_elf(with_code)->partner)
        return NULL;
    const ElfFile *debug = debug_file(as_elf(with_debug));
    if (!code_partner_needed(debug) || !code_partner_matches(debug, as_elf(with_code)->file))
        return NULL;
    g_autoptr(ElfFile) file = elf_load(with_code->path, NULL);
    ElfFile *partner = file ? elf_load(debug->path, NULL) : NULL;
    return partner ? new_object(g_steal_pointer(&file), partner, NULL, NULL) : NULL;
}

static uint32_t find_frames(ObjectFile *object, uint64_t address, SourceFrame *frames)
{
    return dwarf_reader_lookup(as_elf(object)->dwarf, address, frames);
}

static void prepare_frames(ObjectFile *object, const uint64_t *addresses, size_t count)
{
    dwarf_reader_prepare(as_elf(object)->dwarf, addresses, count);
}

static void find_inlined(ObjectFile *object, const char *name, bool whole, GArray *addresses)
{
    dwarf_reader_find_inlined(as_elf(object)->dwarf, name, whole, addresses);
}

static void list_lines(ObjectFile *object, GArray *addresses)
{
    dwarf_reader_list_lines(as_elf(object)->dwarf, addresses);
}

static bool is_unmarked(const ObjectFile *object, uint64_t address)
{
    return elf_code_is_unmarked(as_elf(object)->file, address);
}

static void read_unmarked(const ObjectFile *object, CodeMap *sections, SymbolTable *labels)
{
    g_autoptr(GArray) candidates = read_candidates(as_elf(object));
    elf_code_read_unmarked(sections, as_elf(object)->file, candidates);
    symbol_table_build(labels, candidates, sections);
}

static bool is_in_data(const ObjectFile *object, uint64_t address)
{
    const ElfObject *elf = as_elf(object);
    for (size_t i = 0; i < elf->file->section_count; i++) {
        const ElfSection *section = &elf->file->sections[i];
        if ((section->flags & SHF_ALLOC) && address - section->address < section->size &&
            ((section->flags & SHF_WRITE) || strstr(section->name, "data")))
            return true;
    }
    return false;
}

static const uint8_t *read_section(ObjectFile *object, const char *name, uint64_t *address,
                                   size_t *size)
{
    const ElfObject *elf = as_elf(object);
    ElfFile *files[] = {elf->file, elf->partner, elf->mini};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        const ElfSection *section = files[i] ? elf_file_find(files[i], name) : NULL;
        if (!section)
            continue;
        if (address)
            *address = section->address;
        return elf_file_contents(files[i], section, size);
    }
    return NULL;
}

static bool visit_types(ObjectFile *object, TypeVisitor visit, void *context)
{
    DwarfReader *dwarf = as_elf(object)->dwarf;
    if (dwarf && dwarf_reader_visit_types(dwarf, visit, context))
        return true;
    size_t size = 0;
    const uint8_t *bytes = read_section(object, ".BTF", NULL, &size);
    TypeSource *types = bytes ? btf_open(bytes, size) : NULL;
    if (!types)
        return false;
    visit(context, types);
    btf_free(types);
    return true;
}

static void add_split_warning(const ElfObject *elf, GPtrArray *warnings)
{
    g_autofree char *missing = elf->dwarf ? dwarf_reader_missing_file(elf->dwarf) : NULL;
    if (!missing)
        return;
    g_ptr_array_add(
        warnings,
        g_strdup_printf("%s has split DWARF, and %s is missing or from another build, so inlined "
                        "calls are missing and their lines count as the caller's; keep the .dwo "
                        "files (a .dwp package is not read), or build without split DWARF",
                        elf->object.path, missing));
}

static bool add_warnings(ObjectFile *object, GPtrArray *warnings)
{
    const ElfObject *elf = as_elf(object);
    const char *path = object->path;
    if (elf->stale_partner)
        g_ptr_array_add(warnings, g_strdup_printf("%s is from another build than %s and was not "
                                                  "used; split the debug information off again",
                                                  elf->stale_partner, path));
    if (elf->mini_error)
        g_ptr_array_add(warnings, g_strdup_printf("the MiniDebugInfo of %s gives no names: %s",
                                                  path, elf->mini_error->message));
    add_split_warning(elf, warnings);
    if (elf->dwarf && dwarf_reader_lost_file(elf->dwarf))
        g_ptr_array_add(warnings, g_strdup_printf("%s was overwritten while in use: function names "
                                                  "are right, but some lines and inlined calls are "
                                                  "missing",
                                                  debug_file(elf)->path));
    return elf->mini_error != NULL;
}

static bool is_linked(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    Elf32_Ehdr header; // both classes begin alike
    bool whole = read(fd, &header, sizeof header) == sizeof header;
    close(fd);
    return whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

static bool open_outline(const char *path, ObjectOutline *outline)
{
    ElfFile *file = outline->file = elf_load(path, NULL);
    if (!file)
        return false;
    outline->machine = file->machine;
    outline->build_id = file->build_id;
    outline->is_relocatable = file->type == ET_REL;
    bool has_table = elf_file_find(file, ".symtab") || elf_file_find(file, ".gnu_debugdata");
    outline->has_symbols = has_table || elf_file_find(file, ".debug_info");
    outline->may_be_kernel = elf_file_find(file, ".text") &&
                             !elf_file_find(file, ".gnu.version_r") &&
                             (has_table || elf_file_find(file, ".gnu_debuglink"));
    outline->sections = g_array_new(false, false, sizeof(OutlineSection));
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        OutlineSection part = {section->address, section->size, i, section->flags & SHF_EXECINSTR};
        if (section->type == SHT_PROGBITS && (section->flags & SHF_ALLOC))
            g_array_append_val(outline->sections, part);
    }
    return true;
}

static bool read_outline(const ObjectOutline *outline, const OutlineSection *section,
                         uint64_t start, uint8_t *buffer, size_t size)
{
    const ElfFile *file = outline->file;
    return elf_file_read_part(file, &file->sections[section->number], start, buffer, size);
}

static void close_outline(ObjectOutline *outline)
{
    g_array_unref(outline->sections);
    elf_file_free(outline->file);
}

const ObjectFormat elf_format = {
    .open = open_object,
    .free = free_object,
    .symbols = all_symbols,
    .find_frames = find_frames,
    .prepare_frames = prepare_frames,
    .find_inlined = find_inlined,
    .list_lines = list_lines,
    .add_warnings = add_warnings,
    .visit_types = visit_types,
    .section = read_section,
    .is_in_data = is_in_data,
    .join = join,
    .is_unmarked = is_unmarked,
    .read_unmarked = read_unmarked,
    .is_linked = is_linked,
    .open_outline = open_outline,
    .read_outline = read_outline,
    .close_outline = close_outline,
};
