// Each record is checked before it takes effect, so the profile is sound wherever reading stops.
#include "profile/load_records.h"

#include <math.h>

#include "base/clock.h"

#define UINT32_LIMIT (UINT64_C(1) << 32)

// Far above real use, and low enough that no count overflows 32 bits, inlined frames included.
#define MAX_SAMPLES (1u << 30)
#define MAX_OTHER_RECORDS (1u << 25)
#define MAX_IMAGES 65536u
#define MAX_WARNINGS 65536u
#define MAX_LABEL_SETS (1u << 21)
G_STATIC_ASSERT(FORMAT_EARLIER_LABELS == LABEL_SET_MAX + 1);

G_STATIC_ASSERT((int)SAMPLE_KIND_COUNT == (int)FORMAT_SAMPLE_LABELS); // so every kind is valid

#define TOO_LATE "a time beyond 73 years"

// Fails the record unless it `fits`. A record that has failed already is merely damaged.
static void require(Loader *loader, Cursor *in, bool fits, const char *excess)
{
    if (fits || in->failed)
        return;
    loader->excess = excess;
    cursor_fail(in);
}

static uint64_t read_limited(Loader *loader, Cursor *in, uint64_t limit, const char *excess)
{
    uint64_t value = cursor_uleb(in);
    require(loader, in, value < limit, excess);
    return in->failed ? 0 : value;
}

static LoadedString *read_string(Loader *loader, Cursor *in)
{
    uint64_t id = cursor_uleb_below(in, loader->strings->len);
    return &g_array_index(loader->strings, LoadedString, id);
}

static const char *read_optional_text(Loader *loader, Cursor *in)
{
    return read_string(loader, in)->printable;
}

static const char *read_text(Loader *loader, Cursor *in)
{
    const char *text = read_optional_text(loader, in);
    return text ? text : "";
}

static int64_t read_duration(Loader *loader, Cursor *in)
{
    return (int64_t)read_limited(loader, in, FORMAT_MAX_TIME_NS, TOO_LATE);
}

static bool load_string(Loader *loader, Cursor *in)
{
    const char *text = cursor_string(in);
    require(loader, in, strlen(text) <= FORMAT_MAX_STRING_BYTES, "a string of over 1 MiB");
    if (in->failed)
        return false;
    LoadedString string = {
        .raw = g_string_chunk_insert_const(loader->store->strings, text),
        .printable = store_text(loader->store, text),
    };
    g_array_append_val(loader->strings, string);
    return true;
}

static bool load_setup(Loader *loader, Cursor *in)
{
    RecordingSetup setup = {0};
    setup.sampler = read_text(loader, in);
    setup.arch = read_text(loader, in);
    setup.qemu_version = qemu_version_parse(read_optional_text(loader, in));
    setup.accelerator = accelerator_parse(read_optional_text(loader, in));
    setup.event = event_parse(read_text(loader, in));
    require(loader, in, setup.event < EVENT_COUNT, "an event that only a newer qprof knows");
    // Format 1 has no clock record to tell this.
    setup.stops_machine = g_str_equal(setup.sampler, "gdb") || g_str_equal(setup.sampler, "qmp");
    setup.call_graph = read_text(loader, in);
    setup.command_line = read_text(loader, in);
    uint64_t frequency_bits = cursor_uleb(in);
    memcpy(&setup.frequency, &frequency_bits, sizeof setup.frequency);
    int64_t start_unix_us = cursor_sleb(in);
    if (in->failed || loader->has_setup || !isfinite(setup.frequency) || setup.frequency < 0)
        return false;
    loader->profile->setup = setup;
    loader->profile->start_unix_us = start_unix_us;
    loader->has_setup = true;
    return true;
}

static bool load_obstacles(Loader *loader, Cursor *in)
{
    const char *sampler = read_text(loader, in);
    const char *reason = read_text(loader, in);
    return !in->failed && setup_add_obstacle(&loader->profile->setup, sampler, reason);
}

static bool load_clock(Loader *loader, Cursor *in)
{
    uint32_t instruction_ns = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
    uint64_t flags = cursor_uleb(in);
    if (in->failed || (instruction_ns && loader->profile->setup.event != EVENT_CALLS &&
                       loader->profile->setup.frequency <= 0))
        return false;
    loader->profile->setup.stops_machine = flags & FORMAT_CLOCK_STOPS_MACHINE;
    loader->profile->setup.by_instructions = flags & FORMAT_CLOCK_BY_INSTRUCTIONS;
    loader->profile->setup.off_cpu = flags & FORMAT_CLOCK_OFF_CPU;
    loader->profile->setup.clock = (RecordingClock){
        .instruction_ns = instruction_ns,
        .sees_stolen = flags & FORMAT_CLOCK_SEES_STOLEN,
        .icount = flags & FORMAT_CLOCK_ICOUNT,
        .nominal = flags & FORMAT_CLOCK_NOMINAL,
        .without_idle = flags & FORMAT_CLOCK_WITHOUT_IDLE,
    };
    return true;
}

