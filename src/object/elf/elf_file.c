#include "object/elf/elf_file.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "arch/isa_tools.h"
#include "object/elf/expansion.h"
#include "object/elf/packed_module.h"
#include "object/file_kind.h"

#define COMPRESSION_ZSTD 2 // ELFCOMPRESS_ZSTD, which glibc 2.36 lacks
#define CRC_CHUNK_BYTES (1U << 20)

struct ElfFilePrivate {
    GMutex lock; // for `elf` and `contents`
    Elf *elf;
    GBytes **contents; // by section number
    struct stat when_opened;
    uint64_t address_tags; // see ElfMachine
};

static bool read_exactly(int fd, uint8_t *buffer, size_t size, uint64_t offset)
{
    while (size > 0) {
        ssize_t got = pread(fd, buffer, size, (off_t)offset);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0)
            return false;
        buffer += got;
        offset += got;
        size -= got;
    }
    return true;
}

static bool open_regular_file(ElfFile *file, GError **error)
{
    struct stat *status = &file->private->when_opened;
    // O_NONBLOCK, or a named pipe would hang us.
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, status) < 0)
        return error_set(error, ERROR_FAILED, "cannot read %s: %s", file->path, g_strerror(errno));
    if (!S_ISREG(status->st_mode))
        return error_set(error, ERROR_FAILED, "%s is %s; give the kernel's ELF file", file->path,
                         S_ISDIR(status->st_mode) ? "a directory" : "not a regular file");
    return true;
}

static bool unpack_if_module(ElfFile *file, GError **error)
{
    if (packed_module_suffix_length(file->path) == 0)
        return true;
    int packed = file->fd;
    file->fd = packed_module_unpack(file->path, packed, error);
    close(packed);
    if (file->fd >= 0)
        fstat(file->fd, &file->private->when_opened);
    return file->fd >= 0;
}

static bool fail_damaged(const ElfFile *file, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "%s is an ELF file that is cut short or damaged; build or copy it again, or "
                     "wait until that has ended",
                     file->path);
}

static bool lies_in_file(const ElfFile *file, uint64_t offset, uint64_t size)
{
    uint64_t file_size = file->private->when_opened.st_size;
    return offset <= file_size && size <= file_size - offset;
}

static bool is_zeros(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static bool read_section_headers(Elf *elf, GArray *sections)
{
    size_t count = 0;
    size_t names = 0;
    if (elf_getshdrnum(elf, &count) < 0 || count == 0 || elf_getshdrstrndx(elf, &names) < 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        GElf_Shdr header;
        if (!gelf_getshdr(elf_getscn(elf, i), &header))
            return false;
        const char *name = elf_strptr(elf, names, header.sh_name);
        ElfSection section = {.name = name ? name : "",
                              .type = header.sh_type,
                              .flags = header.sh_flags,
                              .address = header.sh_addr,
                              .file_offset = header.sh_offset,
                              .size = header.sh_size,
                              .alignment = header.sh_addralign,
                              .link = header.sh_link,
                              .info = header.sh_info};
        g_array_append_val(sections, section);
    }
    return true;
}

static bool read_segments_as_sections(Elf *elf, GArray *sections)
{
    size_t count = 0;
    if (elf_getphdrnum(elf, &count) < 0)
        return false;
    for (size_t i = 0; i < count; i++) {
        GElf_Phdr header;
        if (!gelf_getphdr(elf, (int)i, &header))
            return false;
        ElfSection section = {.name = "",
                              .type = SHT_PROGBITS,
                              .flags = SHF_ALLOC | (header.p_flags & PF_X ? SHF_EXECINSTR : 0),
                              .address = header.p_vaddr,
                              .file_offset = header.p_offset,
                              .size = header.p_filesz};
        if (header.p_type == PT_LOAD)
            g_array_append_val(sections, section);
    }
    return true;
}

// A linker or a copy that has not finished leaves a file short, or at its full size with zeros for
// what is still to come.
static bool is_half_written(const ElfFile *file)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        if (section->type == SHT_NULL || section->type == SHT_NOBITS || section->size == 0)
            continue;
        if (!lies_in_file(file, section->file_offset, section->size))
            return true;
        // Of either table, only the first entry is empty.
        bool is_table = section->type == SHT_SYMTAB || section->type == SHT_STRTAB;
        uint8_t head[2 * sizeof(Elf64_Sym)];
        if (is_table && section->size >= sizeof head &&
            elf_file_read_part(file, section, 0, head, sizeof head) && is_zeros(head, sizeof head))
            return true;
    }
    return file->section_count > 1 && file->sections[file->section_count - 1].type == SHT_NULL;
}

