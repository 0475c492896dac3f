// Files as people have them: wrong, split in two, damaged, or rebuilt while in use.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/truncation_guard.h"
#include "image_fixture.h"

#define WORK_LINE 2

static void build_kernel(const char *flags)
{
    fixture_write("kernel.c", "volatile long sink;\n"
                              "void work(void) { for (long i = 0; i < sink; i++) sink += i; }\n"
                              "void _start(void) { for (;;) sink = sink * FACTOR + 1; }\n");
    g_autofree char *arguments =
        g_strconcat("kernel.c -g -fno-asynchronous-unwind-tables ", flags, NULL);
    fixture_build("kernel", arguments);
}

static void assert_refused(const char *spec, const char *words)
{
    g_autoptr(GError) error = NULL;
    assert_false(image_set_add_file(fixture_set, spec, false, &error));
    if (!strstr(error->message, words))
        fail_msg("'%s' lacks '%s'", error->message, words);
    assert_int_equal(image_set_count(fixture_set), 0);
}

static void test_wrong_files_are_explained(void **state)
{
    build_kernel("-DFACTOR=3");
    fixture_write("empty", "");
    assert_int_equal(mkfifo("pipe", 0600), 0);

    assert_refused("missing@0x10", "cannot read missing: No such file");
    assert_refused("missing@home", "cannot read missing@home: No such file");
    assert_refused(".", "is a directory");
    assert_refused("pipe", "not a regular file");
    assert_refused("empty", "empty is empty");
    assert_refused("kernel.c", "kernel.c is not an ELF file");
    assert_refused("kernel@", "bad offset");
    assert_refused("kernel@ff00", "bad offset 'ff00'");
    assert_refused("kernel@0x10000000000000000", "bad offset");
    assert_int_equal(truncate("kernel", 700), 0);
    assert_refused("kernel", "cut short");
    build_kernel("-DFACTOR=3 --target=aarch64_be-linux-gnu");
    assert_refused("kernel", "kernel is big-endian");
}

static void test_another_cpu_is_refused(void **state)
{
    const Arch *arch = arch_by_name("x86_64");
    build_kernel("-DFACTOR=3 -m32");
    fixture_open("kernel");
    build_kernel("-DFACTOR=3 --target=aarch64-linux-gnu");
    assert_true(image_set_add_file(fixture_set, "kernel", true, NULL));
    assert_true(image_set_check_arch(fixture_set, arch, NULL));

    assert_true(image_set_add_file(fixture_set, "kernel", false, NULL));
    g_autoptr(GError) error = NULL;
    assert_false(image_set_check_arch(fixture_set, arch, &error));
    assert_non_null(strstr(error->message, "aarch64"));
}

// Opens the kernel, runs it, and returns a frame at this address.
static Frame run_kernel(uint64_t address)
{
    fixture_open("kernel");
    Loaded *loaded = fixture_load("kernel", 0, 0);
    fixture_add_pages(loaded);
    return fixture_frame(loaded, address);
}

static void assert_work(const Frame *frame, uint32_t line)
{
    CodeName name;
    assert_true(image_set_name(fixture_set, frame, &name));
    assert_int_equal(name.depth, 1);
    assert_string_equal(name.frames[0].function, "work");
    assert_int_equal(name.frames[0].line, line);
}

static void test_a_debug_link_is_followed(void **state)
{
    const char *builds[] = {"-DFACTOR=3", "-DFACTOR=3 -Wl,--build-id"};
    for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
        build_kernel(builds[i]);
        uint64_t work = fixture_symbol("kernel", "work");
        fixture_run("objcopy --only-keep-debug --compress-debug-sections kernel kernel.debug");
        fixture_run("objcopy --strip-all --add-gnu-debuglink=kernel.debug kernel");
        Frame frame = run_kernel(work);
        assert_work(&frame, WORK_LINE);
        fixture_assert_warning(NULL);

        Placement placement;
        assert_true(image_set_locate(fixture_set, &frame, &placement));
        uint64_t address = 0;
        size_t size = 0;
        const uint8_t *rules = image_section(placement.image, ".debug_frame", &address, &size);
        assert_true(rules && size > 8);
        assert_memory_equal(rules + 4, "\xff\xff\xff\xff", 4); // the id of a CIE
        assert_null(image_section(placement.image, ".orc_unwind", &address, &size));
    }
}

static void test_a_debug_file_is_found_by_build_id(void **state)
{
    fixture_run("mkdir tree");
    build_kernel("-DFACTOR=77 -Wl,--build-id");
    fixture_run("objcopy --only-keep-debug kernel tree/another-build");
    build_kernel("-DFACTOR=3 -Wl,--build-id");
    uint64_t work = fixture_symbol("kernel", "work");
    fixture_run("objcopy --only-keep-debug kernel tree/unrelated-name");
    fixture_run("objcopy --strip-all kernel");

    assert_true(image_set_add_folders(fixture_set, (const char *[]){"tree", NULL}, NULL, NULL));
    assert_true(image_set_add_file(fixture_set, "kernel", false, NULL));
    Loaded *loaded = fixture_load("kernel", 0, 0);
    fixture_add_pages(loaded);
    fixture_assert_warning(NULL);
    Frame frame = fixture_frame(loaded, work);
    assert_work(&frame, WORK_LINE);
}

