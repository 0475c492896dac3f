// Random recordings go through the encoder and the loader, whole and spoilt.
#include "recording_fixture.h"

enum {
    DEEPEST = 12,
    CPUS = 3,
    PLACES = 40,
    PAGES = 2
};

typedef struct {
    Sample sample;
    Frame frames[DEEPEST];
} Expected;

typedef struct {
    GArray *samples; // of Expected
    GPtrArray *pieces;
    GByteArray *file;
} Script;

static void script_clear(Script *script)
{
    g_array_unref(script->samples);
    g_ptr_array_unref(script->pieces);
    g_byte_array_unref(script->file);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Script, script_clear)

static uint32_t below(GRand *random, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(random, 0, (gint32)limit);
}

// Of any magnitude up to `bits`.
static uint64_t any_number(GRand *random, uint32_t bits)
{
    uint64_t high = g_rand_int(random);
    return (high << 32 | g_rand_int(random)) >> (63 - below(random, bits));
}

// Several share an address, and differ in one other field.
static Frame random_frame(GRand *random)
{
    uint32_t place = below(random, PLACES);
    return (Frame){
        .address = (place / 8) * UINT64_C(0x3fffffffffffffff),
        .page = place % 2 * PAGES,
        .flags = place & FRAME_RETURN,
        .isa = place & 4 ? ISA_THUMB : ISA_ARM,
    };
}

static void add_random_sample(GRand *random, int64_t *clocks, Encoder *encoder, GArray *samples)
{
    Expected next = {0};
    next.sample.cpu = below(random, CPUS);
    clocks[next.sample.cpu] += (int64_t)any_number(random, 30);
    next.sample.time_ns = clocks[next.sample.cpu];
    next.sample.weight = samples->len < 5 || below(random, 4) ? 1 : any_number(random, 45);
    next.sample.kind = below(random, SAMPLE_KIND_COUNT);
    next.sample.end = below(random, STACK_END_COUNT);
    next.sample.depth = below(random, below(random, 4) ? 3 : DEEPEST + 1);
    for (uint32_t i = 0; i < next.sample.depth; i++)
        next.frames[i] = random_frame(random);
    g_array_append_val(samples, next);
    next.sample.frames = next.frames;
    encoder_add_sample(encoder, &next.sample);
}

static void name_after_address(Encoder *encoder, uint32_t location)
{
    uint64_t address = encoder_location(encoder, location).address;
    g_autofree char *function = g_strdup_printf("%" G_GUINT64_FORMAT, address);
    CodeName name = {.file_address = address, .function_start = address - 1, .depth = 2};
    name.frames[0] = (SourceFrame){"inlined", "a.h", 3};
    name.frames[1] = (SourceFrame){function, "a.c", 70000};
    encoder_set_name(encoder, location, &name);
}

static Script make_script(uint32_t seed, uint32_t batches, uint32_t batch_size)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    Script script = {g_array_new(false, false, sizeof(Expected)), piece_list_new()};
    encoder_set_image(encoder, 0, &(ImageInfo){"Kernel", "/os/Kernel", "abc", true, 0x1000});
    for (uint32_t id = 1; id <= PAGES; id++)
        encoder_add_page(encoder, &(CodePage){.id = id, .bytes = fixture_code});

    int64_t clocks[CPUS] = {0};
    uint32_t named = 0;
    for (uint32_t batch = 0; batch < batches; batch++) {
        for (uint32_t i = 0; i < batch_size; i++)
            add_random_sample(random, clocks, encoder, script.samples);
        while (named < encoder_location_count(encoder))
            name_after_address(encoder, named++);
        encoder_add_mark(encoder, clocks[0], "reset");
        encoder_set_totals(encoder, &(RecordingTotals){.elapsed_ns = clocks[0]});
        if (batch == batches - 1)
            encoder_finish(encoder);
        g_ptr_array_extend_and_steal(script.pieces, encoder_take(encoder));
    }
    script.file = fixture_pack(script.pieces);
    return script;
}