static char *read_build_id(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    if (size < 2)
        return NULL;
    GString *hex = g_string_new(NULL);
    for (ssize_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", ((const uint8_t *)bytes)[i]);
    return g_string_free(hex, false);
}

static bool fail_not_elf(const ElfFile *file, GError **error)
{
    if (file->private->when_opened.st_size == 0)
        return error_set(error, ERROR_FAILED, "%s is empty; build or copy it again", file->path);
    // A search through a tree has no use for the reason.
    const char *kind = error ? file_kind_describe(file->fd) : NULL;
    if (error && file_kind_is_linker_map(file->fd))
        return error_set(error, ERROR_FAILED,
                         "%s is a linker's map, which qprof does not read; give the ELF "
                         "file, or what `nm` prints for it",
                         file->path);
    // GNU ld writes the header last.
    uint8_t header[sizeof(Elf32_Ehdr)];
    if (error && !kind && read_exactly(file->fd, header, sizeof header, 0) &&
        is_zeros(header, sizeof header))
        return error_set(
            error, ERROR_FAILED,
            "%s begins with zeros, so it is damaged, still being linked, or not an ELF "
            "file; give the linker's finished output",
            file->path);
    if (kind && g_str_has_prefix(kind, "compressed with"))
        return error_set(error, ERROR_FAILED,
                         "%s is %s; unpack it, or give the linker's output that it was made from",
                         file->path, kind);
    return error_set(error, ERROR_FAILED,
                     "%s is %s%snot an ELF file; give the linker's output, such as vmlinux, rather "
                     "than a boot image made from it",
                     file->path, kind ? kind : "", kind ? ", " : "");
}

typedef union {
    Elf32_Chdr narrow;
    Elf64_Chdr wide;
} CompressionHeader;

static size_t compression_header_size(const ElfFile *file)
{
    return file->word_bytes == 8 ? sizeof(Elf64_Chdr) : sizeof(Elf32_Chdr);
}

static uint64_t decompressed_size(const ElfFile *file, const CompressionHeader *header)
{
    return file->word_bytes == 8 ? header->wide.ch_size : header->narrow.ch_size;
}

static uint64_t contents_size(const ElfFile *file, const ElfSection *section)
{
    if (section->type == SHT_NOBITS || !lies_in_file(file, section->file_offset, section->size))
        return 0;
    CompressionHeader header;
    bool compressed = (section->flags & SHF_COMPRESSED) &&
                      read_exactly(file->fd, (uint8_t *)&header, compression_header_size(file),
                                   section->file_offset);
    return compressed ? decompressed_size(file, &header) : section->size;
}

// Sections may be compressed, and many may share their bytes.
static bool check_expansion(const ElfFile *file, GError **error)
{
    uint64_t room = expansion_limit(file->private->when_opened.st_size);
    for (size_t i = 0; i < file->section_count; i++) {
        if (__builtin_sub_overflow(room, contents_size(file, &file->sections[i]), &room))
            return error_set(error, ERROR_FAILED,
                             "%s has sections that come to " EXPANSION_TEXT "; if it is not "
                             "damaged, unpack it with `objcopy --decompress-debug-sections`",
                             file->path);
    }
    return true;
}

static bool read_headers(ElfFile *file, GError **error)
{
    uint8_t magic[SELFMAG];
    size_t size = MIN(SELFMAG, file->private->when_opened.st_size);
    if (size == 0 || !read_exactly(file->fd, magic, size, 0) || memcmp(magic, ELFMAG, size) != 0)
        return fail_not_elf(file, error);

    elf_version(EV_CURRENT);
    Elf *elf = file->private->elf = elf_begin(file->fd, ELF_C_READ, NULL);
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || (!header.e_shoff && !header.e_phnum))
        return fail_damaged(file, error);
    file->type = header.e_type;
    file->machine = header.e_machine;
    file->word_bytes = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    // A file for a CPU that has no port is refused later, by that CPU's name.
    const ElfMachine *machine = elf_machine_find(file->machine);
    if (machine && !endian_check(header.e_ident[EI_DATA], file->path, error))
        return false;
    file->private->address_tags = machine ? machine->address_tags : 0;
    file->entry = header.e_entry & ~file->private->address_tags;

    GArray *sections = g_array_new(false, false, sizeof(ElfSection));
    bool whole = header.e_shoff ? read_section_headers(elf, sections)
                                : read_segments_as_sections(elf, sections);
    file->section_count = sections->len;
    file->sections = (ElfSection *)g_array_free(sections, false);
    file->private->contents = g_new0(GBytes *, file->section_count);
    if (!whole || is_half_written(file))
        return fail_damaged(file, error);
    if (!check_expansion(file, error))
        return false;
    file->build_id = read_build_id(elf);
    return true;
}

