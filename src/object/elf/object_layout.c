#include "object/elf/object_layout.h"

#include <elf.h>

#include "base/sample.h"

// Addresses must stay within the reach of a 32-bit relocation.
#define ROOM_FOR_GAPS (UINT64_C(1) << 30)

typedef enum {
    PART_CORE,
    PART_INIT,  // loaded apart, and freed once the module has started
    PART_STUBS, // written by the loader, which also decides their size
    PART_DATA,
    PART_NOT_LOADED,
} Part;

typedef struct {
    ElfFile *file;
    bool is_module;
    bool keeps_exit_code;
    uint64_t gap;
    uint64_t next;
} Layout;

bool object_is_linux_module(const ElfFile *file)
{
    for (size_t i = 0; file->type == ET_REL && i < file->section_count; i++) {
        if (g_str_equal(file->sections[i].name, ".gnu.linkonce.this_module"))
            return true;
    }
    return false;
}

static bool can_be_unloaded(ElfFile *module)
{
    const ElfSection *section = elf_file_find(module, ".modinfo");
    size_t size = 0;
    const uint8_t *text = section ? elf_file_contents(module, section, &size) : NULL;
    return !text || memmem(text, size, " mod_unload", strlen(" mod_unload"));
}

static Part part_of(const Layout *layout, const ElfSection *section)
{
    if (!(section->flags & SHF_ALLOC))
        return PART_NOT_LOADED;
    if (g_str_has_suffix(section->name, ".plt") ||
        g_str_has_suffix(section->name, ".ftrace_trampoline"))
        return PART_STUBS;
    if (!(section->flags & SHF_EXECINSTR))
        return PART_DATA;
    bool is_freed = g_str_has_prefix(section->name, ".init") ||
                    (g_str_has_prefix(section->name, ".exit") && !layout->keeps_exit_code);
    return is_freed ? PART_INIT : PART_CORE;
}

static uint64_t align_up(uint64_t address, uint64_t alignment)
{
    return alignment > 1 ? (address + alignment - 1) / alignment * alignment : address;
}

static void leave_gap(Layout *layout)
{
    if (layout->next > 0)
        layout->next = align_up(layout->next + layout->gap, PAGE_BYTES);
}

static void lay_out_part(Layout *layout, Part part)
{
    leave_gap(layout);
    for (size_t i = 0; i < layout->file->section_count; i++) {
        ElfSection *section = &layout->file->sections[i];
        Part its_part = part_of(layout, section);
        if (its_part == part) {
            section->address = align_up(layout->next, section->alignment);
            layout->next = section->address + section->size;
        }
        bool next_is_unknown = layout->is_module ? its_part == PART_STUBS : its_part == part;
        if (next_is_unknown && part < PART_STUBS)
            leave_gap(layout);
    }
}

void object_lay_out(ElfFile *object)
{
    Layout layout = {.file = object,
                     .is_module = object_is_linux_module(object),
                     .keeps_exit_code = can_be_unloaded(object)};
    // Two offsets that differ by less than the code's size would look like another build.
    for (size_t i = 0; i < object->section_count; i++) {
        ElfSection *section = &object->sections[i];
        if (part_of(&layout, section) == PART_STUBS)
            section->flags &= ~(uint64_t)SHF_EXECINSTR;
        if (section->flags & SHF_EXECINSTR)
            layout.gap += section->size;
        section->address = 0;
    }
    layout.gap = MIN(layout.gap, ROOM_FOR_GAPS / MAX(object->section_count, 1)) + PAGE_BYTES;
    for (Part part = PART_CORE; part < PART_NOT_LOADED; part++)
        lay_out_part(&layout, part);
    object->entry = UINT64_MAX;
}

void object_share_layout(const ElfFile *object, ElfFile *debug_file)
{
    // Names may repeat, but stripping keeps the order.
    size_t next = 0;
    for (size_t i = 0; i < debug_file->section_count; i++) {
        ElfSection *section = &debug_file->sections[i];
        if (!(section->flags & SHF_ALLOC))
            continue;
        size_t same = next;
        while (same < object->section_count &&
               !g_str_equal(object->sections[same].name, section->name))
            same++;
        if (same == object->section_count)
            continue;
        section->address = object->sections[same].address;
        next = same + 1;
    }
}
