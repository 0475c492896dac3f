// The store of code pages: what is shared, and what is said when it is full.
#include <sys/mman.h>

#include "recording_fixture.h"
#include "sampler/labeller.h"
#include "unwind/limit_warnings.h"

static CodeCache *code_cache;

static int set_up(void **state)
{
    code_cache = mmap(NULL, sizeof *code_cache, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (code_cache == MAP_FAILED)
        return -1;
    code_cache_init(code_cache);
    return 0;
}

static int tear_down(void **state)
{
    return munmap(code_cache, sizeof *code_cache);
}

// A space of 0 is the kernel's.
static const CodePage *add(uint8_t content, uint64_t page_number, uint64_t space)
{
    uint8_t bytes[PAGE_BYTES] = {content};
    CodePage page = {
        .user = space != 0, .address = page_number * PAGE_BYTES, .space = space, .bytes = bytes};
    return code_cache_page(code_cache, code_cache_add_page(code_cache, &page));
}

static void assert_warning(const char *words)
{
    const char *warnings[LIMIT_COUNT];
    assert_int_equal(limit_warnings(code_cache, warnings), words != NULL);
    assert_true(!words || strstr(warnings[0], words));
}

static void a_kernel_keeps_every_address_and_its_bytes_once(void **state)
{
    const CodePage *first = add(1, 0, 0);
    for (uint64_t i = 1; i < 1000; i++) {
        const CodePage *page = add(1, i, 0);
        assert_int_equal(page->address, i * PAGE_BYTES);
        assert_false(page->floating);
        assert_ptr_equal(page->bytes, first->bytes);
    }
    assert_ptr_equal(add(1, 0, 0), first);
    assert_int_equal(add(2, 0, 0)->bytes[0], 2);
    assert_warning(NULL);
}

static void a_program_at_ever_new_addresses_is_one_page(void **state)
{
    for (uint64_t i = 0; i < 1000; i++)
        assert_int_equal(add(1, i, 7)->floating, i >= CODE_CACHE_FIXED_ADDRESSES);
    assert_int_equal(code_cache->page_count, CODE_CACHE_FIXED_ADDRESSES + 1);
    assert_false(add(1, 0, 8)->floating);
    assert_false(add(1, 500, 0)->floating);
    assert_false(add(2, 500, 7)->floating);
}

static void running_out_of_contents_is_told(void **state)
{
    code_cache->content_count = CODE_CACHE_MAX_CONTENTS - 2;
    assert_non_null(add(1, 0, 0));
    assert_warning(NULL);
    assert_null(add(2, 0, 0));
    assert_warning("1 GiB of different code pages");
    assert_non_null(add(1, 1, 0));
}

static void running_out_of_pages_is_told(void **state)
{
    code_cache->page_count = CODE_CACHE_MAX_PAGES - 2;
    assert_non_null(add(1, 0, 0));
    assert_warning(NULL);
    assert_null(add(1, 1, 0));
    assert_warning("more than a million pages");
    assert_non_null(add(1, 0, 0));
}

static void every_limit_has_its_warning(void **state)
{
    const char *warnings[LIMIT_COUNT];
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++) {
        code_cache_note_limit(code_cache, limit);
        assert_int_equal(limit_warnings(code_cache, warnings), limit + 1);
        assert_non_null(warnings[limit]);
    }
}

static const LabelSet *label_thread(Labeller *labeller, uint32_t id)
{
    Frame frame = {.flags = FRAME_USER};
    Stack stack = {.state.user = true, .depth = 1, .frames = &frame};
    stack.task = (TaskAccount){
        .kind = ACCOUNT_READ, .parts = 1U << TASK_THREAD_ID, .thread_id = id, .thread_name = "ls"};
    return labeller_label(labeller, 0, &stack);
}

static void threads_beyond_the_limit_keep_their_names(void **state)
{
    Labeller *labeller = labeller_new(code_cache, NULL);
    uint32_t id = 1;
    while (id <= 1U << 18)
        assert_non_null(label_set_find(label_thread(labeller, id++), LABEL_THREAD_ID));
    assert_warning(NULL);
    const LabelSet *late = label_thread(labeller, id);
    assert_warning("more threads");
    assert_null(label_set_find(late, LABEL_THREAD_ID));
    assert_string_equal(label_set_find(late, LABEL_THREAD_NAME), "ls");
    assert_string_equal(label_set_find(label_thread(labeller, 7), LABEL_THREAD_ID), "7");
    labeller_free(labeller);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_kernel_keeps_every_address_and_its_bytes_once),
        TEST(a_program_at_ever_new_addresses_is_one_page),
        TEST(running_out_of_contents_is_told),
        TEST(running_out_of_pages_is_told),
        TEST(threads_beyond_the_limit_keep_their_names),
        TEST(every_limit_has_its_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