static ElfFile *elf_file_new(const char *path)
{
    ElfFile *file = g_new0(ElfFile, 1);
    file->path = g_strdup(path);
    file->fd = -1;
    file->private = g_new0(struct ElfFilePrivate, 1);
    g_mutex_init(&file->private->lock);
    return file;
}

ElfFile *elf_file_open(const char *path, GError **error)
{
    g_autoptr(ElfFile) file = elf_file_new(path);
    if (!open_regular_file(file, error) || !unpack_if_module(file, error) ||
        !read_headers(file, error))
        return NULL;
    return g_steal_pointer(&file);
}

ElfFile *elf_file_open_packed(const ElfFile *outer, const ElfSection *section, GError **error)
{
    g_autofree char *name = g_strdup_printf("%s in %s", section->name, outer->path);
    g_autoptr(ElfFile) file = elf_file_new(name);
    file->fd = packed_xz_unpack(name, outer->fd, (off_t)section->file_offset, error);
    if (file->fd < 0)
        return NULL;
    fstat(file->fd, &file->private->when_opened);
    return read_headers(file, error) ? g_steal_pointer(&file) : NULL;
}

void elf_file_free(ElfFile *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->section_count; i++)
        g_bytes_unref(file->private->contents[i]);
    elf_end(file->private->elf);
    if (file->fd >= 0)
        close(file->fd);
    g_mutex_clear(&file->private->lock);
    g_free(file->private->contents);
    g_free(file->private);
    g_free(file->sections);
    g_free(file->build_id);
    g_free(file->path);
    g_free(file);
}

bool elf_file_changed(const ElfFile *file)
{
    const struct stat *then = &file->private->when_opened;
    struct stat now;
    return fstat(file->fd, &now) < 0 || now.st_size != then->st_size ||
           now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

const ElfSection *elf_file_find(const ElfFile *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const ElfSection *section = &file->sections[i];
        if (section->type != SHT_NOBITS && section->size > 0 && g_str_equal(section->name, name))
            return section;
    }
    return NULL;
}

static GBytes *decompress(const ElfFile *file, const uint8_t *stored, size_t stored_size)
{
    CompressionHeader header;
    size_t header_size = compression_header_size(file);
    if (stored_size < header_size)
        return NULL;
    memcpy(&header, stored, header_size);
    stored += header_size;
    stored_size -= header_size;

    uint64_t size = decompressed_size(file, &header);
    g_autofree uint8_t *bytes = g_try_malloc(size);
    if (!bytes)
        return NULL;
    uLongf produced = size;
    if (header.narrow.ch_type == COMPRESSION_ZSTD)
        produced = ZSTD_decompress(bytes, size, stored, stored_size);
    else if (header.narrow.ch_type != ELFCOMPRESS_ZLIB ||
             uncompress(bytes, &produced, stored, stored_size) != Z_OK)
        return NULL;
    return produced == size ? g_bytes_new_take(g_steal_pointer(&bytes), size) : NULL;
}

static GBytes *read_contents(const ElfFile *file, const ElfSection *section)
{
    if (section->type == SHT_NOBITS || !lies_in_file(file, section->file_offset, section->size))
        return NULL;
    g_autofree uint8_t *bytes = g_try_malloc(section->size);
    if (!bytes || !read_exactly(file->fd, bytes, section->size, section->file_offset) ||
        elf_file_changed(file))
        return NULL;
    if (section->flags & SHF_COMPRESSED)
        return decompress(file, bytes, section->size);
    return g_bytes_new_take(g_steal_pointer(&bytes), section->size);
}

