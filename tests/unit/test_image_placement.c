// Finding where files are loaded, and refusing those that did not run.
#include "image_fixture.h"

#define HIGH_OFFSET UINT64_C(0xffffffff80000000)
#define NO_FUNCTION UINT32_MAX
#define KERNEL_FUNCTIONS 400
#define LAST_FUNCTION "f399"

// A kernel of about ten pages, whose functions f0, f1... each begin with a call, as those of a
// traceable kernel do. Function number `grown` is longer than in other builds.
static void build_kernel(const char *path, uint32_t seed, uint32_t grown, const char *flags)
{
    static const char *const operations[] = {"add", "xor", "sub", "or", "and", "cmp", "mov"};
    static const char *const registers[] = {"rax", "rbx", "ecx", "edx", "rsi", "edi", "r8", "r9d"};
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GString) source = g_string_new(".globl _start\n_start: ret\n");
    for (uint32_t i = 0; i < KERNEL_FUNCTIONS; i++) {
        g_string_append_printf(source, ".p2align 4\n.type f%u,@function\nf%u: call _start\n", i, i);
        if (i == grown)
            g_string_append(source, ".rept 8\nlea 0x1234(%rax),%rbx\n.endr\n");
        for (int left = g_rand_int_range(random, 4, 28); left > 0; left--) {
            const char *operation = operations[g_rand_int(random) % G_N_ELEMENTS(operations)];
            const char *target = registers[g_rand_int(random) % G_N_ELEMENTS(registers)];
            g_string_append_printf(source, "%s $%u,%%%s\n", operation, g_rand_int(random) / 2,
                                   target);
        }
        g_string_append_printf(source, "ret\n.size f%u,.-f%u\n", i, i);
    }
    fixture_write("kernel.s", source->str);
    g_autofree char *arguments = g_strconcat("kernel.s ", flags, NULL);
    fixture_build(path, arguments);
}

static void assert_names(const Loaded *loaded, const char *path, const char *symbol,
                         const char *expected)
{
    assert_string_equal(fixture_function(loaded, fixture_symbol(path, symbol)), expected);
}

static void assert_placed(uint32_t index, uint64_t offset)
{
    ImageInfo info = image_set_describe(fixture_set, index);
    assert_true(info.placed);
    assert_int_equal(info.offset, offset);
}

static void assert_refused(const char *given, const char *running, const char *warning)
{
    fixture_open(given);
    Loaded *loaded = fixture_load(running, 0, 0);
    fixture_add_pages(loaded);
    fixture_assert_warning(warning);
    assert_false(image_set_describe(fixture_set, 0).placed);
    assert_names(loaded, running, "_start", "");
}

static void assert_refused_as_another_build(const char *given, const char *running)
{
    assert_refused(given, running, "another build");
}

static void test_any_offset_is_found(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "-Wl,-Ttext=0");
    const uint64_t offsets[] = {0, 0x2000200000, HIGH_OFFSET + 0x35200000, 0x7c00, 0x100fff};
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        fixture_open("kernel");
        Loaded *loaded = fixture_load("kernel", offsets[i], 0);
        fixture_add_pages(loaded);
        fixture_assert_warning(NULL);
        assert_placed(0, offsets[i]);
        assert_names(loaded, "kernel", "_start", "_start");
        assert_names(loaded, "kernel", LAST_FUNCTION, LAST_FUNCTION);
    }
}

static void test_one_file_at_several_offsets(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "");
    fixture_open("kernel");
    Loaded *high = fixture_load("kernel", HIGH_OFFSET, 0);
    Loaded *early = fixture_load("kernel", -UINT64_C(0x100000), 0);
    fixture_add_pages(high);
    image_set_add_page(fixture_set, &early->pages[0]);
    assert_names(early, "kernel", "f1", "f1");
    assert_names(high, "kernel", "f1", "f1");
    assert_placed(0, HIGH_OFFSET);
    fixture_assert_warning(NULL);
}

