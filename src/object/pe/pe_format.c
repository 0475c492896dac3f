// Reads a PE file as an ObjectFile. Its names come from the first of these that there is: DWARF
// inside it, its PDB, the ELF file that EDK II made it from, its COFF symbols, and its exports.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "object/file_kind.h"
#include "object/pe/pdata.h"
#include "object/pe/pdb.h"
#include "object/pe/pe_dwarf.h"

// EDK II rewrites some instructions as it converts a file.
#define SAME_BUILD_SHARE 0.9

extern const ObjectFormat pe_format;
extern const ObjectFormat elf_format;

typedef struct {
    ObjectFile object;
    GBytes *bytes;
    PeFile *pe;
    // At most one of these three.
    DwarfReader *dwarf;
    Pdb *pdb;
    ObjectFile *elf;
    int dwarf_fd;
    char *warning; // why a debug file was not used, or NULL
} PeObject;

static PeObject *as_pe(const ObjectFile *object)
{
    return (PeObject *)object;
}

static const PeSection *section_at(const PeFile *pe, size_t index)
{
    return &g_array_index(pe->sections, PeSection, index);
}

static bool is_pe(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    bool is = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
              (uint64_t)status.st_size <= PE_MAX_BYTES && file_kind_is_pe(fd);
    if (fd >= 0)
        close(fd);
    return is;
}

static void free_object(ObjectFile *object)
{
    PeObject *self = as_pe(object);
    dwarf_reader_free(self->dwarf);
    if (self->dwarf_fd >= 0)
        close(self->dwarf_fd);
    pdb_free(self->pdb);
    g_clear_pointer(&self->elf, elf_format.free);
    symbol_table_clear(&object->symbols);
    code_map_clear(&object->code);
    pe_file_free(self->pe);
    g_bytes_unref(self->bytes);
    g_free(self->warning);
    g_free((char *)object->path);
    g_free(self);
}

static bool read_code(PeObject *self, GError **error)
{
    const PeFile *pe = self->pe;
    GArray *ranges = g_array_new(false, false, sizeof(CodeRange));
    for (guint i = 0; i < pe->sections->len; i++) {
        const PeSection *section = section_at(pe, i);
        if (!section->is_code || section->size == 0)
            continue;
        CodeRange range = {pe->base + section->start, section->size, pe->image + section->start,
                           pe_file_wildcards(pe, section)};
        g_array_append_val(ranges, range);
    }
    CodeMap *code = &self->object.code;
    code_map_build(code, ranges);
    code->machine = pe->machine;
    code->word_bytes = pe->word_bytes;
    return (code->count > 0 && pe->machine) ||
           error_set(error, ERROR_FAILED, "has no code for a CPU that qprof knows");
}

// Without names.
static PeObject *load(const char *path, GError **error)
{
    char *contents;
    gsize size;
    if (!g_file_get_contents(path, &contents, &size, error))
        return NULL;
    PeObject *self = g_new(PeObject, 1);
    *self =
        (PeObject){{&pe_format, g_strdup(path)}, g_bytes_new_take(contents, size), .dwarf_fd = -1};
    g_autoptr(GError) failure = NULL;
    self->pe = pe_file_parse((const uint8_t *)contents, size, &failure);
    if (self->pe && read_code(self, &failure)) {
        self->object.lowest_address = self->pe->base;
        self->object.entry = self->pe->entry ? self->pe->base + self->pe->entry : OBJECT_NO_ENTRY;
        return self;
    }
    error_set(error, ERROR_FAILED, "%s begins as a PE file, but %s; build or copy it again", path,
              failure->message);
    free_object(&self->object);
    return NULL;
}

static char *with_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    int length = (int)(dot && !strchr(dot, '/') ? (size_t)(dot - path) : strlen(path));
    return g_strdup_printf("%.*s%s", length, path, suffix);
}

// EDK II's files name a stripped .dll, beside which lies the .debug file. Cargo keeps a PDB in
// deps.
static GPtrArray *list_debug_files(const PeObject *self, const DebugSearch *search)
{
    const PeFile *pe = self->pe;
    const char *suffix = *pe->guid ? ".pdb" : ".debug";
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(paths, with_suffix(self->object.path, suffix));
    if (!pe->debug_path)
        return paths;
    g_autofree char *name = with_suffix(pe_file_debug_name(pe), suffix);
    g_autofree char *folder = g_path_get_dirname(self->object.path);
    g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
    g_ptr_array_add(paths, g_build_filename(folder, "deps", name, NULL));
    g_ptr_array_add(paths, with_suffix(pe->debug_path, suffix));
    if (search)
        search->add_paths(search->context, NULL, name, paths);
    return paths;
}

