// Relocatable objects. The linker stands in for a module loader.
#include <sys/stat.h>
#include <unistd.h>

#include "image_fixture.h"
#include "object/image.h"

#define LOAD_OFFSET UINT64_C(0xffffffffc0100000)
#define FUNCTIONS 40

// Much of its code is relocated. The loop that `start` inlines is on line 4.
static void write_module(int factor)
{
    g_autoptr(GString) source = g_string_new(
        "extern volatile int far[]; int helper(int);\n"
        "__attribute__((section(\".gnu.linkonce.this_module\"))) int this_module = 1;\n"
        "static inline void spin(void) {\n"
        "    for (;;) far[7] += far[1] * 77 + far[2] * 91 + far[3] / 13 + far[4] / 29; }\n"
        "__attribute__((section(\".init.text\"))) void start(void) { spin(); }\n");
    for (int i = 0; i < FUNCTIONS; i++)
        g_string_append_printf(
            source,
            "int work%d(int x) { far[%d] = far[1] + far[2] + far[3]; "
            "return helper(x * %d / 7 * x %% 11 + x / 13) + helper(far[4] %s x) + far[5]; }\n",
            i, i, 1000 + i, i % factor ? "^" : "/");
    fixture_write("module.c", source->str);
}

static void build_module(const char *target)
{
    write_module(3);
    fixture_run("clang --target=%s -O2 -g -fno-pic -c module.c -o module.ko", target);
    fixture_run("ld.lld -Ttext=0x200000 --section-start=.init.text=0x300000 -e start "
                "--defsym=far=0x1234560 --defsym=helper=0x345670 module.ko -o linked");
}

static void assert_work_is_named(void)
{
    Loaded *loaded = fixture_load("linked", LOAD_OFFSET, 0);
    fixture_add_pages(loaded);
    assert_string_equal(fixture_function(loaded, fixture_symbol("linked", "work0")), "work0");
    Frame frame = fixture_frame(loaded, fixture_symbol("linked", "work20"));
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    assert_string_equal(name.frames[name.depth - 1].function, "work20");
    assert_int_equal(name.frames[name.depth - 1].line, 26);
    fixture_assert_warning(NULL);
}

static void assert_init_code_is_named(void)
{
    fixture_run("llvm-objcopy --rename-section .text=.core --rename-section .init.text=.text "
                "linked init");
    Loaded *loaded = fixture_load("init", LOAD_OFFSET + 0x7000, 0);
    fixture_add_pages(loaded);
    Frame frame = fixture_frame(loaded, fixture_symbol("linked", "start") + 48);
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    assert_int_equal(name.depth, 2);
    assert_string_equal(name.frames[0].function, "spin");
    assert_int_equal(name.frames[0].line, 4);
    assert_string_equal(name.frames[1].function, "start");
}

static void test_every_architecture_is_placed_and_named(void **state)
{
    static const char *const targets[] = {"x86_64-linux-gnu",
                                          "i386-linux-gnu",
                                          "aarch64-linux-gnu",
                                          "armv7-linux-gnueabi -mcpu=cortex-a15",
                                          "riscv64-linux-gnu -mno-relax",
                                          "riscv32-linux-gnu -mno-relax"};
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        print_message("# %s\n", targets[i]);
        build_module(targets[i]);
        fixture_open("module.ko");
        assert_work_is_named();
        assert_init_code_is_named();
    }
}

static void test_compressed_modules(void **state)
{
    build_module("x86_64-linux-gnu -gz");
    fixture_run("xz -k module.ko");
    fixture_run("gzip -k module.ko");
    fixture_run("zstd -q module.ko");
    static const char *const paths[] = {"module.ko.xz", "module.ko.gz", "module.ko.zst"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        fixture_open(paths[i]);
        assert_work_is_named();

        struct stat status;
        assert_int_equal(stat(paths[i], &status), 0);
        assert_int_equal(truncate(paths[i], status.st_size - 1), 0);
        g_autoptr(GError) error = NULL;
        assert_null(image_open(paths[i], &error));
        assert_non_null(strstr(error->message, "cannot decompress"));
    }
}

static void test_debug_file_without_code(void **state)
{
    build_module("x86_64-linux-gnu");
    fixture_run("objcopy --only-keep-debug module.ko module.debug");
    fixture_run("objcopy --strip-debug --add-gnu-debuglink=module.debug module.ko");
    fixture_open("module.ko");
    assert_work_is_named();
    assert_init_code_is_named();
}

