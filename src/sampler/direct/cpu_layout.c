#include "sampler/direct/cpu_layout.h"

#include <string.h>

#include "arch/cpu_env.h"
#include "sampler/direct/field.h"

#define MAX_FIELDS 40
#define STOPS_TO_PROVE 2
// No field's neighbourhood has more places.
#define MAX_CANDIDATES 2048
// Bytes that cost less to read than another range does. It spans vector registers that lie before
// the pc, so that the pc is read at the same moment as the others.
#define RANGE_GAP 6144
#define URGENT_DOUBTS (~(1U << NEED_OPTIONAL | 1U << NEED_HALT))

typedef struct {
    unsigned start;
    unsigned end;
} Stretch;

typedef struct {
    Field field;
    GArray *chosen; // the Candidates that a sample reads
    bool dormant;   // it has only been 0, which says nothing of where it is
    unsigned read_count;
    Candidate read[MAX_CANDIDATES]; // the chosen ones, with offsets into a sample's bytes
} Entry;

// Decoding follows no pointer in it but those to constant tables.
struct CpuLayout {
    const Arch *arch;
    const FieldTable *table;
    bool misfit; // the latest stop contradicted it
    Entry entries[MAX_FIELDS];
    unsigned count;
    Stretch ranges[CPU_FINDER_MAX_RANGES];
    unsigned range_count;
    CpuEnv env;
    int env_start; // the entry that the env begins with, or -1
};

CpuLayout *cpu_layout_new(const Arch *arch, const FieldTable *table)
{
    CpuLayout *layout = g_new0(CpuLayout, 1);
    layout->arch = arch;
    layout->env_start = -1;
    for (const FieldSpec *spec = table->fields; spec->keys; spec++) {
        g_assert(layout->count < MAX_FIELDS);
        Entry *entry = &layout->entries[layout->count++];
        field_init(&entry->field, spec, arch);
        entry->chosen = g_array_new(false, false, sizeof(Candidate));
        if (spec->starts_env)
            layout->env_start = (int)(entry - layout->entries);
    }
    layout->table = table;
    cpu_env_init(&layout->env, arch);
    return layout;
}

void cpu_layout_free(CpuLayout *layout)
{
    for (unsigned i = 0; layout && i < layout->count; i++) {
        field_clear(&layout->entries[i].field);
        g_array_unref(layout->entries[i].chosen);
    }
    g_free(layout);
}

size_t cpu_layout_size(void)
{
    return sizeof(CpuLayout);
}

void cpu_layout_copy_for_reading(const CpuLayout *layout, CpuLayout *copy)
{
    *copy = *layout;
}

// Where a field may start. Empty while the field that it is near to has no place.
static Stretch neighbourhood(const CpuLayout *layout, const FieldSpec *spec)
{
    if (spec->near == FIELD_ANCHOR)
        return (Stretch){0, (unsigned)spec->reach};
    const Entry *near = &layout->entries[spec->near];
    if (near->chosen->len != 1)
        return (Stretch){0};
    Candidate place = g_array_index(near->chosen, Candidate, 0);
    if (spec->reach < 0)
        return (Stretch){(unsigned)MAX(place.offset + spec->reach, 0), place.offset};
    unsigned end = field_end(&near->field, place);
    return (Stretch){end, end + (unsigned)spec->reach};
}

static void choose(const CpuLayout *layout, Entry *entry)
{
    const Field *field = &entry->field;
    Pick pick = field->spec->pick;
    g_array_set_size(entry->chosen, 0);
    entry->dormant = pick == PICK_AGREED && !field->bits_seen;
    if (field->stops < STOPS_TO_PROVE || entry->dormant ||
        (pick == PICK_NEAREST && !field->bits_seen))
        return;
    Stretch span = neighbourhood(layout, field->spec);
    for (unsigned i = 0; i < field->candidates->len; i++) {
        Candidate candidate = g_array_index(field->candidates, Candidate, i);
        if (candidate.offset >= span.start && candidate.offset < span.end)
            g_array_append_val(entry->chosen, candidate);
    }
    if (entry->chosen->len > 1 && pick != PICK_AGREED && pick != PICK_WATCHED)
        g_array_set_size(entry->chosen, pick == PICK_ONLY ? 0 : 1);
}

static void mark(uint8_t *wanted, const Entry *entry)
{
    for (unsigned i = 0; i < entry->chosen->len; i++) {
        Candidate candidate = g_array_index(entry->chosen, Candidate, i);
        memset(wanted + candidate.offset, 1,
               field_end(&entry->field, candidate) - candidate.offset);
    }
}

// The one place of the env, or NULL.
static const GArray *env_place(const CpuLayout *layout)
{
    const GArray *chosen = layout->env_start < 0 ? NULL : layout->entries[layout->env_start].chosen;
    return chosen && chosen->len == 1 ? chosen : NULL;
}

static bool knows_env(const CpuLayout *layout)
{
    return layout->env_start >= 0 && (layout->env.banks || layout->env.system);
}