static bool is_same_build(const ObjectFile *pe, const ObjectFile *elf)
{
    uint64_t same = 0;
    for (const CodeRange *range = elf->code.ranges; range < elf->code.ranges + elf->code.count;
         range++) {
        const CodeRange *own = code_map_find(&pe->code, range->address);
        uint64_t start = own ? range->address - own->address : 0;
        for (uint64_t i = 0; own && i < MIN(range->size, own->size - start); i++)
            same += !range->bytes || range->bytes[i] == own->bytes[start + i] ||
                    (own->wildcards && own->wildcards[start + i]);
    }
    return elf->entry == pe->entry && elf->code.machine == pe->code.machine &&
           (double)same >= SAME_BUILD_SHARE * (double)elf->code.total_bytes;
}

static bool open_elf(PeObject *self, const char *path, GError **error)
{
    if (!elf_format.open(path, NULL, &self->elf, error))
        return false;
    if (is_same_build(&self->object, self->elf))
        return true;
    g_clear_pointer(&self->elf, elf_format.free);
    return error_set(error, ERROR_USAGE,
                     "it is from another build; use the one that it was made from");
}

static void open_debug_file(PeObject *self, const DebugSearch *search)
{
    const char *own = self->object.path;
    g_autoptr(GPtrArray) paths = list_debug_files(self, search);
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autoptr(GError) failure = NULL;
        if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        if (*self->pe->guid && self->pe->debug_path
                ? (self->pdb = pdb_open(path, self->pe, self->bytes, &failure)) != NULL
                : open_elf(self, path, &failure)) {
            g_clear_pointer(&self->warning, g_free);
            return;
        }
        if (!self->warning)
            self->warning =
                g_strdup_printf("%s gives %s no names: %s", path, own, failure->message);
    }
    if (!self->warning && self->pe->debug_path && !cursor_left(&self->pe->symbols))
        self->warning = g_strdup_printf(
            "the names of %s are in %s, which was not found; put it "
            "beside that file, or under --symbol-dir",
            own, *self->pe->guid ? pe_file_debug_name(self->pe) : "its .debug file");
}

static GArray *all_symbols(const ObjectFile *object)
{
    PeObject *self = as_pe(object);
    if (self->elf)
        return elf_format.symbols(self->elf);
    GArray *symbols = g_array_new(false, false, sizeof(RawSymbol));
    if (self->pdb) {
        pdb_add_symbols(self->pdb, symbols);
        return symbols;
    }
    pe_file_read_symbols(self->pe, symbols);
    bool stripped = symbols->len == 0;
    pe_file_read_exports(self->pe, symbols);
    Pdata pdata;
    bool has_sizes = pdata_open(&self->object, &pdata);
    for (guint i = symbols->len; i-- > 0;) {
        RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        PdataFunction function;
        if (has_sizes && pdata_find(&pdata, symbol->address, &function) &&
            pdata.base + function.start == symbol->address)
            symbol->size = stripped ? function.size : 0;
        // An export would reach over all the functions whose symbols are gone.
        else if (stripped)
            g_array_remove_index_fast(symbols, i);
    }
    return symbols;
}

static bool open_object(const char *path, const DebugSearch *search, ObjectFile **object,
                        GError **error)
{
    if (!is_pe(path))
        return true;
    PeObject *self = load(path, error);
    if (!self)
        return false;
    *object = &self->object;
    DwarfSource source = pe_dwarf_source(self->pe);
    self->dwarf_fd = source.fd;
    if (source.fd >= 0)
        self->dwarf = dwarf_reader_new(source, &self->object.code, &self->object.symbols);
    else
        open_debug_file(self, search);
    g_autoptr(GArray) symbols = all_symbols(*object);
    symbol_table_build(&self->object.symbols, symbols, &self->object.code);
    self->object.has_debug_info =
        self->dwarf || self->pdb || (self->elf && self->elf->has_debug_info);
    self->object.is_stripped = !self->pdb && !self->elf && !cursor_left(&self->pe->symbols);
    return true;
}

static uint32_t find_frames(ObjectFile *object, uint64_t address, SourceFrame *frames)
{
    PeObject *self = as_pe(object);
    return self->pdb   ? pdb_find_frames(self->pdb, address, frames)
           : self->elf ? elf_format.find_frames(self->elf, address, frames)
                       : dwarf_reader_lookup(self->dwarf, address, frames);
}

