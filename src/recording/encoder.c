#include "recording/encoder.h"

#include <inttypes.h>

#include "base/clock.h"
#include "recording/piece.h"
#include "recording/stack_tree.h"

// Small enough that damage costs little, and large enough to compress well.
#define PIECE_TARGET_BYTES (256u << 10)

struct Encoder {
    GByteArray *open[PIECE_TYPE_COUNT]; // records that are in no piece yet
    GPtrArray *sealed;
    GHashTable *string_ids;
    GPtrArray *image_records; // the latest for each image
    GHashTable *aliased;      // "IMAGE START" for each function whose aliases are written
    GHashTable *contents;     // a page's bytes, by their address, to the first id that had them
    GPtrArray *labels;        // by vCPU: the LabelSet of its latest sample
    GHashTable *set_numbers;  // of the LabelSets that have been written out, plus one
    uint32_t more_value_count;
    StackTree *tree;
    uint32_t locations_written;
    uint32_t stacks_written;
    uint64_t last_address;
    int64_t last_time_us;
    int64_t last_span_ns;
    uint64_t untimed_samples; // since the last that had durations
};

static void put_u8(GByteArray *out, uint8_t value)
{
    g_byte_array_append(out, &value, 1);
}

static void put_uleb(GByteArray *out, uint64_t value)
{
    uint8_t bytes[10];
    guint size = 0;
    for (; value > 0x7f; value >>= 7)
        bytes[size++] = (uint8_t)(value | 0x80);
    bytes[size++] = (uint8_t)value;
    g_byte_array_append(out, bytes, size);
}

static void put_sleb(GByteArray *out, int64_t value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        put_u8(out, (uint8_t)(value | 0x80));
    put_u8(out, value & 0x7f);
}

static void put_duration(GByteArray *out, int64_t ns)
{
    put_uleb(out, (uint64_t)MAX(ns, 0));
}

static void seal(Encoder *encoder, PieceType type)
{
    if (encoder->open[type]->len == 0)
        return;
    piece_list_add(encoder->sealed, type, encoder->open[type]);
    encoder->open[type] = g_byte_array_new();
}

// Seals the lower types too, since these records may refer to theirs. Pages are bulky and nothing
// needs them to load, so they go last: a file that is cut short keeps the samples instead.
static void seal_through(Encoder *encoder, PieceType last)
{
    bool everything = last == PIECE_PAGES || last == PIECE_TYPE_COUNT - 1;
    for (PieceType type = 0; type < PIECE_TYPE_COUNT; type++) {
        if (type != PIECE_PAGES && (everything || type <= last))
            seal(encoder, type);
    }
    if (everything)
        seal(encoder, PIECE_PAGES);
}

// Where to put the next record of this type.
static GByteArray *begin_record(Encoder *encoder, PieceType type)
{
    if (encoder->open[type]->len >= PIECE_TARGET_BYTES)
        seal_through(encoder, type);
    return encoder->open[type];
}

static uint32_t intern_string(Encoder *encoder, const char *text)
{
    if (!text)
        return 0;
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->string_ids, text));
    if (id)
        return id;
    id = g_hash_table_size(encoder->string_ids) + 1;
    g_hash_table_insert(encoder->string_ids, g_strdup(text), GUINT_TO_POINTER(id));
    GByteArray *out = begin_record(encoder, PIECE_STRINGS);
    g_byte_array_append(out, (const uint8_t *)text, (guint)strnlen(text, FORMAT_MAX_STRING_BYTES));
    put_u8(out, 0);
    return id;
}

static void put_string(Encoder *encoder, GByteArray *out, const char *text)
{
    put_uleb(out, intern_string(encoder, text));
}

static void add_clock(Encoder *encoder, const RecordingSetup *setup)
{
    const RecordingClock *clock = &setup->clock;
    GByteArray *out = begin_record(encoder, PIECE_CLOCK);
    put_uleb(out, clock->instruction_ns);
    put_uleb(out, (clock->sees_stolen ? FORMAT_CLOCK_SEES_STOLEN : 0) |
                      (clock->icount ? FORMAT_CLOCK_ICOUNT : 0) |
                      (clock->nominal ? FORMAT_CLOCK_NOMINAL : 0) |
                      (clock->without_idle ? FORMAT_CLOCK_WITHOUT_IDLE : 0) |
                      (setup->stops_machine ? FORMAT_CLOCK_STOPS_MACHINE : 0) |
                      (setup->by_instructions ? FORMAT_CLOCK_BY_INSTRUCTIONS : 0) |
                      (setup->off_cpu ? FORMAT_CLOCK_OFF_CPU : 0));
}