static unsigned first_offset(const GArray *candidates)
{
    return g_array_index(candidates, Candidate, 0).offset;
}

static void prove_env(CpuLayout *layout, const GPtrArray *reports)
{
    if (!env_place(layout))
        return;
    unsigned offset = first_offset(env_place(layout));
    for (unsigned cpu = 0; cpu < reports->len; cpu++) {
        const CpuReport *report = reports->pdata[cpu];
        layout->env.ops->prove(&layout->env, &report->raw, report->window + offset,
                               CPU_WINDOW_BYTES - offset);
    }
}

// Where the env starts in a sample's bytes; NULL while it is unproved. It leads the first range.
static const uint8_t *env_in_sample(const CpuLayout *layout, const uint8_t *bytes)
{
    if (!knows_env(layout) || layout->entries[layout->env_start].read_count != 1)
        return NULL;
    return bytes + layout->entries[layout->env_start].read[0].offset;
}

static void add_ranges(CpuLayout *layout, const uint8_t *wanted, Stretch within)
{
    Stretch *last = NULL;
    for (unsigned offset = within.start; offset < within.end; offset++) {
        if (!wanted[offset])
            continue;
        if (!last || offset - last->end > RANGE_GAP) {
            if (layout->range_count == CPU_FINDER_MAX_RANGES)
                return;
            last = &layout->ranges[layout->range_count++];
            last->start = offset;
        }
        last->end = offset + 1;
    }
}

// Leaves a field unread, and so in doubt, unless the ranges hold all of its candidates.
static void address_in_sample(const CpuLayout *layout, Entry *entry)
{
    entry->read_count = 0;
    unsigned position = 0;
    for (unsigned range = 0; range < layout->range_count; range++) {
        Stretch span = layout->ranges[range];
        for (unsigned i = 0; i < entry->chosen->len; i++) {
            Candidate candidate = g_array_index(entry->chosen, Candidate, i);
            if (candidate.offset < span.start || field_end(&entry->field, candidate) > span.end)
                continue;
            candidate.offset += position - span.start;
            if (entry->read_count < MAX_CANDIDATES)
                entry->read[entry->read_count++] = candidate;
        }
        position += span.end - span.start;
    }
    if (entry->read_count != entry->chosen->len)
        entry->read_count = 0;
}

static void plan_ranges(CpuLayout *layout)
{
    g_autofree uint8_t *wanted = g_malloc0(CPU_WINDOW_BYTES);
    unsigned first = CPU_WINDOW_BYTES;
    for (unsigned i = 0; i < layout->count; i++) {
        const Entry *entry = &layout->entries[i];
        mark(wanted, entry);
        if (entry->chosen->len && entry->field.spec->need != NEED_HALT)
            first = MIN(first, first_offset(entry->chosen));
    }
    if (knows_env(layout) && env_place(layout)) {
        unsigned start = first_offset(env_place(layout));
        memset(wanted + start, 1,
               MIN(layout->env.ops->size(&layout->env), CPU_WINDOW_BYTES - start));
    }
    // The registers come first, and the halt state, which lies before them, last.
    layout->range_count = 0;
    add_ranges(layout, wanted, (Stretch){first, CPU_WINDOW_BYTES});
    add_ranges(layout, wanted, (Stretch){0, first});
    unsigned room = CPU_FINDER_MAX_BYTES;
    for (unsigned i = 0; i < layout->range_count; i++) {
        Stretch *span = &layout->ranges[i];
        span->end = MIN(span->end, span->start + room);
        room -= span->end - span->start;
    }
    for (unsigned i = 0; i < layout->count; i++)
        address_in_sample(layout, &layout->entries[i]);
}

const char *cpu_layout_learn(CpuLayout *layout, const GPtrArray *reports)
{
    GArray *survivors[MAX_FIELDS];
    const char *misfit = NULL;
    unsigned count = layout->count;
    for (unsigned i = 0; i < count; i++) {
        const Field *field = &layout->entries[i].field;
        survivors[i] = field_survivors(field, reports);
        if (!misfit && field->spec->need == NEED_ALWAYS && survivors[i] && !survivors[i]->len)
            misfit = field->cells[0].keys[0];
    }
    for (unsigned i = 0; i < count; i++) {
        if (survivors[i] && misfit)
            g_array_unref(survivors[i]);
        else if (survivors[i])
            field_narrow(&layout->entries[i].field, survivors[i], reports);
        choose(layout, &layout->entries[i]);
    }
    prove_env(layout, reports);
    plan_ranges(layout);
    layout->misfit = misfit != NULL;
    return misfit;
}

const char *cpu_layout_unproved(const CpuLayout *layout)
{
    for (unsigned i = 0; i < layout->count; i++) {
        const Entry *entry = &layout->entries[i];
        if (entry->field.spec->need == NEED_ALWAYS && !entry->read_count)
            return entry->field.cells[0].keys[0];
    }
    return layout->env.system ? NULL : layout->table->system_key;
}