static void test_programs_at_one_address_keep_their_names(void **state)
{
    build_kernel("first", 1, NO_FUNCTION, "");
    build_kernel("second", 1, 200, "");
    fixture_open("first");
    assert_true(image_set_add_file(fixture_set, "second", false, NULL));
    const char *paths[] = {"first", "second"};
    Loaded *processes[] = {fixture_load("first", 0, 0x1000), fixture_load("second", 0, 0x2000)};
    fixture_add_pages(processes[0]);
    fixture_add_pages(processes[1]);
    fixture_assert_warning(NULL);
    for (uint32_t i = 0; i < 2; i++) {
        Frame frame = fixture_frame(processes[i], fixture_symbol(paths[i], "f1"));
        Placement placement;
        assert_true(image_set_locate(fixture_set, &frame, &placement));
        assert_int_equal(placement.index, i);
        assert_names(processes[i], paths[i], LAST_FUNCTION, LAST_FUNCTION);
    }
}

// Most of what is seen of `first` is what it shares with `second`, in the process of `second`.
static void run_twins(bool both_given)
{
    fixture_open("first");
    if (both_given)
        assert_true(image_set_add_file(fixture_set, "second", false, NULL));
    Loaded *first = fixture_load("first", 0, 0x1000);
    image_set_add_page(fixture_set, &first->pages[first->page_count - 1]);
    fixture_add_pages(fixture_load("second", 0, 0x2000));
}

static void test_a_page_that_another_program_names_casts_no_doubt(void **state)
{
    build_kernel("first", 1, NO_FUNCTION, "");
    build_kernel("second", 1, KERNEL_FUNCTIONS - 1, "");
    run_twins(false);
    fixture_assert_warning("first does not fit 1 of the code pages");
    run_twins(true);
    fixture_assert_warning(NULL);
}

static void test_programs_that_differ_in_one_name(void **state)
{
    build_kernel("first", 1, NO_FUNCTION, "");
    fixture_run("objcopy --redefine-sym f7=renamed first second");
    fixture_open("second");
    assert_true(image_set_add_file(fixture_set, "first", false, NULL));
    Loaded *process = fixture_load("first", 0, 0x1000);
    fixture_add_pages(process);
    fixture_assert_warning("second and first match some of the code that ran equally well");
    assert_names(process, "first", "f7", "");
    assert_names(process, "first", "f8", "f8");
}

static const char *function_at(const Loaded *process, const char *path, const char *symbol,
                               uint64_t moved_by)
{
    Frame frame = fixture_frame(process, fixture_symbol(path, symbol));
    frame.address += moved_by;
    CodeName name;
    return image_set_name(fixture_set, &frame, &name) && name.depth ? name.frames[0].function : "";
}

static Loaded *load_floating(const char *path)
{
    Loaded *process = fixture_load(path, 0x7f0000000000, 0x1000);
    for (size_t i = 0; i < process->page_count; i++)
        process->pages[i].floating = true;
    fixture_add_pages(process);
    return process;
}

// The rest of its first process speaks for `first`, but `second` may have run the page since.
static void test_a_floating_page_has_only_names_that_all_its_files_share(void **state)
{
    build_kernel("first", 1, NO_FUNCTION, "");
    build_kernel("grown", 1, 200, "");
    fixture_run("objcopy --redefine-sym f7=renamed grown second");
    fixture_open("first");
    assert_true(image_set_add_file(fixture_set, "second", false, NULL));
    Loaded *process = load_floating("first");
    g_auto(GStrv) warnings = image_set_finish(fixture_set);
    g_autofree char *all = g_strjoinv("\n", warnings);
    assert_non_null(strstr(all, "match some of the code that ran equally well"));
    assert_string_equal(function_at(process, "first", "f7", 0x123000), "");
    assert_string_equal(function_at(process, "first", "f8", 0x123000), "f8");
    assert_string_equal(function_at(process, "first", LAST_FUNCTION, 0x123000), LAST_FUNCTION);
}

static void test_a_floating_page_that_its_file_has_twice_gets_no_name(void **state)
{
    fixture_write("twice.s", ".globl _start\n.macro page name,first\n.p2align 12\n"
                             ".type \\name,@function\n\\name:\n.set n,\\first\n.rept 600\n"
                             "mov $n*77777,%eax\n.set n,n+1\n.endr\n.size \\name,.-\\name\n.endm\n"
                             "page _start,1000\npage one,1\npage two,1\npage last,2000\n");
    fixture_build("twice", "twice.s");
    fixture_open("twice");
    Loaded *process = load_floating("twice");
    assert_string_equal(function_at(process, "twice", "_start", 0x5000), "_start");
    assert_string_equal(function_at(process, "twice", "one", 0x5000), "");
    assert_string_equal(function_at(process, "twice", "two", 0x5000), "");
}