static void add_setup(Encoder *encoder, const RecordingSetup *setup, int64_t start_unix_us)
{
    GByteArray *out = begin_record(encoder, PIECE_SETUP);
    const char *texts[] = {setup->sampler,           setup->arch,
                           setup->qemu_version.text, accelerator_name(setup->accelerator),
                           event_name(setup->event), setup->call_graph,
                           setup->command_line};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        put_string(encoder, out, texts[i]);
    uint64_t frequency_bits;
    memcpy(&frequency_bits, &setup->frequency, sizeof frequency_bits);
    put_uleb(out, frequency_bits);
    put_sleb(out, start_unix_us);
    for (unsigned i = 0; i < SETUP_MAX_OBSTACLES && setup->obstacles[i].sampler; i++) {
        out = begin_record(encoder, PIECE_OBSTACLES);
        put_string(encoder, out, setup->obstacles[i].sampler);
        put_string(encoder, out, setup->obstacles[i].reason);
    }
    add_clock(encoder, setup);
    for (uint32_t i = 0; i < setup->more_value_count; i++) {
        out = begin_record(encoder, PIECE_VALUE_TYPES);
        put_string(encoder, out, setup->more_values[i].name);
        put_string(encoder, out, setup->more_values[i].unit);
    }
    seal_through(encoder, PIECE_VALUE_TYPES);
}

Encoder *encoder_new(const RecordingSetup *setup, int64_t start_unix_us)
{
    Encoder *encoder = g_new0(Encoder, 1);
    for (PieceType type = 0; type < PIECE_TYPE_COUNT; type++)
        encoder->open[type] = g_byte_array_new();
    encoder->sealed = piece_list_new();
    encoder->string_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    encoder->image_records = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
    encoder->aliased = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    encoder->contents = g_hash_table_new(NULL, NULL);
    encoder->labels = g_ptr_array_new();
    encoder->set_numbers = g_hash_table_new(NULL, NULL);
    encoder->more_value_count = setup->more_value_count;
    encoder->tree = stack_tree_new();
    add_setup(encoder, setup, start_unix_us);
    return encoder;
}

void encoder_free(Encoder *encoder)
{
    for (PieceType type = 0; type < PIECE_TYPE_COUNT; type++)
        g_byte_array_unref(encoder->open[type]);
    g_ptr_array_unref(encoder->sealed);
    g_hash_table_unref(encoder->string_ids);
    g_ptr_array_unref(encoder->image_records);
    g_hash_table_unref(encoder->aliased);
    g_hash_table_unref(encoder->contents);
    g_ptr_array_unref(encoder->labels);
    g_hash_table_unref(encoder->set_numbers);
    stack_tree_free(encoder->tree);
    g_free(encoder);
}

void encoder_add_page(Encoder *encoder, const CodePage *page)
{
    GByteArray *out = begin_record(encoder, PIECE_PAGES);
    uint32_t original = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->contents, page->bytes));
    put_uleb(out, page->id);
    put_uleb(out, page->first_pc);
    put_uleb(out, page->isa);
    put_uleb(out, (page->user ? FORMAT_PAGE_USER : 0) | (page->paged ? FORMAT_PAGE_PAGED : 0) |
                      (page->floating ? FORMAT_PAGE_FLOATING : 0) |
                      (original ? FORMAT_PAGE_COPY : 0));
    put_uleb(out, page->address);
    put_uleb(out, page->space);
    if (original) {
        put_uleb(out, original);
    } else {
        g_byte_array_append(out, page->bytes, PAGE_BYTES);
        g_hash_table_insert(encoder->contents, (void *)page->bytes, GUINT_TO_POINTER(page->id));
    }
    if (page->floating)
        stack_tree_pin_page(encoder->tree, page);
}

static void add_new_locations(Encoder *encoder)
{
    while (encoder->locations_written < stack_tree_location_count(encoder->tree)) {
        Frame frame = stack_tree_location(encoder->tree, encoder->locations_written++);
        GByteArray *out = begin_record(encoder, PIECE_LOCATIONS);
        put_sleb(out, (int64_t)(frame.address - encoder->last_address));
        put_uleb(out, frame.page);
        put_uleb(out, frame.flags);
        put_uleb(out, frame.isa);
        encoder->last_address = frame.address;
    }
}

static void add_new_stacks(Encoder *encoder)
{
    while (encoder->stacks_written < stack_tree_last_id(encoder->tree)) {
        uint32_t id = ++encoder->stacks_written;
        const StackNode *node = stack_tree_node(encoder->tree, id);
        GByteArray *out = begin_record(encoder, PIECE_STACKS);
        put_uleb(out, node->location);
        put_uleb(out, node->caller ? id - node->caller : 0);
        if (!node->caller)
            put_uleb(out, node->end);
    }
}