static bool load_value_type(Loader *loader, Cursor *in)
{
    RecordingSetup *setup = &loader->profile->setup;
    ValueType type;
    type.name = read_text(loader, in);
    type.unit = read_text(loader, in);
    require(loader, in, setup->more_value_count < SAMPLE_MORE_VALUES, "over 4 values in a sample");
    if (in->failed || !loader->has_setup || loader->store->samples->len)
        return false;
    setup->more_values[setup->more_value_count++] = type;
    return true;
}

static bool load_warning(Loader *loader, Cursor *in)
{
    LoadedString *text = read_string(loader, in);
    require(loader, in, text->warned || loader->store->warnings->len < MAX_WARNINGS,
            "over 65,536 warnings");
    if (in->failed || !text->raw)
        return false;
    if (!text->warned)
        store_add_warning(loader->store, text->raw);
    text->warned = true;
    return true;
}

static bool load_image(Loader *loader, Cursor *in)
{
    GArray *images = loader->store->images;
    uint64_t index = cursor_uleb_below(in, (uint64_t)images->len + 1);
    require(loader, in, index < MAX_IMAGES, "over 65,536 images");
    ImageInfo info;
    info.path = read_text(loader, in);
    const char *absolute_path = read_string(loader, in)->raw;
    info.absolute_path = absolute_path ? absolute_path : "";
    info.fingerprint = read_text(loader, in);
    info.placed = cursor_uleb_below(in, 2);
    info.offset = cursor_uleb(in);
    if (in->failed)
        return false;
    if (index == images->len)
        g_array_set_size(images, images->len + 1);
    g_array_index(images, ImageInfo, index) = info;
    return true;
}

// Equal bytes are kept once, even where the file repeats them. NULL if the record is damaged.
static const uint8_t *read_content(Loader *loader, Cursor *in, bool is_copy)
{
    if (is_copy) {
        uint32_t id = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
        const CodePage *original = g_hash_table_lookup(loader->store->pages_by_id, &id);
        return original ? original->bytes : NULL;
    }
    const uint8_t *bytes = cursor_bytes(in, PAGE_BYTES);
    if (!bytes)
        return NULL;
    g_autoptr(GBytes) content = g_bytes_new(bytes, PAGE_BYTES);
    GBytes *known = g_hash_table_lookup(loader->store->contents, content);
    if (!known)
        g_hash_table_add(loader->store->contents, known = g_steal_pointer(&content));
    return g_bytes_get_data(known, NULL);
}

static bool load_page(Loader *loader, Cursor *in)
{
    g_autofree CodePage *page = g_new0(CodePage, 1);
    page->id = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
    page->first_pc = (uint16_t)cursor_uleb_below(in, PAGE_BYTES);
    page->isa = (uint8_t)cursor_uleb_below(in, ISA_COUNT);
    uint64_t flags = cursor_uleb(in);
    page->user = flags & FORMAT_PAGE_USER;
    page->paged = flags & FORMAT_PAGE_PAGED;
    page->floating = flags & FORMAT_PAGE_FLOATING;
    page->address = cursor_uleb(in);
    page->space = cursor_uleb(in);
    page->bytes = read_content(loader, in, flags & FORMAT_PAGE_COPY);
    if (in->failed || !page->bytes || page->id == 0 || profile_page(loader->profile, page->id))
        return false;
    g_hash_table_insert(loader->store->pages_by_id, &page->id, page);
    g_ptr_array_add(loader->store->pages, g_steal_pointer(&page));
    return true;
}

static bool load_location(Loader *loader, Cursor *in)
{
    ProfileLocation location = {.image = PROFILE_NO_IMAGE};
    loader->address += (uint64_t)cursor_sleb(in);
    location.frame.address = loader->address;
    location.frame.page = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
    location.frame.flags = (uint8_t)cursor_uleb_below(in, UINT8_MAX + 1);
    location.frame.isa = (uint8_t)cursor_uleb_below(in, ISA_COUNT);
    if (in->failed)
        return false;
    StoredName nameless = {0};
    g_array_append_val(loader->store->locations, location);
    g_array_append_val(loader->store->names, nameless);
    return true;
}