// A generation costs a pass over all that was named, and all unwind rules.
static void test_new_processes_leave_earlier_pages_alone(void **state)
{
    build_kernel("program", 1, NO_FUNCTION, "");
    fixture_open("program");
    uint64_t f1 = fixture_symbol("program", "f1");
    Loaded *processes[40];
    for (size_t i = 0; i < G_N_ELEMENTS(processes); i++) {
        processes[i] = fixture_load("program", (i + 1) << 24, 0x1000);
        fixture_add_pages(processes[i]);
    }
    fixture_assert_warning(NULL);
    assert_int_equal(image_set_generation(fixture_set), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(processes); i++)
        assert_string_equal(fixture_function(processes[i], f1), "f1");
}

static void test_scattered_patches_are_tolerated(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "");
    fixture_open("kernel");
    Loaded *loaded = fixture_load("kernel", HIGH_OFFSET, 0);
    uint64_t end = fixture_symbol("kernel", LAST_FUNCTION);
    // A quarter of all bytes, and in the first page so evenly that it cannot show its own offset.
    for (uint64_t at = fixture_symbol("kernel", "_start"); at < end; at++) {
        bool in_first_page = PAGE_START(at + HIGH_OFFSET) == loaded->pages[0].address;
        if (in_first_page ? at % 16 < 4 : at % 32 < 8)
            *fixture_byte(loaded, at) ^= 0x55;
    }
    image_set_add_page(fixture_set, &loaded->pages[0]);
    assert_names(loaded, "kernel", "f1", "");

    uint32_t generation = image_set_generation(fixture_set);
    fixture_add_pages(loaded);
    assert_true(image_set_generation(fixture_set) > generation);
    assert_names(loaded, "kernel", "f1", "f1");
    fixture_assert_warning(NULL);
}

static void test_a_row_of_patched_branches_is_tolerated(void **state)
{
    fixture_write("stubs.s",
                  ".globl _start\n_start:\n.set n,0\n.rept 64\ncall _start\n"
                  "mov $n*0x1010101,%eax\n{disp32} jmp _start\nnop\n.set n,n+1\n.endr\n");
    fixture_build("stubs", "stubs.s");
    fixture_open("stubs");
    Loaded *loaded = fixture_load("stubs", 0, 0);
    uint64_t start = fixture_symbol("stubs", "_start");
    const uint8_t no_op[] = {0x0f, 0x1f, 0x44, 0x00, 0x00};
    const uint8_t plain_return[] = {0xc3, 0xcc, 0xcc, 0xcc, 0xcc};
    for (uint64_t at = start; at < start + 64 * 16; at += 16) {
        memcpy(fixture_byte(loaded, at), no_op, sizeof no_op);
        memcpy(fixture_byte(loaded, at + 10), plain_return, sizeof plain_return);
    }
    fixture_add_pages(loaded);
    fixture_assert_warning(NULL);
}

// Enough code after the kernel's own that it is not judged as a small file.
static void write_ballast(void)
{
    fixture_write("ballast.s", ".set n,0\n.rept 16384\nmov $n*77777,%eax\n.set n,n+1\n.endr\n");
}

// Linux does this to every return on AMD's CPUs.
static void test_a_retargeted_jump_is_not_a_moved_function(void **state)
{
    fixture_write("twins.s", ".globl _start\n.macro twin name\n.p2align 5\n.type \\name,@function\n"
                             "\\name: movabs $0x123456789abcdef,%rax\nadd $0x7654321,%rax\n"
                             "{disp32} jmp thunk\n.size \\name,.-\\name\n.endm\n"
                             "twin _start\ntwin second\n.p2align 5\nsafe_thunk: ret\n"
                             ".p2align 5\nthunk: ret\n");
    write_ballast();
    fixture_build("twins", "twins.s ballast.s");
    fixture_open("twins");
    Loaded *loaded = fixture_load("twins", HIGH_OFFSET, 0);
    uint64_t start = fixture_symbol("twins", "_start");
    *fixture_byte(loaded, start + 17) -= 32;
    *fixture_byte(loaded, start + 32 + 17) -= 32;
    image_set_add_page(fixture_set, &loaded->pages[0]);
    fixture_assert_warning(NULL);
    assert_names(loaded, "twins", "second", "second");
}