static void assert_same_stack(const Profile *profile, uint32_t id, const Expected *expected)
{
    assert_int_equal(profile->stacks[id].depth, expected->sample.depth);
    for (uint32_t i = 0; i < expected->sample.depth; i++) {
        const ProfileStack *stack = &profile->stacks[id];
        const Frame *frame = &profile->locations[stack->location].frame;
        assert_int_equal(stack->end, expected->sample.end);
        assert_int_equal(frame->address, expected->frames[i].address);
        assert_int_equal(frame->page, expected->frames[i].page);
        assert_int_equal(frame->flags, expected->frames[i].flags);
        assert_int_equal(frame->isa, expected->frames[i].isa);
        assert_int_equal(g_ascii_strtoull(fixture_function_at(profile, stack->location), NULL, 10),
                         frame->address);
        id = stack->caller;
    }
    assert_int_equal(id, PROFILE_EMPTY_STACK);
}

static void assert_starts_script(const Profile *profile, const Script *script)
{
    assert_true(profile->sample_count <= script->samples->len);
    for (size_t i = 0; i < profile->sample_count; i++) {
        const Expected *expected = &g_array_index(script->samples, Expected, i);
        const ProfileSample *sample = &profile->samples[i];
        assert_int_equal(sample->time_ns, expected->sample.time_ns / NS_PER_US * NS_PER_US);
        assert_int_equal(sample->cpu, expected->sample.cpu);
        assert_int_equal(sample->kind, expected->sample.kind);
        assert_int_equal(profile_weight(profile, i), expected->sample.weight);
        assert_same_stack(profile, sample->stack, expected);
    }
}

// The promises of profile.h, on which views rely without checking.
static void assert_sound(const Profile *profile)
{
    for (size_t i = 0; i < profile->sample_count; i++) {
        assert_true(profile->samples[i].stack < profile->stack_count);
        assert_true(profile->samples[i].cpu < profile->cpu_count);
        assert_true(profile->samples[i].kind < SAMPLE_KIND_COUNT);
        assert_true(profile->samples[i].time_ns >= 0);
    }
    for (uint32_t i = 1; i < profile->stack_count; i++) {
        assert_true(profile->stacks[i].caller < i);
        assert_true(profile->stacks[i].location < profile->location_count);
        assert_true(profile->stacks[i].end < STACK_END_COUNT);
    }
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        assert_true(location->image == PROFILE_NO_IMAGE || location->image < profile->image_count);
        assert_true(location->line_count > 0);
        for (uint32_t line = 0; line < location->line_count; line++) {
            assert_true(location->lines[line].function < profile->function_count);
            assert_non_null(profile->functions[location->lines[line].function].name);
        }
    }
}

// Returns how many samples were left, or -1 if the file was refused.
static long load_spoilt(const void *bytes, size_t size, const Script *script)
{
    fixture_write(bytes, size);
    GError *error = NULL;
    g_autoptr(Profile) profile = profile_load(FIXTURE_PATH, &error);
    if (!profile) {
        fixture_assert_error(&error, FIXTURE_PATH);
        return -1;
    }
    assert_false(profile->complete);
    assert_int_equal(profile->warning_count, 1);
    fixture_assert_contains(profile->warnings[0], FIXTURE_PATH);
    assert_sound(profile);
    assert_starts_script(profile, script);
    return (long)profile->sample_count;
}

static void assert_loads_whole(const Script *script)
{
    g_autoptr(Profile) profile = fixture_load_pieces(script->pieces);
    assert_true(profile->complete);
    assert_int_equal(profile->warning_count, 0);
    assert_int_equal(profile->sample_count, script->samples->len);
    assert_sound(profile);
    assert_starts_script(profile, script);
}

static void random_recordings_come_back_the_same(void **state)
{
    for (uint32_t seed = 0; seed < 30; seed++) {
        g_auto(Script) script = make_script(seed, 1 + seed % 7, seed * 10);
        assert_loads_whole(&script);
    }
}