static bool load_name(Loader *loader, Cursor *in)
{
    ProfileStore *store = loader->store;
    uint32_t location = (uint32_t)cursor_uleb_below(in, store->locations->len);
    uint32_t image = (uint32_t)cursor_uleb_below(in, (uint64_t)store->images->len + 1);
    CodeName name;
    if (image) {
        name.image_index = image - 1;
        name.file_address = cursor_uleb(in);
        name.depth = (uint32_t)read_limited(loader, in, IMAGE_MAX_INLINE_DEPTH + 1,
                                            "over 64 frames at one address");
        name.function_start = name.depth ? name.file_address - cursor_uleb(in) : 0;
        for (uint32_t i = 0; i < name.depth; i++) {
            name.frames[i].function = read_text(loader, in);
            name.frames[i].file = read_optional_text(loader, in);
            name.frames[i].line = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
        }
    }
    if (in->failed)
        return false;
    store_set_name(store, location, image ? &name : NULL);
    return true;
}

static bool load_alias(Loader *loader, Cursor *in)
{
    uint32_t image = (uint32_t)cursor_uleb_below(in, loader->store->images->len);
    uint64_t start = cursor_uleb(in);
    const char *name = read_text(loader, in);
    if (in->failed)
        return false;
    store_add_alias(loader->store, image, start, name);
    return true;
}

static bool load_stack(Loader *loader, Cursor *in)
{
    GArray *stacks = loader->store->stacks;
    ProfileStack stack = {.depth = 1};
    stack.location = (uint32_t)cursor_uleb_below(in, loader->store->locations->len);
    uint32_t distance = (uint32_t)cursor_uleb_below(in, stacks->len);
    if (distance) {
        stack.caller = stacks->len - distance;
        const ProfileStack *caller = &g_array_index(stacks, ProfileStack, stack.caller);
        stack.depth = caller->depth + 1;
        stack.end = caller->end;
    } else {
        stack.end = (StackEnd)cursor_uleb_below(in, STACK_END_COUNT);
    }
    require(loader, in, stack.depth <= FORMAT_MAX_DEPTH, "a stack of over 65,536 frames");
    if (in->failed)
        return false;
    g_array_append_val(stacks, stack);
    return true;
}

// Most recordings weigh every sample 1, and are spared the array.
static void add_weight(ProfileStore *store, uint64_t weight)
{
    if (weight == 1 && store->weights->len == 0)
        return;
    const uint64_t one = 1;
    while (store->weights->len < store->samples->len)
        g_array_append_val(store->weights, one);
    g_array_append_val(store->weights, weight);
}

// Views rely on time never going back on a vCPU, whatever the writer did.
static int64_t advance_cpu_time(Loader *loader, uint32_t cpu, int64_t time_ns)
{
    if (cpu >= loader->cpu_times_ns->len)
        g_array_set_size(loader->cpu_times_ns, cpu + 1);
    int64_t *latest = &g_array_index(loader->cpu_times_ns, int64_t, cpu);
    *latest = MAX(*latest, time_ns);
    loader->latest_ns = MAX(loader->latest_ns, time_ns);
    return *latest;
}

static const LabelSet *read_labels(Loader *loader, Cursor *in)
{
    GPtrArray *earlier = loader->label_sets;
    uint32_t count = (uint32_t)cursor_uleb_below(in, FORMAT_EARLIER_LABELS + earlier->len);
    if (count >= FORMAT_EARLIER_LABELS)
        return earlier->pdata[count - FORMAT_EARLIER_LABELS];
    LabelSet set = {count};
    for (uint32_t i = 0; i < set.count; i++) {
        set.labels[i].key = read_text(loader, in);
        set.labels[i].text = read_text(loader, in);
    }
    require(loader, in, earlier->len < MAX_LABEL_SETS, "over 2^21 different sets of labels");
    if (in->failed || count == 0)
        return NULL;
    g_ptr_array_add(earlier, (void *)label_pool_intern(loader->store->label_pool, &set));
    return earlier->pdata[earlier->len - 1];
}

static bool load_labels(Loader *loader, Cursor *in, uint32_t cpu)
{
    const LabelSet *set = read_labels(loader, in);
    if (cpu >= loader->cpu_labels->len)
        g_ptr_array_set_size(loader->cpu_labels, (gint)cpu + 1);
    loader->cpu_labels->pdata[cpu] = (void *)set;
    return !in->failed;
}

