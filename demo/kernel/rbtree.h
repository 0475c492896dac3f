/* A red-black tree whose nodes live inside the caller's objects. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RBTREE_LEFT,
    RBTREE_RIGHT
};

struct rbtree_node {
    uint64_t key;
    struct rbtree_node *child[2];
    struct rbtree_node *parent;
    bool red;
};

/* All zeroes is an empty tree. */
struct rbtree {
    struct rbtree_node *root;
};

/* The caller sets the node's key, which must not be in the tree yet. */
void rbtree_insert(struct rbtree *tree, struct rbtree_node *node);
void rbtree_remove(struct rbtree *tree, struct rbtree_node *node);

/* Returns the node with the largest key that is not above `key`, or NULL. */
static inline struct rbtree_node *rbtree_find_not_above(const struct rbtree *tree, uint64_t key)
{
    struct rbtree_node *best = NULL;
    for (struct rbtree_node *node = tree->root; node != NULL;) {
        if (node->key <= key)
            best = node;
        node = node->child[node->key <= key ? RBTREE_RIGHT : RBTREE_LEFT];
    }
    return best;
}