static void a_large_batch_is_split_into_pieces(void **state)
{
    g_auto(Script) script = make_script(1, 1, 80000);
    unsigned sample_pieces = 0;
    for (guint i = 0; i < script.pieces->len; i++)
        sample_pieces += ((const Piece *)script.pieces->pdata[i])->type == PIECE_SAMPLES;
    assert_true(sample_pieces > 1);
    assert_loads_whole(&script);
}

static void a_cut_at_any_length_leaves_the_start(void **state)
{
    g_auto(Script) script = make_script(2, 3, 8);
    long before = -1;
    for (size_t size = 0; size < script.file->len; size++) {
        long left = load_spoilt(script.file->data, size, &script);
        assert_true(left >= before && left <= before + 8);
        before = left;
    }
    assert_int_equal(before, script.samples->len);
}

static void a_flipped_bit_anywhere_is_noticed(void **state)
{
    g_auto(Script) script = make_script(3, 3, 8);
    long left = -1;
    for (size_t at = 0; at < script.file->len; at++) {
        script.file->data[at] ^= 1U << at % 8;
        left = load_spoilt(script.file->data, script.file->len, &script);
        script.file->data[at] ^= 1U << at % 8;
    }
    assert_int_equal(left, script.samples->len);
}

static size_t offset_of_piece(const Script *script, guint index)
{
    g_autoptr(GPtrArray) first = g_ptr_array_new();
    for (guint i = 0; i < index; i++)
        g_ptr_array_add(first, script->pieces->pdata[i]);
    g_autoptr(GByteArray) file = fixture_pack(first);
    return file->len;
}

static void a_missing_piece_is_noticed(void **state)
{
    g_auto(Script) script = make_script(4, 4, 20);
    for (guint i = 0; i < script.pieces->len; i++) {
        size_t start = offset_of_piece(&script, i);
        size_t end = offset_of_piece(&script, i + 1);
        g_autoptr(GByteArray) file = fixture_pack(script.pieces);
        g_byte_array_remove_range(file, (guint)start, (guint)(end - start));
        load_spoilt(file->data, file->len, &script);
    }
}

static void joined_recordings_give_the_first_and_a_warning(void **state)
{
    g_auto(Script) script = make_script(5, 2, 20);
    g_autoptr(GByteArray) twice = fixture_pack(script.pieces);
    g_byte_array_append(twice, script.file->data, script.file->len);
    assert_int_equal(load_spoilt(twice->data, twice->len, &script), script.samples->len);
}

static void nonsense_under_a_good_checksum_gives_a_sound_profile(void **state)
{
    g_auto(Script) script = make_script(6, 3, 20);
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    unsigned incomplete = 0;
    for (int round = 0; round < 600; round++) {
        const Piece *piece = script.pieces->pdata[below(random, script.pieces->len - 1)];
        uint8_t *byte = &piece->records->data[below(random, MIN(piece->records->len, 200))];
        uint8_t original = *byte;
        *byte = (uint8_t)below(random, 256);
        g_autoptr(GByteArray) file = fixture_pack(script.pieces);
        *byte = original;

        fixture_write(file->data, file->len);
        g_autoptr(Profile) profile = profile_load(FIXTURE_PATH, NULL);
        if (profile) {
            assert_sound(profile);
            incomplete += !profile->complete;
        }
    }
    assert_true(incomplete > 40);
}

static void pieces_of_unknown_types_are_skipped(void **state)
{
    g_auto(Script) script = make_script(7, 2, 20);
    g_autoptr(GPtrArray) rest = g_steal_pointer(&script.pieces);
    script.pieces = piece_list_new();
    while (rest->len) {
        GByteArray *news = g_byte_array_append(g_byte_array_new(), (const uint8_t *)"news", 4);
        piece_list_add(script.pieces, 200, news);
        g_ptr_array_add(script.pieces, g_ptr_array_steal_index(rest, 0));
    }
    assert_loads_whole(&script);
}