static void add_labels(Loader *loader, uint32_t cpu)
{
    ProfileStore *store = loader->store;
    if (cpu >= loader->cpu_labels->len || !loader->cpu_labels->pdata[cpu])
        return;
    g_ptr_array_set_size(store->labels, (gint)store->samples->len);
    g_ptr_array_add(store->labels, loader->cpu_labels->pdata[cpu]);
}

static bool load_sample(Loader *loader, Cursor *in)
{
    ProfileStore *store = loader->store;
    uint64_t head =
        read_limited(loader, in, FORMAT_MAX_CPUS << FORMAT_SAMPLE_CPU_SHIFT, "over 65,536 vCPUs");
    if ((head & FORMAT_SAMPLE_KIND_MASK) == FORMAT_SAMPLE_LABELS)
        return load_labels(loader, in, (uint32_t)(head >> FORMAT_SAMPLE_CPU_SHIFT));
    loader->time_us += (uint64_t)cursor_sleb(in);
    ProfileSample sample = {
        .cpu = (uint16_t)(head >> FORMAT_SAMPLE_CPU_SHIFT),
        .kind = head & FORMAT_SAMPLE_KIND_MASK,
        .stack = (uint32_t)cursor_uleb_below(in, store->stacks->len),
    };
    uint64_t weight = head & FORMAT_SAMPLE_WEIGHTED ? cursor_uleb(in) : 1;
    require(loader, in, loader->time_us < FORMAT_MAX_TIME_NS / NS_PER_US, TOO_LATE);
    require(loader, in, weight <= INT64_MAX - loader->total_weight,
            "weights that sum to over 2^63");
    uint32_t more_count = loader->profile->setup.more_value_count;
    if (loader->profile->setup.event == EVENT_CALLS && more_count < CALL_VALUE_COUNT)
        return false;
    uint64_t more[SAMPLE_MORE_VALUES];
    for (uint32_t i = 0; i < more_count; i++) {
        more[i] = read_limited(loader, in, INT64_MAX - loader->more_totals[i],
                               "values that sum to over 2^63");
        loader->more_totals[i] += more[i];
    }
    if (in->failed)
        return false;

    sample.time_ns = advance_cpu_time(loader, sample.cpu, (int64_t)loader->time_us * NS_PER_US);
    loader->total_weight += weight;
    add_weight(store, weight);
    for (uint32_t i = 0; i < more_count; i++)
        g_array_append_val(store->more_values[i], more[i]);
    add_labels(loader, sample.cpu);
    g_array_append_val(store->samples, sample);
    return true;
}

static bool load_durations(Loader *loader, Cursor *in)
{
    ProfileStore *store = loader->store;
    GArray *all = store->durations;
    uint32_t next = all->len ? g_array_index(all, ProfileDurations, all->len - 1).sample + 1 : 0;
    ProfileDurations loaded = {next + (uint32_t)cursor_uleb_below(in, store->samples->len - next)};
    TimedCall *slowest = &loaded.slowest;
    slowest->ns = read_duration(loader, in);
    slowest->wall_ns = slowest->ns + (uint64_t)cursor_sleb(in);
    uint64_t earlier_ns = (uint64_t)cursor_sleb(in);
    loaded.first_bucket = store->buckets->len;
    loaded.bucket_count = (uint32_t)cursor_uleb_below(in, DURATION_BUCKETS + 1);
    loaded.total_ns = slowest->ns + (loaded.bucket_count ? read_duration(loader, in) : 0);
    require(loader, in, loaded.first_bucket < MAX_SAMPLES, "over 2^30 buckets of durations");
    for (uint32_t i = 0, least = 0; i < loaded.bucket_count && !in->failed; i++) {
        DurationBucket bucket = {least + (uint32_t)cursor_uleb_below(in, DURATION_BUCKETS - least)};
        bucket.count = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
        g_array_append_val(store->buckets, bucket);
        least = bucket.bucket + 1;
    }
    if (in->failed || loader->profile->setup.event != EVENT_CALLS)
        return false;
    uint64_t start_ns =
        g_array_index(store->samples, ProfileSample, loaded.sample).time_ns - earlier_ns;
    if (start_ns >= FORMAT_MAX_TIME_NS || slowest->wall_ns >= FORMAT_MAX_TIME_NS)
        return false;
    slowest->start_ns = (int64_t)start_ns;
    g_array_append_val(all, loaded);
    return true;
}