static void test_another_build_gives_no_names(void **state)
{
    build_module("x86_64-linux-gnu");
    write_module(4);
    fixture_run("clang --target=x86_64-linux-gnu -O2 -fno-pic -c module.c -o stale.ko");
    fixture_open("stale.ko");
    Loaded *loaded = fixture_load("linked", LOAD_OFFSET, 0);
    fixture_add_pages(loaded);
    assert_string_equal(fixture_function(loaded, fixture_symbol("linked", "work20")), "");
    fixture_assert_warning("stale.ko");
}

// tree/a.ko and tree/b.ko differ in what they call, and in the name of one function.
static void build_twins(void)
{
    build_module("x86_64-linux-gnu");
    fixture_run("mkdir tree");
    fixture_run("cp module.c other.c");
    fixture_run("clang --target=x86_64-linux-gnu -O2 -g -fno-pic -Dhelper=other -Dwork20=twin20 "
                "-c other.c -o tree/a.ko");
    fixture_run("cp module.ko tree/b.ko");
}

static Loaded *run_with_tree(const char *given)
{
    image_set_free(fixture_set);
    fixture_set = image_set_new();
    assert_true(image_set_add_folders(fixture_set, (const char *[]){"tree", NULL}, NULL, NULL));
    image_set_search_on_the_spot(fixture_set);
    assert_true(!given || image_set_add_file(fixture_set, given, false, NULL));
    Loaded *loaded = fixture_load("linked", LOAD_OFFSET, 0);
    fixture_add_pages(loaded);
    return loaded;
}

static void test_twins_give_only_the_names_that_they_share(void **state)
{
    build_twins();
    Loaded *loaded = run_with_tree(NULL);
    fixture_assert_warning("tree/a.ko and tree/b.ko match some of the code that ran equally well");
    assert_string_equal(fixture_function(loaded, fixture_symbol("linked", "work20")), "");
    Frame frame = fixture_frame(loaded, fixture_symbol("linked", "work19"));
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    assert_string_equal(name.frames[0].function, "work19");
    assert_null(name.frames[0].file);
}

static void test_a_twin_that_is_given_or_better_supported_wins(void **state)
{
    build_twins();
    uint64_t work = fixture_symbol("linked", "work20");
    Loaded *loaded = run_with_tree("module.ko");
    fixture_assert_warning(NULL);
    assert_string_equal(fixture_function(loaded, work), "work20");

    // Only b.ko has the pages that follow.
    fixture_write("more.h", "__asm__(\".text 1; more: .set n, 1; .rept 1500; .quad n * n * "
                            "0x9e3779b97f4a7c15; .set n, n + 1; .endr; .text 0\");\n");
    fixture_run(
        "clang --target=x86_64-linux-gnu -O2 -g -fno-pic -include more.h -c module.c -o tree/b.ko");
    fixture_run("ld.lld -Ttext=0x200000 --section-start=.init.text=0x300000 -e start "
                "--defsym=far=0x1234560 --defsym=helper=0x345670 tree/b.ko -o linked");
    loaded = run_with_tree(NULL);
    fixture_assert_warning(NULL);
    assert_string_equal(fixture_function(loaded, work), "work20");
}

static void test_a_copy_without_dwarf_takes_no_lines_away(void **state)
{
    build_module("x86_64-linux-gnu");
    fixture_run("mkdir tree");
    fixture_run("objcopy --strip-debug module.ko tree/a.ko");
    fixture_run("cp module.ko tree/b.ko");
    fixture_run("cp tree/a.ko tree/c.ko");
    Frame frame = fixture_frame(run_with_tree(NULL), fixture_symbol("linked", "work20"));
    fixture_assert_warning(NULL);
    CodeName name;
    assert_true(image_set_name(fixture_set, &frame, &name));
    assert_int_equal(name.frames[0].line, 26);
}

static void test_unlinked_kernel_is_explained(void **state)
{
    build_module("x86_64-linux-gnu");
    fixture_write("kernel.c", "int kernel_main(int x) { return x * x / 7; }\n");
    fixture_build("kernel.o", "kernel.c -c");
    fixture_open("kernel.o");
    fixture_add_pages(fixture_load("linked", LOAD_OFFSET, 0));
    fixture_assert_warning("kernel.o is an object file that is not linked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_every_architecture_is_placed_and_named),
        FIXTURE_TEST(test_compressed_modules),
        FIXTURE_TEST(test_debug_file_without_code),
        FIXTURE_TEST(test_another_build_gives_no_names),
        FIXTURE_TEST(test_twins_give_only_the_names_that_they_share),
        FIXTURE_TEST(test_a_twin_that_is_given_or_better_supported_wins),
        FIXTURE_TEST(test_a_copy_without_dwarf_takes_no_lines_away),
        FIXTURE_TEST(test_unlinked_kernel_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