static void prepare_frames(ObjectFile *object, const uint64_t *addresses, size_t count)
{
    if (as_pe(object)->elf)
        elf_format.prepare_frames(as_pe(object)->elf, addresses, count);
    else if (as_pe(object)->dwarf)
        dwarf_reader_prepare(as_pe(object)->dwarf, addresses, count);
}

// LLVM's tools cannot search a PDB for them.
static void find_inlined(ObjectFile *object, const char *name, bool whole, GArray *addresses)
{
    if (as_pe(object)->elf)
        elf_format.find_inlined(as_pe(object)->elf, name, whole, addresses);
    else if (as_pe(object)->dwarf)
        dwarf_reader_find_inlined(as_pe(object)->dwarf, name, whole, addresses);
}

static void list_lines(ObjectFile *object, GArray *addresses)
{
    PeObject *self = as_pe(object);
    if (self->pdb)
        pdb_list_lines(self->pdb, addresses);
    else if (self->elf)
        elf_format.list_lines(self->elf, addresses);
    else
        dwarf_reader_list_lines(self->dwarf, addresses);
}

static bool add_warnings(ObjectFile *object, GPtrArray *warnings)
{
    PeObject *self = as_pe(object);
    if (self->warning)
        g_ptr_array_add(warnings, g_strdup(self->warning));
    if (self->pdb && pdb_problem(self->pdb))
        g_ptr_array_add(warnings, g_strdup_printf("%s lacks some lines: %s", object->path,
                                                  pdb_problem(self->pdb)));
    return self->warning || (self->elf && elf_format.add_warnings(self->elf, warnings));
}

static bool visit_types(ObjectFile *object, TypeVisitor visit, void *context)
{
    PeObject *self = as_pe(object);
    return self->elf ? elf_format.visit_types(self->elf, visit, context)
                     : self->dwarf && dwarf_reader_visit_types(self->dwarf, visit, context);
}

static const uint8_t *read_section(ObjectFile *object, const char *name, uint64_t *address,
                                   size_t *size)
{
    const PeFile *pe = as_pe(object)->pe;
    Cursor found = g_str_equal(name, PDATA_SECTION)         ? pe->exceptions
                   : g_str_equal(name, PDATA_IMAGE_SECTION) ? cursor_over(pe->image, pe->size)
                                                            : (Cursor){0};
    for (guint i = 0; i < pe->sections->len && !cursor_left(&found); i++) {
        if (g_str_equal(section_at(pe, i)->name, name))
            found = cursor_over(pe->image + section_at(pe, i)->start, section_at(pe, i)->size);
    }
    ObjectFile *elf = as_pe(object)->elf;
    if (!cursor_left(&found))
        return elf ? elf_format.section(elf, name, address, size) : NULL;
    if (address)
        *address = pe->base + (found.at - pe->image);
    *size = cursor_left(&found);
    return found.at;
}

static bool is_in_data(const ObjectFile *object, uint64_t address)
{
    const PeFile *pe = as_pe(object)->pe;
    for (guint i = 0; i < pe->sections->len; i++) {
        const PeSection *section = section_at(pe, i);
        if (address - pe->base - section->start < section->size)
            return section->is_writable || !section->is_code;
    }
    return false;
}

static bool open_outline(const char *path, ObjectOutline *outline)
{
    PeObject *self = outline->file = is_pe(path) ? load(path, NULL) : NULL;
    if (!self)
        return false;
    const PeFile *pe = self->pe;
    outline->machine = pe->machine;
    outline->may_be_kernel = outline->has_symbols = pe->debug_path || cursor_left(&pe->symbols);
    outline->sections = g_array_new(false, false, sizeof(OutlineSection));
    for (guint i = 0; i < pe->sections->len; i++) {
        const PeSection *section = section_at(pe, i);
        OutlineSection part = {pe->base + section->start, section->size, i, section->is_code};
        g_array_append_val(outline->sections, part);
    }
    return true;
}

static bool read_outline(const ObjectOutline *outline, const OutlineSection *section,
                         uint64_t start, uint8_t *buffer, size_t size)
{
    const PeFile *pe = as_pe(outline->file)->pe;
    if (start > section->size || size > section->size - start)
        return false;
    memcpy(buffer, pe->image + section_at(pe, section->number)->start + start, size);
    return true;
}

static void close_outline(ObjectOutline *outline)
{
    g_array_unref(outline->sections);
    free_object(outline->file);
}

const ObjectFormat pe_format = {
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
    .is_linked = is_pe,
    .open_outline = open_outline,
    .read_outline = read_outline,
    .close_outline = close_outline,
};