static GBytes *read_relocated(ElfFile *file, const ElfSection *section)
{
    GBytes *stored = read_contents(file, section);
    bool is_data = !(section->flags & SHF_EXECINSTR) && section->type != SHT_SYMTAB &&
                   section->type != SHT_RELA && section->type != SHT_REL;
    if (!stored || !file->relocate || !is_data)
        return stored;
    size_t size = 0;
    g_autofree uint8_t *bytes = g_bytes_unref_to_data(stored, &size);
    if (!file->relocate(file, section, bytes, size))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

const uint8_t *elf_file_contents(ElfFile *file, const ElfSection *section, size_t *size)
{
    GBytes **slot = &file->private->contents[section - file->sections];
    g_mutex_lock(&file->private->lock);
    GBytes *contents = *slot;
    g_mutex_unlock(&file->private->lock);

    if (!contents) {
        // Read unlocked: one thread's large section must not hold up another's small one.
        g_autoptr(GBytes) fresh = read_relocated(file, section);
        g_mutex_lock(&file->private->lock);
        if (!*slot)
            *slot = g_steal_pointer(&fresh);
        contents = *slot;
        g_mutex_unlock(&file->private->lock);
    }
    return contents ? g_bytes_get_data(contents, size) : NULL;
}

bool elf_file_read_part(const ElfFile *file, const ElfSection *section, uint64_t start,
                        uint8_t *buffer, size_t size)
{
    return lies_in_file(file, section->file_offset, section->size) &&
           read_exactly(file->fd, buffer, size, section->file_offset + start);
}

bool elf_file_crc(const ElfFile *file, uint32_t *crc)
{
    g_autofree uint8_t *chunk = g_malloc(CRC_CHUNK_BYTES);
    uint64_t size = file->private->when_opened.st_size;
    *crc = 0;
    for (uint64_t done = 0; done < size; done += CRC_CHUNK_BYTES) {
        unsigned length = MIN(size - done, CRC_CHUNK_BYTES);
        if (!read_exactly(file->fd, chunk, length, done))
            return false;
        *crc = crc32(*crc, chunk, length);
    }
    return true;
}

static bool lies_in_loaded_section(const ElfFile *file, size_t section_number, uint64_t address)
{
    if (section_number >= file->section_count)
        return false;
    const ElfSection *section = &file->sections[section_number];
    return (section->flags & SHF_ALLOC) && !(section->flags & SHF_TLS) &&
           address - section->address < section->size;
}

static void read_symbol_table(ElfFile *file, Elf_Scn *table, GArray *symbols)
{
    GElf_Shdr header;
    if (!gelf_getshdr(table, &header))
        return;
    Elf_Data *data = elf_getdata(table, NULL);
    GElf_Sym raw;
    uint32_t source_file = 0;
    for (int i = 1; gelf_getsym(data, i, &raw); i++) {
        RawSymbol symbol = {.name = elf_strptr(file->private->elf, header.sh_link, raw.st_name),
                            .address = raw.st_value,
                            .size = raw.st_size,
                            .index = i,
                            .type = GELF_ST_TYPE(raw.st_info),
                            .binding = GELF_ST_BIND(raw.st_info)};
        source_file += symbol.type == STT_FILE;
        symbol.source_file = symbol.binding == STB_LOCAL ? source_file : 0;
        if (symbol.type != STT_OBJECT)
            symbol.address &= ~file->private->address_tags;
        if (file->type == ET_REL && raw.st_shndx < MIN(file->section_count, SHN_LORESERVE))
            symbol.address += file->sections[raw.st_shndx].address;
        bool placed = raw.st_shndx >= SHN_LORESERVE
                          ? raw.st_shndx == SHN_XINDEX && file->type != ET_REL
                          : lies_in_loaded_section(file, raw.st_shndx, symbol.address);
        if (placed && symbol.name)
            g_array_append_val(symbols, symbol);
    }
}

void elf_file_read_symbols(ElfFile *file, uint32_t table_type, GArray *symbols)
{
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&file->private->lock);
    for (size_t i = 0; i < file->section_count; i++) {
        if (file->sections[i].type == table_type)
            read_symbol_table(file, elf_getscn(file->private->elf, i), symbols);
    }
}
