/* The demo's heap, against a plain search of a table of bytes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/heap.h"

#define BLOCKS 200

static void *expected_block(struct heap *heap, const bool *taken, size_t count)
{
    size_t gap = 0;
    for (size_t chunk = 0; chunk < HEAP_CHUNKS; chunk++) {
        gap = taken[chunk] ? 0 : gap + 1;
        if (gap == count)
            return heap->chunks[chunk + 1 - count];
    }
    return NULL;
}

static void mark(const struct heap *heap, bool *taken, const void *block, size_t size, bool value)
{
    size_t offset = (uintptr_t)block - (uintptr_t)heap->chunks;
    for (size_t byte = 0; block != NULL && byte < size; byte += HEAP_CHUNK_SIZE)
        taken[(offset + byte) / HEAP_CHUNK_SIZE] = value;
}

static void test_each_block_is_the_first_that_fits(void **state)
{
    g_autofree struct heap *heap = g_new0(struct heap, 1);
    g_autofree bool *taken = g_new0(bool, HEAP_CHUNKS);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    void *blocks[BLOCKS] = {NULL};
    size_t sizes[BLOCKS] = {0};
    int refusals = 0;

    for (int step = 0; step < 3000; step++) {
        int i = g_rand_int_range(random, 0, BLOCKS);
        if (blocks[i] != NULL)
            heap_free(heap, blocks[i], sizes[i]);
        mark(heap, taken, blocks[i], sizes[i], false);

        sizes[i] = g_rand_int_range(random, 1, step % 2 == 0 ? 100 : 6000);
        blocks[i] = heap_allocate(heap, sizes[i]);
        assert_ptr_equal(blocks[i],
                         expected_block(heap, taken, (sizes[i] - 1) / HEAP_CHUNK_SIZE + 1));
        mark(heap, taken, blocks[i], sizes[i], true);
        refusals += blocks[i] == NULL;
    }
    assert_in_range(refusals, 1, 1500);
}

static void test_the_extreme_sizes(void **state)
{
    g_autofree struct heap *heap = g_new0(struct heap, 1);
    assert_null(heap_allocate(heap, 0));
    assert_null(heap_allocate(heap, SIZE_MAX));
    assert_null(heap_allocate(heap, sizeof heap->chunks + 1));

    assert_ptr_equal(heap_allocate(heap, sizeof heap->chunks), heap->chunks);
    assert_null(heap_allocate(heap, 1));
    heap_free(heap, heap->chunks, sizeof heap->chunks);
    assert_ptr_equal(heap_allocate(heap, 1), heap->chunks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_block_is_the_first_that_fits),
        cmocka_unit_test(test_the_extreme_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
