#include "object/dwarf/dwarf_reader.h"

#include <dwarf.h>
#include <gelf.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/self.h"
#include "host/truncation_guard.h"
#include "object/dwarf/address_ranges.h"
#include "object/dwarf/dwarf_types.h"
#include "object/dwarf/dwarf_unit.h"
#include "object/dwarf/inline_search.h"

#define MAX_LANES 16
#define MIN_UNITS_PER_LANE 8 // fewer do not repay a thread and a handle
#define UNITS_PER_RELEASE 64
#define SPLIT_PROBES 64

// A libdw handle serves one thread at a time, so each thread gets its own.
typedef struct {
    DwarfReader *reader;
    Dwarf *dwarf;
    DwarfContext context;
    bool faulted;
} Lane;

typedef struct {
    Dwarf_Off offset;
    _Atomic(Lane *) lane; // the first to want it, whose handle it then belongs to
    DwarfUnit *parsed;    // or NULL
} Unit;

typedef struct {
    uint64_t address;
    Unit *unit;
    const AddressRange *range;
    SourceFrame *frames;
    uint32_t depth;
} Task;

struct DwarfReader {
    DwarfSource source;
    DwarfContext context; // what the lanes' contexts start from
    bool lost_file;
    Elf *elf; // mapped, since DWARF is large and little of it is read
    Lane lanes[MAX_LANES];
    unsigned lane_count;
    Cursor mapped[3];    // the large sections, where they are the file's own pages
    atomic_uint visits;  // to units
    GArray *unit_ranges; // of AddressRange, by the first lane's handle; NULL before the first use
    GHashTable *units;   // Dwarf_CU to Unit
    GArray *tasks;       // the last that were prepared, by address; or NULL
};

static void unit_free(void *data)
{
    Unit *unit = data;
    g_clear_pointer(&unit->parsed, dwarf_unit_free);
    g_free(unit);
}

DwarfReader *dwarf_reader_new(DwarfSource source, const CodeMap *code, const SymbolTable *symbols)
{
    DwarfReader *reader = g_new0(DwarfReader, 1);
    reader->source = source;
    reader->context =
        (DwarfContext){.code = code, .symbols = symbols, .is_linked = source.is_linked};
    reader->units = g_hash_table_new_full(NULL, NULL, NULL, unit_free);
    return reader;
}

void dwarf_reader_free(DwarfReader *reader)
{
    if (!reader)
        return;
    g_clear_pointer(&reader->tasks, g_array_unref);
    g_hash_table_unref(reader->units);
    g_clear_pointer(&reader->unit_ranges, g_array_unref);
    truncation_guard_enter();
    for (unsigned i = 0; i < reader->lane_count; i++) {
        dwarf_end(reader->lanes[i].dwarf);
        g_string_chunk_free(reader->lanes[i].context.strings);
    }
    elf_end(reader->elf);
    truncation_guard_leave();
    g_free(reader);
}

// libdw 0.188 passes over zstd sections in silence, and applies no relocations.
static void substitute_contents(DwarfReader *reader, size_t section_number)
{
    size_t size = 0;
    const uint8_t *bytes =
        reader->source.prepare_section(reader->source.file, section_number, &size);
    Elf_Scn *section = elf_getscn(reader->elf, section_number);
    Elf_Data *data = bytes ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !gelf_getshdr(section, &header))
        return;
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
    data->d_buf = (void *)bytes;
    data->d_size = size;
    data->d_type = ELF_T_BYTE;
}

// The contents of .debug_NAME as libdw sees them. It has decompressed a .zdebug_NAME by now.
static Cursor debug_section(const DwarfReader *reader, const char *name)
{
    g_autofree char *plain = g_strconcat(".debug_", name, NULL);
    g_autofree char *packed = g_strconcat(".zdebug_", name, NULL);
    const DwarfSource *source = &reader->source;
    size_t number = source->find_section(source->file, plain);
    number = number ? number : source->find_section(source->file, packed);
    Elf_Data *data = number ? elf_getdata(elf_getscn(reader->elf, number), NULL) : NULL;
    Cursor section = data ? cursor_over(data->d_buf, data->d_size) : (Cursor){0};
    section.big_endian = data && elf_getident(reader->elf, NULL)[EI_DATA] == ELFDATA2MSB;
    return section;
}