static void assert_refused(const char *path, const char *reason)
{
    GError *error = NULL;
    assert_null(profile_load(path, &error));
    fixture_assert_error(&error, reason);
}

static void other_files_are_refused_with_the_reason(void **state)
{
    assert_refused("missing", "No such file");
    assert_refused(".", "Is a directory");
    assert_refused("/proc/self/exe", "not a qprof recording");
    fixture_write("", 0);
    assert_refused(FIXTURE_PATH, "is empty");
    fixture_write(FORMAT_MAGIC, 5);
    assert_refused(FIXTURE_PATH, "cut short");
    char newer[12] = FORMAT_MAGIC;
    newer[8] = FORMAT_VERSION + 1;
    fixture_write(newer, sizeof newer);
    assert_refused(FIXTURE_PATH, "newer qprof");
}

static void a_file_is_never_tiny_beside_what_it_holds(void **state)
{
    enum {
        COUNT = 100000,
        BYTES_EACH = 3
    };
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, 0);
    for (int i = 0; i < COUNT; i++)
        encoder_add_sample(encoder, &(Sample){.weight = 1, .kind = SAMPLE_IDLE});
    g_autoptr(Profile) profile = fixture_finish(encoder);
    assert_int_equal(profile->sample_count, COUNT);
    GStatBuf status;
    assert_int_equal(g_stat(FIXTURE_PATH, &status), 0);
    assert_true(status.st_size >= COUNT * BYTES_EACH / FORMAT_MAX_EXPANSION);
}

// For ten seconds on 50,000 equally likely stacks, written five times a second.
static double bytes_per_sample(uint32_t rate, uint32_t cpus)
{
    enum {
        STACKS = 50000,
        BATCHES = 50
    };
    g_autoptr(GRand) random = g_rand_new_with_seed(rate);
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, 0);
    g_autoptr(PiecePacker) packer = piece_packer_new();
    Frame frame = {0};
    Sample sample = fixture_sample(&frame);
    for (; frame.address < STACKS; frame.address++)
        encoder_add_sample(encoder, &sample);

    uint32_t batch_size = rate * cpus / 5;
    double size = 0;
    for (int batch = -1; batch < BATCHES; batch++) {
        for (uint32_t i = 0; i < batch_size; i++) {
            frame.address = below(random, STACKS);
            sample.cpu = below(random, cpus);
            sample.time_ns += below(random, 2 * NS_PER_SECOND / rate / cpus);
            encoder_add_sample(encoder, &sample);
        }
        encoder_set_totals(encoder, &(RecordingTotals){.elapsed_ns = sample.time_ns});
        g_autoptr(GPtrArray) pieces = encoder_take(encoder);
        g_autoptr(GByteArray) bytes = piece_pack(packer, pieces);
        if (batch >= 0) // the first one holds the stacks
            size += bytes->len;
    }
    return size / (BATCHES * batch_size);
}

static void a_sample_takes_at_most_eight_bytes(void **state)
{
    assert_true(bytes_per_sample(100, 1) <= 8);
    assert_true(bytes_per_sample(1000, 16) <= 8);
    assert_true(bytes_per_sample(10000, 1) <= 8);
}

static void equal_pages_are_written_and_loaded_once(void **state)
{
    static uint8_t noise[PAGE_BYTES];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = g_random_int();
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    for (uint32_t id = 1; id <= 1000; id++)
        encoder_add_page(encoder, &(CodePage){id, .address = (uint64_t)id << 12, .bytes = noise});
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    const Piece *last = pieces->pdata[pieces->len - 1];
    assert_int_equal(last->type, PIECE_PAGES);
    assert_true(last->records->len < PAGE_BYTES + 1000 * 16);

    g_autoptr(Profile) profile = fixture_load_pieces(pieces);
    assert_int_equal(profile_page(profile, 1000)->address, 1000 << 12);
    assert_memory_equal(profile_page(profile, 1000)->bytes, noise, PAGE_BYTES);
    assert_ptr_equal(profile_page(profile, 1000)->bytes, profile_page(profile, 1)->bytes);
}