// Only the changes on each vCPU are written, and each set in full only once.
static void add_labels(Encoder *encoder, uint32_t cpu, const LabelSet *set)
{
    if (cpu >= encoder->labels->len)
        g_ptr_array_set_size(encoder->labels, (gint)cpu + 1);
    if (encoder->labels->pdata[cpu] == set)
        return;
    encoder->labels->pdata[cpu] = (void *)set;
    uint32_t count = set ? set->count : 0;
    GByteArray *out = begin_record(encoder, PIECE_SAMPLES);
    put_uleb(out, cpu << FORMAT_SAMPLE_CPU_SHIFT | FORMAT_SAMPLE_LABELS);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(encoder->set_numbers, set));
    if (number) {
        put_uleb(out, FORMAT_EARLIER_LABELS + number - 1);
        return;
    }
    if (set)
        g_hash_table_insert(encoder->set_numbers, (void *)set,
                            GUINT_TO_POINTER(g_hash_table_size(encoder->set_numbers) + 1));
    put_uleb(out, count);
    for (uint32_t i = 0; i < count; i++) {
        put_string(encoder, out, set->labels[i].key);
        put_string(encoder, out, set->labels[i].text);
    }
}

static void add_durations(Encoder *encoder, const Durations *durations)
{
    const TimedCall *slowest = &durations->slowest;
    GByteArray *out = begin_record(encoder, PIECE_DURATIONS);
    put_uleb(out, encoder->untimed_samples);
    put_uleb(out, slowest->ns);
    put_sleb(out, (int64_t)(slowest->wall_ns - slowest->ns));
    put_sleb(out, encoder->last_time_us * NS_PER_US - slowest->start_ns);
    put_uleb(out, durations->bucket_count);
    if (durations->bucket_count)
        put_uleb(out, durations->total_ns - slowest->ns);
    for (uint32_t i = 0; i < durations->bucket_count; i++) {
        const DurationBucket *bucket = &durations->buckets[i];
        put_uleb(out, bucket->bucket - (i ? bucket[-1].bucket + 1 : 0));
        put_uleb(out, bucket->count);
    }
}

static void add_span(Encoder *encoder, const Sample *sample, uint32_t stack)
{
    const Span *span = sample->span;
    if (sample->labels && !g_hash_table_contains(encoder->set_numbers, sample->labels))
        add_labels(encoder, sample->cpu, sample->labels);
    GByteArray *out = begin_record(encoder, PIECE_SPANS);
    put_uleb(out, sample->cpu << FORMAT_SPAN_CPU_SHIFT | span->kind);
    put_sleb(out, span->start_ns - encoder->last_span_ns);
    put_uleb(out, span->ns);
    put_uleb(out, span->kind == SPAN_TRAP ? span->cause : span->thread);
    put_uleb(out, stack);
    if (span_is_run(span->kind)) {
        put_uleb(out, span->halted_ns);
        put_uleb(out, GPOINTER_TO_UINT(g_hash_table_lookup(encoder->set_numbers, sample->labels)));
    }
    encoder->last_span_ns = span->start_ns;
}

uint32_t encoder_add_stack(Encoder *encoder, const Sample *sample)
{
    g_return_val_if_fail(sample->cpu < FORMAT_MAX_CPUS, 0);
    uint32_t stack = stack_tree_intern(encoder->tree, sample);
    if (stack > encoder->stacks_written) {
        add_new_locations(encoder);
        add_new_stacks(encoder);
    }
    return stack;
}

void encoder_add_sample(Encoder *encoder, const Sample *sample)
{
    encoder_add_sample_at(encoder, sample, encoder_add_stack(encoder, sample));
}

void encoder_add_sample_at(Encoder *encoder, const Sample *sample, uint32_t stack)
{
    g_return_if_fail(sample->cpu < FORMAT_MAX_CPUS);
    if (sample->span) {
        add_span(encoder, sample, stack);
        return;
    }
    add_labels(encoder, sample->cpu, sample->labels);
    GByteArray *out = begin_record(encoder, PIECE_SAMPLES);
    bool weighted = sample->weight != 1;
    int64_t time_us = MAX(sample->time_ns, 0) / NS_PER_US;
    put_uleb(out, sample->cpu << FORMAT_SAMPLE_CPU_SHIFT | (weighted ? FORMAT_SAMPLE_WEIGHTED : 0) |
                      sample->kind);
    put_sleb(out, time_us - encoder->last_time_us);
    put_uleb(out, stack);
    if (weighted)
        put_uleb(out, sample->weight);
    for (uint32_t i = 0; i < encoder->more_value_count; i++)
        put_uleb(out, sample->more_values[i]);
    encoder->last_time_us = time_us;
    if (sample->durations)
        add_durations(encoder, sample->durations);
    encoder->untimed_samples = sample->durations ? 0 : encoder->untimed_samples + 1;
}