// The whole pages of a section that is still the file's mapping, and not a copy.
static Cursor mapped_pages(const DwarfReader *reader, Cursor section)
{
    size_t file_size = 0;
    uintptr_t file = (uintptr_t)elf_rawfile(reader->elf, &file_size);
    uintptr_t page = sysconf(_SC_PAGESIZE);
    // A libelf that could not map the file has read it to the heap, which is not page-aligned.
    if (!file || file % page != 0 || (uintptr_t)section.at - file >= file_size)
        return (Cursor){0};
    cursor_bytes(&section, -(uintptr_t)section.at % page);
    return cursor_take(&section, cursor_left(&section) / page * page);
}

// Pages that were read would otherwise stay ours: 170 MB of a Linux kernel's.
static void release_pages(DwarfReader *reader)
{
    for (size_t i = 0; i < G_N_ELEMENTS(reader->mapped); i++) {
        if (cursor_left(&reader->mapped[i]) > 0)
            madvise((void *)reader->mapped[i].at, cursor_left(&reader->mapped[i]), MADV_DONTNEED);
    }
}

static void count_visit(DwarfReader *reader)
{
    if (++reader->visits % UNITS_PER_RELEASE == 0)
        release_pages(reader);
}

static bool add_lane(DwarfReader *reader)
{
    Dwarf *dwarf = dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL);
    if (!dwarf)
        return false;
    Lane *lane = &reader->lanes[reader->lane_count++];
    *lane = (Lane){.reader = reader, .dwarf = dwarf, .context = reader->context};
    lane->context.strings = g_string_chunk_new(1 << 16);
    lane->context.line_sections = (LineSections){.lines = debug_section(reader, "line"),
                                                 .line_strings = debug_section(reader, "line_str"),
                                                 .strings = debug_section(reader, "str")};
    return true;
}