static void a_floating_page_gives_one_stack_wherever_it_lies(void **state)
{
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    encoder_add_page(encoder, &(CodePage){1, .user = true, .floating = true, .address = 0x7000,
                                          .bytes = fixture_code});
    for (uint64_t start = 0x10000; start < 0x90000; start += 0x1000) {
        // The call is the page's last instruction.
        Frame frames[] = {{start + 5, 1, FRAME_USER},
                          {start + PAGE_BYTES, 1, FRAME_USER | FRAME_RETURN}};
        encoder_add_sample(encoder, &(Sample){.weight = 1, .depth = 2, .frames = frames});
    }
    g_autoptr(Profile) profile = fixture_finish(encoder);
    assert_int_equal(profile->stack_count, 1 + 2);
    assert_int_equal(profile->locations[0].frame.address, 0x8000);
    assert_int_equal(profile->locations[1].frame.address, 0x7005);
}

static void samples_come_before_the_pages_that_they_bring(void **state)
{
    static uint8_t contents[200][PAGE_BYTES];
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    for (uint32_t i = 0; i < G_N_ELEMENTS(contents); i++) {
        encoder_add_page(encoder, &(CodePage){i + 1, .bytes = contents[i]});
        Sample sample = fixture_sample(&(Frame){.page = i + 1});
        encoder_add_sample(encoder, &sample);
    }
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    guint first = 0;
    while (((const Piece *)pieces->pdata[first])->type != PIECE_PAGES)
        first++;
    g_ptr_array_set_size(pieces, (gint)first);
    g_autoptr(Profile) profile = fixture_load_pieces(pieces);
    assert_true(profile->sample_count >= 50);
}

static void stacks_stay_right_when_the_writer_forgets_them(void **state)
{
    enum {
        DEPTH = 4000,
        DISTINCT = 600
    };
    static Frame frames[DEPTH];
    g_autoptr(Encoder) encoder = encoder_new(&fixture_setup, FIXTURE_START_US);
    for (uint32_t i = 0; i <= DISTINCT; i++) {
        frames[DEPTH - 1].address = 1 + i % DISTINCT;
        encoder_add_sample(encoder, &(Sample){.weight = 1, .depth = DEPTH, .frames = frames});
    }
    g_autoptr(Profile) profile = fixture_finish(encoder);
    assert_int_not_equal(profile->samples[DISTINCT].stack, profile->samples[0].stack);
    for (uint32_t i = 0; i <= DISTINCT; i++) {
        const ProfileStack *stack = &profile->stacks[profile->samples[i].stack];
        assert_int_equal(stack->depth, DEPTH);
        while (stack->caller != PROFILE_EMPTY_STACK)
            stack = &profile->stacks[stack->caller];
        assert_int_equal(profile->locations[stack->location].frame.address, 1 + i % DISTINCT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(random_recordings_come_back_the_same),
        FIXTURE_TEST(a_large_batch_is_split_into_pieces),
        FIXTURE_TEST(a_cut_at_any_length_leaves_the_start),
        FIXTURE_TEST(a_flipped_bit_anywhere_is_noticed),
        FIXTURE_TEST(a_missing_piece_is_noticed),
        FIXTURE_TEST(joined_recordings_give_the_first_and_a_warning),
        FIXTURE_TEST(nonsense_under_a_good_checksum_gives_a_sound_profile),
        FIXTURE_TEST(pieces_of_unknown_types_are_skipped),
        FIXTURE_TEST(other_files_are_refused_with_the_reason),
        FIXTURE_TEST(a_file_is_never_tiny_beside_what_it_holds),
        FIXTURE_TEST(a_sample_takes_at_most_eight_bytes),
        FIXTURE_TEST(equal_pages_are_written_and_loaded_once),
        FIXTURE_TEST(a_floating_page_gives_one_stack_wherever_it_lies),
        FIXTURE_TEST(samples_come_before_the_pages_that_they_bring),
        FIXTURE_TEST(stacks_stay_right_when_the_writer_forgets_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
