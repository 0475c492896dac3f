// What must hold while files are placed, and warned of, in the middle of sampling.
#include "image_fixture.h"
#include "placement/image_set_private.h"
#include "placement/nearby_files.h"
#include "unwind/call_check.h"

#define OFFSET UINT64_C(0xffffffff80000000)

static unsigned searches;

// These two stand in for the search of the disk.
GPtrArray *nearby_files(const char *path)
{
    searches++;
    bool unlocked = g_mutex_trylock(&fixture_set->lock);
    assert_true(unlocked);
    g_mutex_unlock(&fixture_set->lock);
    return g_ptr_array_new();
}

bool nearby_name_is_likely(const char *path, const char *candidate)
{
    return false;
}

// No instruction leads past the first of `callee`. Only its size shows that the rest belongs to it.
static void build_kernel(const char *path, uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GString) source = g_string_new(".globl _start\n_start:\n");
    for (unsigned i = 0; i < 200; i++)
        g_string_append_printf(source, "xor $%u,%%ecx\n", g_rand_int(random) / 2);
    g_string_append(source, "call callee\nreturned: ret\n"
                            ".type callee,@function\ncallee: ret\nnop\nnop\nnop\nret\n"
                            ".size callee,.-callee\n");
    fixture_write("kernel.s", source->str);
    fixture_build(path, "kernel.s");
}

static void test_the_disk_is_searched_without_the_samplers_lock(void **state)
{
    build_kernel("given", 1);
    build_kernel("running", 2);
    fixture_open("given");
    fixture_add_pages(fixture_load("running", OFFSET, 0));
    g_auto(GStrv) warnings = image_set_warnings(fixture_set);
    assert_int_equal(g_strv_length(warnings), 1);
    assert_int_equal(searches, 1);
}

static void test_a_call_is_judged_again_once_its_file_is_placed(void **state)
{
    build_kernel("kernel", 1);
    Loaded *loaded = fixture_load("kernel", OFFSET, 0);
    g_autofree CodeCache *code_cache = g_new0(CodeCache, 1);
    code_cache_init(code_cache);
    loaded->pages[0].id = code_cache_add_page(code_cache, &loaded->pages[0]);
    Frame caller = fixture_frame(loaded, fixture_symbol("kernel", "returned"));
    Frame callee = fixture_frame(loaded, fixture_symbol("kernel", "callee") + 3);
    caller.isa = callee.isa = ISA_X86_64;
    caller.flags = FRAME_RETURN;

    const char *folders[] = {".", NULL};
    assert_true(image_set_add_folders(fixture_set, folders, arch_by_name("x86_64"), NULL));
    CallCheck *check = call_check_new(fixture_set, code_cache);
    assert_int_equal(call_check(check, NULL, &caller, &callee), CALL_LEADS_ELSEWHERE);
    fixture_add_pages(loaded);
    g_strfreev(image_set_finish(fixture_set));
    call_check_refresh(check);
    assert_int_equal(call_check(check, NULL, &caller, &callee), CALL_LEADS_THERE);
    call_check_free(check);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_the_disk_is_searched_without_the_samplers_lock),
        FIXTURE_TEST(test_a_call_is_judged_again_once_its_file_is_placed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