static void test_a_long_patch_costs_only_its_page(void **state)
{
    write_ballast();
    build_kernel("kernel", 1, NO_FUNCTION, "ballast.s");
    fixture_open("kernel");
    Loaded *loaded = fixture_load("kernel", HIGH_OFFSET, 0);
    for (size_t at = 0; at < 200; at++)
        fixture_bytes(&loaded->pages[3])[at] ^= 0x55;
    image_set_add_page(fixture_set, &loaded->pages[3]);
    fixture_assert_warning("only partly like");
    image_set_add_page(fixture_set, &loaded->pages[0]);
    fixture_assert_warning("the guest may have rewritten");
    assert_names(loaded, "kernel", "f1", "f1");
    assert_string_equal(fixture_function(loaded, loaded->pages[3].address - HIGH_OFFSET), "");
}

static void test_a_large_stale_build_is_refused(void **state)
{
    write_ballast();
    build_kernel("old", 1, NO_FUNCTION, "ballast.s");
    build_kernel("new", 1, 200, "ballast.s");
    assert_refused_as_another_build("old", "new");
}

static void test_a_program_that_shares_some_code_is_not_another_build(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "");
    build_kernel("unpacker", 2, NO_FUNCTION, "");
    fixture_open("kernel");
    Loaded *loaded = fixture_load("unpacker", 0, 0);
    fixture_run("rm unpacker");
    memcpy(fixture_bytes(&loaded->pages[2]), fixture_load("kernel", 0, 0)->pages[2].bytes,
           PAGE_BYTES / 2);
    fixture_add_pages(loaded);
    fixture_assert_warning("only partly like");
}

static void test_a_stale_build_is_refused(void **state)
{
    build_kernel("old", 1, NO_FUNCTION, "");
    const uint32_t grown[] = {0, 200, KERNEL_FUNCTIONS - 1};
    for (size_t i = 0; i < G_N_ELEMENTS(grown); i++) {
        build_kernel("new", 1, grown[i], "");
        assert_refused_as_another_build("old", "new");
    }
}

static void test_names_are_withdrawn_when_the_rest_has_moved(void **state)
{
    build_kernel("old", 1, NO_FUNCTION, "");
    build_kernel("new", 1, 200, "");
    fixture_open("old");
    Loaded *loaded = fixture_load("new", 0, 0);
    image_set_add_page(fixture_set, &loaded->pages[0]);
    assert_names(loaded, "new", "f1", "f1");

    uint32_t generation = image_set_generation(fixture_set);
    image_set_add_page(fixture_set, &loaded->pages[loaded->page_count - 2]);
    assert_true(image_set_generation(fixture_set) > generation);
    assert_names(loaded, "new", "f1", "");
    fixture_assert_warning("another build");
}

#define TINY_HEAD "volatile long sink;\n#define F __attribute__((noinline)) void\n"
#define TINY_A "F a(void) { for (long i = 0; i < 3000; i++) sink += i; }\n"
#define TINY_B "F b(void) { for (long i = 0; i < 1000; i++) sink += i; }\n"
#define TINY_OTHER_B "F b(void) { while (sink % 7) sink = sink * sink - 3; }\n"
#define TINY_TAIL "F _start(void) { for (;;) { a(); sink = 5; b(); sink *= 77; sink ^= 99; } }\n"

static void build_tiny(const char *path, const char *source)
{
    fixture_write("tiny.c", source);
    fixture_build(path, "tiny.c -Os");
}

static void test_a_tiny_guest_is_placed(void **state)
{
    build_tiny("tiny", TINY_HEAD TINY_A TINY_B TINY_TAIL);
    uint64_t straddling = 0x5000 - fixture_symbol("tiny", "b") - 3;
    const uint64_t offsets[] = {0, 0x2000200000, 0x1234, straddling};
    for (size_t i = 0; i < G_N_ELEMENTS(offsets); i++) {
        fixture_open("tiny");
        Loaded *loaded = fixture_load("tiny", offsets[i], 0);
        fixture_add_pages(loaded);
        assert_placed(0, offsets[i]);
        assert_names(loaded, "tiny", "a", "a");
        assert_names(loaded, "tiny", "_start", "_start");
        assert_string_equal(fixture_function(loaded, fixture_symbol("tiny", "a") - 1), "");
    }
}