void cpu_layout_place(const CpuLayout *layout, uint64_t anchor, CpuPlace *place)
{
    place->range_count = 0;
    place->bytes = 0;
    for (unsigned i = 0; i < layout->range_count; i++) {
        Stretch span = layout->ranges[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        struct iovec range = {GSIZE_TO_POINTER(anchor + span.start), span.end - span.start};
        place->ranges[place->range_count++] = range;
        place->bytes += range.iov_len;
    }
}

typedef struct {
    RawRegisters all;  // with 0 for what QEMU has but is not known
    RawRegisters sure; // without that
    uint32_t doubts;   // a bit for each Need
    bool halted;
} CpuReading;

// False unless the candidates that hold a possible value agree.
static bool read_cell(const Entry *entry, const Cell *cell, const uint8_t *bytes, uint64_t *agreed)
{
    const FieldSpec *spec = entry->field.spec;
    bool any = false;
    for (unsigned i = 0; i < entry->read_count; i++) {
        uint64_t value = 0;
        memcpy(&value, bytes + field_cell_offset(cell, entry->read[i]), cell->bytes);
        if (value & spec->impossible)
            continue;
        if (spec->enabling && !(value & spec->enabling))
            value = 0;
        if (any && value != *agreed)
            return false;
        *agreed = value;
        any = true;
    }
    return any;
}

static void store(RawRegisters *raw, int index, const FieldSpec *spec, uint64_t value)
{
    if (spec->part)
        value = (raw->values[index] & ~spec->part) | (value << spec->shift & spec->part);
    raw_registers_set(raw, (unsigned)index, value);
}

// Returns the value of its last cell.
static uint64_t read_entry(const Entry *entry, const uint8_t *bytes, CpuReading *reading)
{
    const Field *field = &entry->field;
    const FieldSpec *spec = field->spec;
    uint64_t value = 0;
    for (unsigned i = 0; i < field->cell_count; i++) {
        const Cell *cell = &field->cells[i];
        if (cell->raw < 0 && field->cell_count > 1)
            continue;
        bool sure = read_cell(entry, cell, bytes, &value);
        value = sure ? value : 0;
        if ((!sure && !entry->dormant) || (value & spec->gate & ~field->bits_seen))
            reading->doubts |= 1U << spec->need;
        if (cell->raw < 0)
            continue;
        if (sure)
            store(&reading->sure, cell->raw, spec, value);
        // To interpret(), a missing register is one that the CPU lacks, or that may be anything.
        if (sure || spec->pick != PICK_WATCHED)
            store(&reading->all, cell->raw, spec, value);
    }
    return value;
}

static void read_registers(const CpuLayout *layout, const uint8_t *bytes, CpuReading *reading)
{
    *reading = (CpuReading){0};
    bool narrow = false;
    for (unsigned i = 0; i < layout->count; i++) {
        const Entry *entry = &layout->entries[i];
        const FieldSpec *spec = entry->field.spec;
        // What every CPU has is in doubt, rather than absent, if QEMU has not shown it.
        bool present = entry->field.reported || spec->need >= NEED_UNWINDING;
        if (!present || (spec->narrow && !narrow))
            continue;
        uint64_t value = read_entry(entry, bytes, reading);
        if (spec->need == NEED_HALT)
            reading->halted = value;
        else if (g_strcmp0(spec->keys, layout->table->wide_key) == 0)
            narrow = !value;
    }
    if (!layout->table->system_key)
        return;
    const uint8_t *env = env_in_sample(layout, bytes);
    if (!env || !layout->env.ops->complete(&layout->env, env, &reading->all) ||
        !layout->env.ops->complete(&layout->env, env, &reading->sure))
        reading->doubts |= 1U << NEED_MODE;
}

static bool doubts(const CpuReading *reading, Need need)
{
    return reading->doubts >> need & 1;
}

bool cpu_layout_decode(const CpuLayout *layout, const uint8_t *bytes, Memory *physical,
                       CpuState *state, bool *doubted)
{
    const Arch *arch = layout->arch;
    CpuReading reading;
    read_registers(layout, bytes, &reading);
    *doubted = (reading.doubts & URGENT_DOUBTS) != 0;
    CpuState sure;
    if (doubts(&reading, NEED_ALWAYS) || doubts(&reading, NEED_MODE) || layout->misfit ||
        !arch->interpret(&reading.all, state) || !arch->interpret(&reading.sure, &sure))
        return false;
    if (doubts(&reading, NEED_PRIVILEGE) && arch->infer_privilege)
        arch->infer_privilege(&reading.all, physical, state);
    state->known &= doubts(&reading, NEED_UNWINDING) ? 0 : sure.known;
    const uint8_t *env = env_in_sample(layout, bytes);
    if (env && !doubts(&reading, NEED_UNWINDING))
        layout->env.ops->add_banks(&layout->env, env, state);
    if (doubts(&reading, NEED_TRANSLATION)) {
        state->mmu_known = false;
        state->space = 0;
    }
    state->halted_known = !doubts(&reading, NEED_HALT);
    state->halted = reading.halted;
    state->maybe_stale = false;
    return true;
}
