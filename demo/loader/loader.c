/* Loads the kernel, which QEMU passes as a multiboot module, at KERNEL_BASE. Paging is off here. */
#include "kernel/bytes.h"
#include "kernel/page.h"
#include "kernel/power.h"
#include "loader/boot_info.h"
#include "loader/elf.h"
#include "loader/multiboot.h"

#define DIRECT_MAP_GIB 4

typedef uint64_t page_table[PAGE_TABLE_ENTRIES] __attribute__((aligned(PAGE_SIZE)));

/* The interface to start.S. */
_Noreturn void loader_main(const struct multiboot_info *machine);
_Noreturn void loader_enter_kernel(uint64_t *root_table, uint64_t entry, uint64_t argument);

static page_table root, low_level3, kernel_level2, kernel_level1;
static page_table direct_level3, direct_level2[DIRECT_MAP_GIB];
static struct boot_info boot_info;

static void *at(uint64_t physical)
{
    return (void *)(uintptr_t)physical;
}

static void link_table(uint64_t *table, int level, uint64_t address, const uint64_t *next)
{
    table[page_table_index(address, level)] = (uintptr_t)next | PAGE_PRESENT | PAGE_WRITABLE;
}

static void build_page_tables(void)
{
    link_table(root, 4, DIRECT_MAP_BASE, direct_level3);
    for (uint64_t gib = 0; gib < DIRECT_MAP_GIB; gib++) {
        uint64_t flags = PAGE_PRESENT | PAGE_WRITABLE | PAGE_LARGE;
        if (gib == DIRECT_MAP_GIB - 1)
            flags |= PAGE_UNCACHED;
        link_table(direct_level3, 3, gib << 30, direct_level2[gib]);
        for (uint64_t i = 0; i < PAGE_TABLE_ENTRIES; i++)
            direct_level2[gib][i] = (gib << 30) | (i << 21) | flags;
    }

    link_table(root, 4, KERNEL_BASE, low_level3);
    link_table(low_level3, 3, KERNEL_BASE, kernel_level2);
    link_table(kernel_level2, 2, KERNEL_BASE, kernel_level1);

    /* The loader has to stay where it is while paging comes on. The kernel removes this. */
    link_table(low_level3, 3, 0, direct_level2[0]);
}

/* Copies a segment into the image, which starts at physical address `image`, and maps it. */
static void load_segment(const struct elf_segment *segment, uint64_t file, uint64_t image)
{
    uint64_t end = page_round_up(segment->address + segment->memory_size);
    if (end > (uint64_t)PAGE_TABLE_ENTRIES * PAGE_SIZE || image + end > boot_info.free_end)
        power_fail("loader: the kernel must fit in 2 MiB, and in the machine's memory");

    memset(at(image + segment->address), 0, segment->memory_size);
    memcpy(at(image + segment->address), at(file + segment->offset), segment->file_size);

    uint64_t flags = PAGE_PRESENT | (segment->flags & ELF_SEGMENT_WRITABLE ? PAGE_WRITABLE : 0);
    for (uint64_t page = page_round_down(segment->address); page < end; page += PAGE_SIZE)
        kernel_level1[page / PAGE_SIZE] = (image + page) | flags;
    boot_info.free_start = image + end;
}

static void relocate(const struct elf_dynamic *dynamic, uint64_t image)
{
    uint64_t table = 0;
    uint64_t size = 0;
    for (; dynamic->tag != 0; dynamic++) {
        if (dynamic->tag == ELF_DYNAMIC_RELA)
            table = dynamic->value;
        else if (dynamic->tag == ELF_DYNAMIC_RELA_SIZE)
            size = dynamic->value;
    }

    const struct elf_relocation *end = at(image + table + size);
    for (const struct elf_relocation *each = at(image + table); each < end; each++) {
        if (each->type != ELF_RELOCATION_RELATIVE)
            power_fail("loader: the kernel has a relocation that is not R_X86_64_RELATIVE");
        *(uint64_t *)at(image + each->address) = KERNEL_BASE + each->addend;
    }
}

/* Returns the address of the kernel's entry point. */
static uint64_t load_kernel(const struct multiboot_module *module)
{
    const struct elf_header *header = at(module->start);
    if (module->end - module->start < sizeof *header || header->magic != ELF_MAGIC ||
        header->type != ELF_TYPE_PIE || header->machine != ELF_MACHINE_X86_64)
        power_fail("loader: -initrd is not a position-independent x86-64 ELF file");

    uint64_t image = page_round_up(module->end);
    const struct elf_segment *segments = at(module->start + header->segments_offset);
    for (unsigned i = 0; i < header->segment_count; i++) {
        if (segments[i].type == ELF_SEGMENT_LOAD)
            load_segment(&segments[i], module->start, image);
    }
    for (unsigned i = 0; i < header->segment_count; i++) {
        if (segments[i].type == ELF_SEGMENT_DYNAMIC)
            relocate(at(image + segments[i].address), image);
    }
    return KERNEL_BASE + header->entry;
}

/* Returns the end of the usable memory that holds `address`. */
static uint64_t find_memory_end(const struct multiboot_info *machine, uint64_t address)
{
    for (uint32_t offset = 0; offset < machine->memory_map_size;) {
        const struct multiboot_memory *range = at(machine->memory_map + offset);
        if (range->type == MULTIBOOT_MEMORY_USABLE && address - range->start < range->length)
            return page_round_down(range->start + range->length);
        offset += sizeof range->size + range->size;
    }
    power_fail("loader: the memory map has no room for the kernel; raise -m");
}

static void copy_arguments(const char *command_line)
{
    /* The first word is the loader's own file name. */
    while (*command_line != '\0' && *command_line != ' ')
        command_line++;
    for (size_t i = 0; command_line[i] != '\0'; i++) {
        if (i == sizeof boot_info.arguments - 1)
            power_fail("loader: the boot arguments must be shorter than %lu characters",
                       (unsigned long)i);
        boot_info.arguments[i] = command_line[i];
    }
}

void loader_main(const struct multiboot_info *machine)
{
    if (machine->module_count == 0)
        power_fail("loader: no kernel; give it to QEMU as -initrd");
    const struct multiboot_module *kernel = at(machine->modules);

    copy_arguments(at(machine->command_line));
    boot_info.free_end = find_memory_end(machine, kernel->end);
    build_page_tables();
    uint64_t entry = load_kernel(kernel);
    loader_enter_kernel(root, entry, DIRECT_MAP_BASE + (uintptr_t)&boot_info);
}