static void test_a_stale_debug_file_is_not_used(void **state)
{
    build_kernel("-DFACTOR=3");
    fixture_run("objcopy --only-keep-debug kernel old.debug");
    build_kernel("-DFACTOR=77");
    fixture_run("objcopy --only-keep-debug kernel kernel.debug");
    fixture_run("objcopy --strip-debug --add-gnu-debuglink=kernel.debug kernel");
    fixture_run("cp old.debug kernel.debug");
    Frame frame = run_kernel(fixture_symbol("kernel", "work"));
    assert_work(&frame, 0);
    fixture_assert_warning("kernel.debug is from another build");
}

static void test_a_stripped_file_is_placed_without_names(void **state)
{
    build_kernel("-DFACTOR=3");
    uint64_t work = fixture_symbol("kernel", "work");
    fixture_run("strip kernel");
    Frame frame = run_kernel(work);
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    assert_int_equal(name.function_start, work);
    assert_true(g_str_has_prefix(name.frames[0].function, "kernel+0x"));
    fixture_assert_warning("no symbols");
}

static void test_a_file_that_is_replaced_keeps_its_lines(void **state)
{
    build_kernel("-DFACTOR=3");
    Frame frame = run_kernel(fixture_symbol("kernel", "work"));
    g_autofree char *before = g_strdup(image_set_describe(fixture_set, 0).fingerprint);
    assert_int_equal(unlink("kernel"), 0);
    build_kernel("-DFACTOR=77");
    assert_work(&frame, WORK_LINE);
    fixture_assert_warning(NULL);
    fixture_open("kernel");
    assert_string_not_equal(image_set_describe(fixture_set, 0).fingerprint, before);
}

static void test_a_file_that_is_overwritten_keeps_its_names(void **state)
{
    build_kernel("-DFACTOR=3");
    Frame frame = run_kernel(fixture_symbol("kernel", "work"));
    assert_work(&frame, WORK_LINE);
    assert_int_equal(truncate("kernel", 0), 0);
    assert_work(&frame, 0);
    fixture_assert_warning("overwritten");
}

static void test_a_truncated_mapping_reads_as_zeros(void **state)
{
    fixture_write("file", "x");
    int fd = open("file", O_RDONLY | O_CLOEXEC);
    volatile char *mapped = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    truncation_guard_enter();
    assert_int_equal(*mapped, 'x');
    assert_true(truncation_guard_leave());

    assert_int_equal(truncate("file", 0), 0);
    truncation_guard_enter();
    assert_int_equal(*mapped, 0);
    assert_false(truncation_guard_leave());
    munmap((void *)mapped, 1);
    close(fd);
}

// Whatever is damaged, the file either opens or says why not, and nothing is read out of bounds.
static void test_damaged_files_do_no_harm(void **state)
{
    build_kernel("-DFACTOR=3");
    Loaded *loaded = fixture_load("kernel", 0, 0);
    Frame frame = fixture_frame(loaded, fixture_symbol("kernel", "work"));
    g_autofree char *original = NULL;
    size_t size = 0;
    assert_true(g_file_get_contents("kernel", &original, &size, NULL));

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned named = 0;
    for (unsigned round = 0; round < 500; round++) {
        g_autofree char *damaged = g_memdup2(original, size);
        for (unsigned i = 0; i < 1 + round % 8; i++)
            damaged[g_rand_int(random) % size] = (char)g_rand_int(random);
        assert_true(g_file_set_contents_full("damaged", damaged, (gssize)size,
                                             G_FILE_SET_CONTENTS_NONE, 0644, NULL));
        g_autoptr(ImageSet) set = image_set_new();
        g_autoptr(GError) error = NULL;
        if (!image_set_add_file(set, "damaged", false, &error)) {
            assert_true(g_str_has_prefix(error->message, "damaged "));
            continue;
        }
        image_set_add_page(set, &loaded->pages[0]);
        CodeName name;
        named += image_set_name(set, &frame, &name);
    }
    assert_true(named > 250);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_wrong_files_are_explained),
        FIXTURE_TEST(test_another_cpu_is_refused),
        FIXTURE_TEST(test_a_debug_link_is_followed),
        FIXTURE_TEST(test_a_debug_file_is_found_by_build_id),
        FIXTURE_TEST(test_a_stale_debug_file_is_not_used),
        FIXTURE_TEST(test_a_stripped_file_is_placed_without_names),
        FIXTURE_TEST(test_a_file_that_is_replaced_keeps_its_lines),
        FIXTURE_TEST(test_a_file_that_is_overwritten_keeps_its_names),
        FIXTURE_TEST(test_a_truncated_mapping_reads_as_zeros),
        FIXTURE_TEST(test_damaged_files_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
