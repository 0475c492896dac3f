#include "sampler/direct/field.h"

#include <string.h>

#define MAX_FAILURES 3
#define SEGMENT_HIDDEN_FLAGS (~UINT64_C(0x00ffff00))

static bool names_register(const RegisterName *name, const char *key, unsigned number)
{
    if (name->dump_keys[0])
        return name->dump_field == number &&
               (g_strcmp0(name->dump_keys[0], key) == 0 || g_strcmp0(name->dump_keys[1], key) == 0);
    return number == 0 && g_strcmp0(name->names[0], key) == 0;
}

static void add_cell(Field *field, const Arch *arch, const char *key, unsigned number, Cell cell)
{
    g_auto(GStrv) spellings = g_strsplit(key, "|", G_N_ELEMENTS(cell.keys));
    for (size_t i = 0; spellings[i]; i++) {
        if (number)
            g_snprintf(cell.keys[i], sizeof cell.keys[i], "%s:%u", spellings[i], number);
        else
            g_strlcpy(cell.keys[i], spellings[i], sizeof cell.keys[i]);
    }
    cell.raw = -1;
    for (unsigned i = 0; i < arch->register_count; i++) {
        if (names_register(&arch->registers[i], spellings[0], number))
            cell.raw = (int)i;
    }
    g_assert(field->cell_count < FIELD_MAX_CELLS);
    field->cells[field->cell_count++] = cell;
}

// A selector in a word, the base in another, then the limit and the flags in 32 bits each.
static void add_segment(Field *field, const Arch *arch, const char *key, unsigned position)
{
    uint8_t words = 2 * position;
    uint8_t extra = 8 * position;
    add_cell(field, arch, key, 0, (Cell){.words = words, extra, 2});
    add_cell(field, arch, key, 1, (Cell){.words = words + 1, extra, arch->word_bytes});
    add_cell(field, arch, key, 2, (Cell){.words = words + 2, extra, 4});
    add_cell(field, arch, key, 3, (Cell){.words = words + 2, extra + 4, 4, SEGMENT_HIDDEN_FLAGS});
}

unsigned field_cell_offset(const Cell *cell, Candidate candidate)
{
    return candidate.offset + cell->words * candidate.word + cell->extra;
}

unsigned field_end(const Field *field, Candidate candidate)
{
    const Cell *last = &field->cells[field->cell_count - 1];
    return field_cell_offset(last, candidate) + last->bytes;
}

static void allow_every_place(Field *field)
{
    unsigned bytes = field->word_bytes;
    bool may_be_wider = bytes < 8 && !field->spec->bytes && field->cell_count > 1;
    // A 32-bit host aside, QEMU aligns each member to its size.
    for (unsigned offset = 0; offset < CPU_WINDOW_BYTES; offset += MIN(bytes, 4)) {
        for (unsigned word = bytes; word <= (may_be_wider ? 8 : bytes); word *= 2) {
            Candidate candidate = {offset, word};
            if (field_end(field, candidate) <= CPU_WINDOW_BYTES)
                g_array_append_val(field->candidates, candidate);
        }
    }
}

void field_init(Field *field, const FieldSpec *spec, const Arch *arch)
{
    *field = (Field){spec, .word_bytes = spec->bytes ? spec->bytes : arch->word_bytes};
    g_auto(GStrv) keys = g_strsplit(spec->keys, " ", -1);
    for (unsigned i = 0; keys[i]; i++) {
        if (spec->segments)
            add_segment(field, arch, keys[i], i);
        else if (strcmp(keys[i], "-") != 0)
            add_cell(field, arch, keys[i], 0,
                     (Cell){.words = i, 0, field->word_bytes, spec->loose});
    }
    field->candidates = g_array_new(false, false, sizeof(Candidate));
    allow_every_place(field);
}

void field_clear(Field *field)
{
    g_array_unref(field->candidates);
}

// What each cell must hold, in as many bytes as QEMU showed. False if it showed none.
static bool expect(const Field *field, const CpuReport *report, Reported *expected)
{
    const FieldSpec *spec = field->spec;
    bool any = false;
    for (unsigned i = 0; i < field->cell_count; i++) {
        const Cell *cell = &field->cells[i];
        const Reported *shown = g_hash_table_lookup(report->values, cell->keys[0]);
        shown = shown ? shown : g_hash_table_lookup(report->values, cell->keys[1]);
        expected[i] = (Reported){0};
        if (!shown)
            continue;
        any = true;
        uint64_t value = spec->part ? (shown->value & spec->part) >> spec->shift : shown->value;
        // A flag is shown as one digit, however wide it is.
        bool whole = spec->part || shown->bytes == 1;
        unsigned bytes = whole ? cell->bytes : MIN(shown->bytes, cell->bytes);
        expected[i] = (Reported){value & UINT64_MAX >> (64 - 8 * bytes), bytes};
    }
    return any;
}

static bool fits(const Field *field, Candidate candidate, const Reported *expected,
                 const uint8_t *window)
{
    for (unsigned i = 0; i < field->cell_count; i++) {
        uint64_t value = 0;
        memcpy(&value, window + field_cell_offset(&field->cells[i], candidate), expected[i].bytes);
        if ((value ^ expected[i].value) & ~field->cells[i].loose)
            return false;
    }
    return true;
}

GArray *field_survivors(const Field *field, const GPtrArray *reports)
{
    GArray *survivors = NULL;
    for (unsigned cpu = 0; cpu < reports->len; cpu++) {
        const CpuReport *report = reports->pdata[cpu];
        Reported expected[FIELD_MAX_CELLS];
        if (!expect(field, report, expected))
            continue;
        survivors = survivors ? survivors : g_array_copy(field->candidates);
        unsigned kept = 0;
        for (unsigned i = 0; i < survivors->len; i++) {
            Candidate candidate = g_array_index(survivors, Candidate, i);
            if (fits(field, candidate, expected, report->window))
                g_array_index(survivors, Candidate, kept++) = candidate;
        }
        g_array_set_size(survivors, kept);
    }
    return survivors;
}

void field_narrow(Field *field, GArray *survivors, const GPtrArray *reports)
{
    g_array_unref(field->candidates);
    field->candidates = survivors;
    field->reported = true;
    field->stops++;
    for (unsigned cpu = 0; cpu < reports->len; cpu++) {
        Reported expected[FIELD_MAX_CELLS];
        expect(field, reports->pdata[cpu], expected);
        for (unsigned i = 0; i < field->cell_count; i++)
            field->bits_seen |= expected[i].value & ~field->cells[i].loose;
    }
    if (survivors->len == 0) {
        field->stops = 0;
        if (field->failures < MAX_FAILURES && ++field->failures < MAX_FAILURES)
            allow_every_place(field);
    }
}