// The units' own ranges are used because clang writes no .debug_aranges.
static void map_units(DwarfReader *reader)
{
    reader->unit_ranges = g_array_new(false, false, sizeof(AddressRange));
    reader->elf = elf_begin(reader->source.fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (!reader->elf)
        return;
    for (size_t i = 0; i < reader->source.section_count; i++)
        substitute_contents(reader, i);
    if (!add_lane(reader))
        return;
    reader->mapped[0] = mapped_pages(reader, debug_section(reader, "info"));
    reader->mapped[1] = mapped_pages(reader, debug_section(reader, "line"));
    reader->mapped[2] = mapped_pages(reader, debug_section(reader, "abbrev"));

    Dwarf_CU *unit = NULL;
    Dwarf_Die entry;
    while (dwarf_get_units(reader->lanes[0].dwarf, unit, &unit, NULL, NULL, &entry, NULL) == 0) {
        if (entry.cu)
            address_ranges_add(reader->unit_ranges, &entry, reader->context.code);
        count_visit(reader);
    }
    address_ranges_sort(reader->unit_ranges);
}

static bool file_changed(const DwarfReader *reader)
{
    return reader->source.changed(reader->source.file);
}

// False if the file cannot be trusted; else call end_reading().
static bool begin_reading(DwarfReader *reader)
{
    reader->lost_file = reader->lost_file || file_changed(reader);
    if (reader->lost_file)
        return false;
    truncation_guard_enter();
    if (!reader->unit_ranges)
        map_units(reader);
    return true;
}

// Whether what was read can be trusted.
static bool end_reading(DwarfReader *reader)
{
    reader->lost_file |= !truncation_guard_leave() || file_changed(reader);
    return !reader->lost_file;
}

static Unit *unit_of(DwarfReader *reader, AddressRange *range)
{
    Unit *unit = g_hash_table_lookup(reader->units, range->entry.cu);
    if (!unit) {
        unit = g_new0(Unit, 1);
        unit->offset = dwarf_dieoffset(&range->entry);
        g_hash_table_insert(reader->units, range->entry.cu, unit);
    }
    return unit;
}

// Gives the unit to the lane unless another has it. Returns whether it is this lane's.
static bool claim(Lane *lane, Unit *unit)
{
    Lane *owner = NULL;
    return atomic_compare_exchange_strong(&unit->lane, &owner, lane) || owner == lane;
}

// Returns whether the unit could be read. A lane must have claimed it.
static bool parse_unit(Unit *unit)
{
    Lane *lane = unit->lane;
    Dwarf_Die entry;
    if (!unit->parsed && dwarf_offdie(lane->dwarf, unit->offset, &entry)) {
        count_visit(lane->reader);
        unit->parsed = dwarf_unit_new(&entry, &lane->context);
    }
    return unit->parsed != NULL;
}

static uint32_t look_in_unit(Unit *unit, uint64_t address, const AddressRange *range,
                             SourceFrame *frames)
{
    return parse_unit(unit) ? dwarf_unit_lookup(unit->parsed, address, range, frames) : 0;
}

static int compare_addresses(const void *left, const void *right)
{
    const Task *a = left;
    const Task *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

static int compare_units(const void *left, const void *right)
{
    const Unit *a = ((const Task *)left)->unit;
    const Unit *b = ((const Task *)right)->unit;
    return a == b ? compare_addresses(left, right)
                  : (a->offset > b->offset) - (a->offset < b->offset);
}

static const Task *find_prepared(const DwarfReader *reader, uint64_t address)
{
    if (!reader->tasks || reader->tasks->len == 0)
        return NULL;
    return bsearch(&(Task){.address = address}, reader->tasks->data, reader->tasks->len,
                   sizeof(Task), compare_addresses);
}

uint32_t dwarf_reader_lookup(DwarfReader *reader, uint64_t address,
                             SourceFrame frames[IMAGE_MAX_INLINE_DEPTH])
{
    const Task *task = find_prepared(reader, address);
    if (task && task->depth > 0) {
        memcpy(frames, task->frames, task->depth * sizeof *frames);
        return task->depth;
    }
    if (!begin_reading(reader))
        return 0;
    uint32_t depth = 0;
    AddressRange *range = NULL;
    while (depth == 0 && (range = address_ranges_find(reader->unit_ranges, address, range))) {
        Unit *unit = unit_of(reader, range);
        claim(&reader->lanes[0], unit);
        depth = look_in_unit(unit, address, range, frames);
    }
    return end_reading(reader) ? depth : 0;
}

static void task_clear(void *task)
{
    g_free(((Task *)task)->frames);
}

// Lists the tasks by unit, and returns the number of units that are yet to be parsed.
static unsigned plan_tasks(DwarfReader *reader, const uint64_t *addresses, size_t count)
{
    reader->tasks = g_array_new(false, false, sizeof(Task));
    g_array_set_clear_func(reader->tasks, task_clear);
    for (size_t i = 0; i < count; i++) {
        AddressRange *range = address_ranges_find(reader->unit_ranges, addresses[i], NULL);
        if (!range)
            continue;
        Task task = {.address = addresses[i], .unit = unit_of(reader, range), .range = range};
        g_array_append_val(reader->tasks, task);
    }
    g_array_sort(reader->tasks, compare_units);

    unsigned fresh = 0;
    const Task *tasks = (const Task *)reader->tasks->data;
    for (unsigned i = 0; i < reader->tasks->len; i++)
        fresh += !tasks[i].unit->parsed && (i == 0 || tasks[i].unit != tasks[i - 1].unit);
    return fresh;
}

// Every lane goes through all the tasks, and does those whose unit it has or can claim.
static void run_tasks(Lane *lane)
{
    GArray *tasks = lane->reader->tasks;
    for (unsigned i = 0; i < tasks->len; i++) {
        Task *task = &g_array_index(tasks, Task, i);
        if (!claim(lane, task->unit))
            continue;
        SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
        task->depth = look_in_unit(task->unit, task->address, task->range, frames);
        task->frames = g_memdup2(frames, task->depth * sizeof *frames);
    }
}

static void *run_thread(void *data)
{
    Lane *lane = data;
    truncation_guard_enter();
    run_tasks(lane);
    lane->faulted = !truncation_guard_leave();
    return NULL;
}

// The tasks of a lane that gets no thread are left to dwarf_reader_lookup().
static void run_lanes(DwarfReader *reader, unsigned count)
{
    GThread *threads[MAX_LANES] = {0};
    for (unsigned i = 1; i < count; i++)
        threads[i] = g_thread_try_new("dwarf", run_thread, &reader->lanes[i], NULL);
    run_tasks(&reader->lanes[0]);
    for (unsigned i = 1; i < count; i++) {
        if (threads[i])
            g_thread_join(threads[i]);
        reader->lost_file |= reader->lanes[i].faulted;
    }
}

// Unlike g_get_num_processors() in GLib 2.74, this respects taskset and cpusets.
static unsigned usable_cores(void)
{
    return MAX(self_core_count(), 1);
}

void dwarf_reader_prepare(DwarfReader *reader, const uint64_t *addresses, size_t count)
{
    g_clear_pointer(&reader->tasks, g_array_unref);
    if (count == 0 || !begin_reading(reader))
        return;
    unsigned wanted = plan_tasks(reader, addresses, count) / MIN_UNITS_PER_LANE;
    unsigned cores = MIN(usable_cores(), MAX_LANES);
    while (reader->lane_count < MIN(wanted, cores) && add_lane(reader))
        continue;
    if (reader->tasks->len > 0)
        run_lanes(reader, reader->lane_count);
    g_array_sort(reader->tasks, compare_addresses);
    // Late in a recording few units are new, but each lookup still brings in pages of the others.
    release_pages(reader);
    if (!end_reading(reader))
        g_clear_pointer(&reader->tasks, g_array_unref);
}

void dwarf_reader_find_inlined(DwarfReader *reader, const char *name, bool whole, GArray *addresses)
{
    if (!begin_reading(reader))
        return;
    InlineSearch search = {name, whole, addresses};
    // Split units keep their names in their own files.
    bool hopeful = reader->lane_count > 0 &&
                   inline_search_may_find(&search, reader->lanes[0].context.line_sections.strings);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < reader->unit_ranges->len; i++) {
        Dwarf_Die *entry = &g_array_index(reader->unit_ranges, AddressRange, i).entry;
        uint8_t type = 0;
        dwarf_cu_info(entry->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
        if ((hopeful || type == DW_UT_skeleton) && g_hash_table_add(seen, entry->cu)) {
            inline_search_unit(&search, entry);
            count_visit(reader);
        }
    }
    if (!end_reading(reader))
        g_array_set_size(addresses, 0);
}

void dwarf_reader_list_lines(DwarfReader *reader, GArray *addresses)
{
    if (!begin_reading(reader))
        return;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < reader->unit_ranges->len; i++) {
        Unit *unit = unit_of(reader, &g_array_index(reader->unit_ranges, AddressRange, i));
        claim(&reader->lanes[0], unit);
        if (g_hash_table_add(seen, unit) && parse_unit(unit))
            dwarf_unit_list_lines(unit->parsed, addresses);
    }
    if (!end_reading(reader))
        g_array_set_size(addresses, 0);
}

bool dwarf_reader_visit_types(DwarfReader *reader, TypeVisitor visit, void *context)
{
    if (!begin_reading(reader))
        return false;
    TypeSource *types = dwarf_types_new(reader->lanes[0].dwarf);
    bool any = reader->lane_count > 0 && dwarf_types_any(types);
    if (any)
        visit(context, types);
    dwarf_types_free(types);
    return end_reading(reader) && any;
}

char *dwarf_reader_missing_file(DwarfReader *reader)
{
    if (file_changed(reader) || !begin_reading(reader))
        return NULL;
    const char *name = NULL;
    unsigned step = reader->unit_ranges->len / SPLIT_PROBES + 1;
    for (unsigned i = 0; i < reader->unit_ranges->len && !name; i++) {
        Dwarf_Die entry = g_array_index(reader->unit_ranges, AddressRange, i).entry;
        const Unit *unit = g_hash_table_lookup(reader->units, entry.cu);
        // The handle that parsed a unit has looked for its file already.
        if (unit && unit->parsed ? dwarf_offdie(unit->lane->dwarf, unit->offset, &entry) != NULL
                                 : i % step == 0)
            name = dwarf_unit_missing_file(&entry);
    }
    g_autofree char *copy = g_strdup(name);
    return end_reading(reader) ? g_steal_pointer(&copy) : NULL;
}

bool dwarf_reader_lost_file(const DwarfReader *reader)
{
    return reader->lost_file;
}