static bool load_span(Loader *loader, Cursor *in)
{
    uint64_t head =
        read_limited(loader, in, FORMAT_MAX_CPUS << FORMAT_SPAN_CPU_SHIFT, "over 65,536 vCPUs");
    ProfileSpan loaded = {{.kind = head % (1U << FORMAT_SPAN_CPU_SHIFT)},
                          .cpu = head >> FORMAT_SPAN_CPU_SHIFT};
    Span *span = &loaded.span;
    loader->span_ns += (uint64_t)cursor_sleb(in);
    span->start_ns = (int64_t)loader->span_ns;
    require(loader, in, loader->span_ns + FORMAT_MAX_TIME_NS < 2 * FORMAT_MAX_TIME_NS, TOO_LATE);
    span->ns = read_duration(loader, in);
    if (span->kind == SPAN_TRAP)
        span->cause = (uint8_t)cursor_uleb_below(in, CAUSE_COUNT);
    else
        span->thread = (uint32_t)cursor_uleb_below(in, UINT32_LIMIT);
    loaded.stack = (uint32_t)cursor_uleb_below(in, loader->store->stacks->len);
    uint64_t set = 0;
    if (span_is_run(span->kind)) {
        span->halted_ns = cursor_uleb_below(in, span->ns + 1);
        set = cursor_uleb_below(in, (uint64_t)loader->label_sets->len + 1);
    }
    if (in->failed || span->kind >= SPAN_KIND_COUNT || !loader->profile->setup.off_cpu)
        return false;
    require(loader, in, span_end_ns(span) < FORMAT_MAX_TIME_NS, TOO_LATE);
    if (in->failed)
        return false;
    if (span_is_run(span->kind)) {
        loaded.sample = loader->run_labels->len;
        g_ptr_array_add(loader->run_labels, set ? loader->label_sets->pdata[set - 1] : NULL);
    }
    if (loaded.cpu >= loader->cpu_times_ns->len)
        g_array_set_size(loader->cpu_times_ns, loaded.cpu + 1);
    g_array_append_val(loader->store->spans, loaded);
    return true;
}

static bool load_moment(Loader *loader, Cursor *in, GArray *moments)
{
    ProfileMark mark;
    mark.time_ns = read_duration(loader, in);
    mark.name = read_text(loader, in);
    if (in->failed)
        return false;
    g_array_append_val(moments, mark);
    return true;
}

static bool load_mark(Loader *loader, Cursor *in)
{
    return load_moment(loader, in, loader->store->marks);
}

static bool load_console_line(Loader *loader, Cursor *in)
{
    return load_moment(loader, in, loader->store->console);
}

static bool load_totals(Loader *loader, Cursor *in)
{
    RecordingTotals totals;
    totals.elapsed_ns = read_duration(loader, in);
    totals.paused_ns = read_duration(loader, in);
    totals.lost_samples = cursor_uleb_below(in, INT64_MAX);
    if (in->failed)
        return false;
    loader->profile->totals = totals;
    loader->latest_at_totals_ns = loader->latest_ns;
    return true;
}

static bool (*const record_loaders[PIECE_TYPE_COUNT])(Loader *loader, Cursor *in) = {
    [PIECE_STRINGS] = load_string,
    [PIECE_SETUP] = load_setup,
    [PIECE_WARNINGS] = load_warning,
    [PIECE_IMAGES] = load_image,
    [PIECE_PAGES] = load_page,
    [PIECE_LOCATIONS] = load_location,
    [PIECE_NAMES] = load_name,
    [PIECE_STACKS] = load_stack,
    [PIECE_SAMPLES] = load_sample,
    [PIECE_MARKS] = load_mark,
    [PIECE_TOTALS] = load_totals,
    [PIECE_ALIASES] = load_alias,
    [PIECE_OBSTACLES] = load_obstacles,
    [PIECE_CLOCK] = load_clock,
    [PIECE_VALUE_TYPES] = load_value_type,
    [PIECE_DURATIONS] = load_durations,
    [PIECE_SPANS] = load_span,
    [PIECE_CONSOLE] = load_console_line,
};

bool load_records(Loader *loader, PieceType type, Cursor *records)
{
    bool samples = type == PIECE_SAMPLES || type == PIECE_DURATIONS || type == PIECE_SPANS;
    while (cursor_left(records)) {
        require(loader, records,
                ++loader->record_counts[type] <= (samples ? MAX_SAMPLES : MAX_OTHER_RECORDS),
                samples ? "over 2^30 samples or spans" : "over 2^25 records of one type");
        if (records->failed || !record_loaders[type](loader, records))
            return false;
    }
    return true;
}
