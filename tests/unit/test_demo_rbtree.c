/* The demo's red-black tree keeps its invariants through every insertion and removal. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

#include "kernel/rbtree.h"

#define NODES 256

struct model {
    struct rbtree tree;
    struct rbtree_node nodes[NODES];
    bool present[NODES];
};

/* Returns the number of black nodes from `node` up to the root, checking each link. */
static int black_depth(const struct rbtree *tree, const struct rbtree_node *node)
{
    int depth = 1;
    for (; node->parent != NULL; node = node->parent) {
        assert_ptr_equal(node->parent->child[node->key > node->parent->key], node);
        assert_false(node->red && node->parent->red);
        depth += !node->red;
    }
    assert_ptr_equal(node, tree->root);
    assert_false(node->red);
    return depth;
}

static void assert_invariants(const struct model *model)
{
    const struct rbtree_node *floor = NULL;
    int leaf_depth = 0;
    for (size_t key = 0; key < NODES; key++) {
        const struct rbtree_node *node = &model->nodes[key];
        if (model->present[key]) {
            floor = node;
            int depth = black_depth(&model->tree, node);
            if (node->child[RBTREE_LEFT] == NULL || node->child[RBTREE_RIGHT] == NULL) {
                assert_true(leaf_depth == 0 || leaf_depth == depth);
                leaf_depth = depth;
            }
        }
        assert_ptr_equal(rbtree_find_not_above(&model->tree, key), floor);
    }
}

static void toggle(struct model *model, size_t key)
{
    model->nodes[key].key = key;
    if (model->present[key])
        rbtree_remove(&model->tree, &model->nodes[key]);
    else
        rbtree_insert(&model->tree, &model->nodes[key]);
    model->present[key] = !model->present[key];
    assert_invariants(model);
}

static void test_keys_in_order(void **state)
{
    g_autofree struct model *model = g_new0(struct model, 1);
    for (size_t step = 0; step < 2UL * NODES; step++)
        toggle(model, step % NODES);
    assert_null(model->tree.root);
    for (size_t step = 2UL * NODES; step-- > 0;)
        toggle(model, step % NODES);
    assert_null(model->tree.root);
}

static void test_keys_at_random(void **state)
{
    g_autofree struct model *model = g_new0(struct model, 1);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int step = 0; step < 5000; step++)
        toggle(model, g_rand_int_range(random, 0, NODES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_keys_in_order),
        cmocka_unit_test(test_keys_at_random),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
