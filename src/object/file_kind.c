#include "object/file_kind.h"

#include <fcntl.h>
#include <glib.h>
#include <stdint.h>
#include <unistd.h>

#include "arch/isa_tools.h"

static const char pe_kind[] = "a PE file of over 1 GiB";

// An ISO may begin as a disk does, so it comes before that.
static const FileMagic magics[] = {
    {MAGIC(0, "MZ\0\0zimg"), "a compressed kernel in an EFI wrapper"},
    {MAGIC(0, "\x27\x05\x19\x56"), "a uImage (a kernel wrapped for U-Boot)"},
    {MAGIC(0, "\xd0\x0d\xfe\xed"), "a FIT image or a device tree"},
    {MAGIC(0, "ANDROID!"), "an Android boot image"},
    {MAGIC(0x8001, "CD001"), "an ISO disc image"},
    {MAGIC(0, "MZ"), pe_kind},
    {MAGIC(0, "Microsof"), "a PDB, which has the names of a PE file but not its code"},
    {MAGIC(0, "\x1f\x8b"), "compressed with gzip"},
    {MAGIC(0, "\xfd\x37zXZ\0"), "compressed with xz"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "compressed with zstd"},
    {MAGIC(4, "1AY&SY"), "compressed with bzip2"},
    {MAGIC(0, "\x04\x22\x4d\x18"), "compressed with lz4"},
    {MAGIC(0, "\x02\x21\x4c\x18"), "compressed with lz4"},
    {MAGIC(0, "\x89LZO"), "compressed with lzop"},
    {MAGIC(0, "\x5d\0\0"), "compressed with lzma"},
    {MAGIC(0, "07070"), "a cpio archive, such as an initramfs"},
    {MAGIC(0, "!<arch>\n"), "an archive of object files"},
    {MAGIC(0, "QFI\xfb"), "a qcow2 disk image"},
    {MAGIC(0x1fe, "\x55\xaa"), "a disk image or a boot sector"},
};

bool file_kind_is_linker_map(int fd)
{
    // The sections with which GNU ld may begin, and lld's column heads.
    static const char *const openings[] = {
        "Archive member included",   "As-needed library included",
        "Allocating common symbols", "Merging program properties",
        "Discarded input sections",  "There are no discarded input",
        "Memory Configuration",      "VMA  ",
    };
    char head[64] = {0};
    if (pread(fd, head, sizeof head - 1, 0) <= 0)
        return false;
    g_strchug(head);
    for (size_t i = 0; i < G_N_ELEMENTS(openings); i++) {
        if (g_str_has_prefix(head, openings[i]))
            return true;
    }
    return false;
}

static bool has_magic(int fd, const FileMagic *magic)
{
    char found[8];
    return magic->size && pread(fd, found, magic->size, magic->offset) == (ssize_t)magic->size &&
           memcmp(found, magic->bytes, magic->size) == 0;
}

const char *file_kind_describe(int fd)
{
    // Linux's images come first, since they double as EFI programs.
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        if (has_magic(fd, &isa_tools(isa)->elf->boot_image))
            return isa_tools(isa)->elf->boot_image.kind;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(magics); i++) {
        if (has_magic(fd, &magics[i]))
            return magics[i].kind;
    }
    return NULL;
}

bool file_kind_is_pe(int fd)
{
    return has_magic(fd, &(FileMagic){MAGIC(0, "MZ")}) && file_kind_describe(fd) == pe_kind;
}

#define MULTIBOOT_MAGIC 0x1badb002U
#define MULTIBOOT2_MAGIC 0xe85250d6U
#define MULTIBOOT_SEARCH_BYTES 32768

bool file_kind_is_multiboot(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return false;
    uint32_t words[MULTIBOOT_SEARCH_BYTES / sizeof(uint32_t)];
    ssize_t count = pread(fd, words, sizeof words, 0) / (ssize_t)sizeof *words;
    close(fd);
    for (ssize_t i = 0; i + 3 < count; i++) {
        uint32_t sum = words[i] + words[i + 1] + words[i + 2];
        if ((words[i] == MULTIBOOT_MAGIC && sum == 0) ||
            (words[i] == MULTIBOOT2_MAGIC && sum + words[i + 3] == 0))
            return true;
    }
    return false;
}