void encoder_set_totals(Encoder *encoder, const RecordingTotals *totals)
{
    // Only the latest counts, so one that is not yet in a piece is dropped.
    GByteArray *out = g_byte_array_set_size(encoder->open[PIECE_TOTALS], 0);
    put_duration(out, totals->elapsed_ns);
    put_duration(out, totals->paused_ns);
    put_uleb(out, totals->lost_samples);
}

void encoder_add_warning(Encoder *encoder, const char *text)
{
    put_string(encoder, begin_record(encoder, PIECE_WARNINGS), text);
}

void encoder_add_mark(Encoder *encoder, int64_t time_ns, const char *name)
{
    GByteArray *out = begin_record(encoder, PIECE_MARKS);
    put_duration(out, time_ns);
    put_string(encoder, out, name);
}

void encoder_add_console_line(Encoder *encoder, int64_t time_ns, const char *text)
{
    GByteArray *out = begin_record(encoder, PIECE_CONSOLE);
    put_duration(out, time_ns);
    put_string(encoder, out, text);
}

void encoder_set_image(Encoder *encoder, uint32_t index, const ImageInfo *info)
{
    GPtrArray *known = encoder->image_records;
    g_return_if_fail(index <= known->len);
    if (index == known->len)
        g_ptr_array_add(known, g_byte_array_new());

    g_autoptr(GByteArray) record = g_byte_array_new();
    put_uleb(record, index);
    put_string(encoder, record, info->path);
    put_string(encoder, record, info->absolute_path);
    put_string(encoder, record, info->fingerprint);
    put_uleb(record, info->placed);
    put_uleb(record, info->offset);

    GByteArray *latest = known->pdata[index];
    if (latest->len == record->len && memcmp(latest->data, record->data, record->len) == 0)
        return;
    g_byte_array_append(g_byte_array_set_size(latest, 0), record->data, record->len);
    g_byte_array_append(begin_record(encoder, PIECE_IMAGES), record->data, record->len);
}

uint32_t encoder_location_count(const Encoder *encoder)
{
    return stack_tree_location_count(encoder->tree);
}

Frame encoder_location(const Encoder *encoder, uint32_t location)
{
    return stack_tree_location(encoder->tree, location);
}

static void add_aliases(Encoder *encoder, const CodeName *name)
{
    const char *own = name->frames[name->depth - 1].function;
    bool has_only_own = g_strcmp0(name->aliases[0], own) == 0 && !name->aliases[1];
    if (has_only_own || !g_hash_table_add(encoder->aliased,
                                          g_strdup_printf("%" PRIu32 " %" PRIx64, name->image_index,
                                                          name->function_start)))
        return;
    for (const char *const *alias = name->aliases; *alias; alias++) {
        if (g_strcmp0(*alias, own) == 0)
            continue;
        GByteArray *out = begin_record(encoder, PIECE_ALIASES);
        put_uleb(out, name->image_index);
        put_uleb(out, name->function_start);
        put_string(encoder, out, *alias);
    }
}

void encoder_set_name(Encoder *encoder, uint32_t location, const CodeName *name)
{
    if (name && name->depth && name->aliases && *name->aliases)
        add_aliases(encoder, name);
    GByteArray *out = begin_record(encoder, PIECE_NAMES);
    put_uleb(out, location);
    put_uleb(out, name ? name->image_index + 1 : 0);
    if (!name)
        return;
    put_uleb(out, name->file_address);
    put_uleb(out, name->depth);
    if (name->depth)
        put_uleb(out, name->file_address - name->function_start);
    for (uint32_t i = 0; i < name->depth; i++) {
        put_string(encoder, out, name->frames[i].function);
        put_string(encoder, out, name->frames[i].file);
        put_uleb(out, name->frames[i].line);
    }
}

void encoder_finish(Encoder *encoder)
{
    seal_through(encoder, PIECE_TYPE_COUNT - 1);
    piece_list_add(encoder->sealed, PIECE_END, g_byte_array_new());
}

GPtrArray *encoder_take(Encoder *encoder)
{
    seal_through(encoder, PIECE_TYPE_COUNT - 1);
    GPtrArray *pieces = encoder->sealed;
    encoder->sealed = piece_list_new();
    return pieces;
}