static void test_a_stale_tiny_guest_is_refused(void **state)
{
    build_tiny("old", TINY_HEAD TINY_A TINY_B TINY_TAIL);
    build_tiny("swapped", TINY_HEAD TINY_B TINY_A TINY_TAIL);
    build_tiny("rewritten", TINY_HEAD TINY_A TINY_OTHER_B TINY_TAIL);
    // So little is left of it that it may pass for other code altogether.
    assert_refused("old", "swapped", "gives no names");
    assert_refused("old", "rewritten", "gives no names");
}

static void test_other_code_gets_no_name(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "");
    build_kernel("firmware", 2, NO_FUNCTION, "");
    fixture_open("kernel");
    Loaded *firmware = fixture_load("firmware", 0, 0);
    fixture_add_pages(firmware);
    fixture_run("rm firmware"); // whose function names would mark it as another build of kernel
    fixture_assert_warning("kernel matches none");

    Loaded *kernel = fixture_load("kernel", 0, 0);
    fixture_add_pages(kernel);
    fixture_assert_warning(NULL);
    assert_names(kernel, "kernel", "f1", "f1");
    assert_names(firmware, "kernel", "f1", "");
}

static void test_a_guessed_file_is_quiet_while_another_matches(void **state)
{
    build_kernel("kernel", 1, NO_FUNCTION, "");
    build_kernel("loader", 2, NO_FUNCTION, "");
    assert_true(image_set_add_file(fixture_set, "loader", true, NULL));
    assert_true(image_set_add_file(fixture_set, "kernel", true, NULL));
    g_auto(GStrv) warnings = image_set_finish(fixture_set);
    assert_int_equal(g_strv_length(warnings), 2);
    fixture_add_pages(fixture_load("kernel", 0, 0));
    fixture_assert_warning(NULL);
}

static void test_a_given_offset_is_checked(void **state)
{
    build_kernel("k@1", 1, NO_FUNCTION, "");
    Loaded *loaded = fixture_load("k@1", -UINT64_C(0x1000), 0);
    const char *right[] = {"k@1", "k@1@-0x1000", "k@1@-4096", "k@1@0XFFFFFFFFFFFFF000"};
    for (size_t i = 0; i < G_N_ELEMENTS(right); i++) {
        fixture_open(right[i]);
        fixture_add_pages(loaded);
        assert_placed(0, loaded->offset);
        assert_string_equal(image_set_describe(fixture_set, 0).path, "k@1");
    }
    fixture_open("k@1@0x10");
    fixture_add_pages(loaded);
    assert_names(loaded, "k@1", "f1", "");
    fixture_assert_warning("it ran at offset 0xfffffffffffff000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_any_offset_is_found),
        FIXTURE_TEST(test_one_file_at_several_offsets),
        FIXTURE_TEST(test_programs_at_one_address_keep_their_names),
        FIXTURE_TEST(test_a_page_that_another_program_names_casts_no_doubt),
        FIXTURE_TEST(test_programs_that_differ_in_one_name),
        FIXTURE_TEST(test_a_floating_page_has_only_names_that_all_its_files_share),
        FIXTURE_TEST(test_a_floating_page_that_its_file_has_twice_gets_no_name),
        FIXTURE_TEST(test_new_processes_leave_earlier_pages_alone),
        FIXTURE_TEST(test_scattered_patches_are_tolerated),
        FIXTURE_TEST(test_a_row_of_patched_branches_is_tolerated),
        FIXTURE_TEST(test_a_retargeted_jump_is_not_a_moved_function),
        FIXTURE_TEST(test_a_long_patch_costs_only_its_page),
        FIXTURE_TEST(test_a_large_stale_build_is_refused),
        FIXTURE_TEST(test_a_program_that_shares_some_code_is_not_another_build),
        FIXTURE_TEST(test_a_stale_build_is_refused),
        FIXTURE_TEST(test_names_are_withdrawn_when_the_rest_has_moved),
        FIXTURE_TEST(test_a_tiny_guest_is_placed),
        FIXTURE_TEST(test_a_stale_tiny_guest_is_refused),
        FIXTURE_TEST(test_other_code_gets_no_name),
        FIXTURE_TEST(test_a_guessed_file_is_quiet_while_another_matches),
        FIXTURE_TEST(test_a_given_offset_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
