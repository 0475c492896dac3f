#include "kernel/rbtree.h"

static bool is_red(const struct rbtree_node *node)
{
    return node != NULL && node->red;
}

static int side_of(const struct rbtree_node *parent, const struct rbtree_node *node)
{
    return parent->child[RBTREE_LEFT] == node ? RBTREE_LEFT : RBTREE_RIGHT;
}

static void attach(struct rbtree_node *parent, int side, struct rbtree_node *child)
{
    parent->child[side] = child;
    if (child != NULL)
        child->parent = parent;
}

/* Hangs `heir`, which may be NULL, where `node` hangs. */
static void replace(struct rbtree *tree, const struct rbtree_node *node, struct rbtree_node *heir)
{
    if (node->parent != NULL) {
        attach(node->parent, side_of(node->parent, node), heir);
        return;
    }
    tree->root = heir;
    if (heir != NULL)
        heir->parent = NULL;
}

/* Moves `node` down to `side`; its child on the other side takes its place. */
static void rotate(struct rbtree *tree, struct rbtree_node *node, int side)
{
    struct rbtree_node *riser = node->child[!side];
    replace(tree, node, riser);
    attach(node, !side, riser->child[side]);
    attach(riser, side, node);
}

/* `node` is red, and its parent may be too. */
static void repair_double_red(struct rbtree *tree, struct rbtree_node *node)
{
    while (is_red(node->parent)) {
        struct rbtree_node *parent = node->parent;
        struct rbtree_node *grandparent = parent->parent;
        int side = side_of(grandparent, parent);
        struct rbtree_node *uncle = grandparent->child[!side];

        grandparent->red = true;
        if (is_red(uncle)) {
            parent->red = false;
            uncle->red = false;
            node = grandparent;
            continue;
        }
        if (side_of(parent, node) != side) {
            rotate(tree, parent, side);
            parent = node;
        }
        parent->red = false;
        rotate(tree, grandparent, !side);
        break;
    }
    tree->root->red = false;
}

void rbtree_insert(struct rbtree *tree, struct rbtree_node *node)
{
    struct rbtree_node *parent = NULL;
    struct rbtree_node **link = &tree->root;
    while (*link != NULL) {
        parent = *link;
        link = &parent->child[node->key < parent->key ? RBTREE_LEFT : RBTREE_RIGHT];
    }
    *node = (struct rbtree_node){.key = node->key, .parent = parent, .red = true};
    *link = node;
    repair_double_red(tree, node);
}

/* The paths through `node`, a child of `parent` that may be NULL, lack one black node. */
static void repair_missing_black(struct rbtree *tree, struct rbtree_node *parent,
                                 struct rbtree_node *node)
{
    while (parent != NULL && !is_red(node)) {
        int side = side_of(parent, node);
        struct rbtree_node *sibling = parent->child[!side];
        if (sibling->red) {
            sibling->red = false;
            parent->red = true;
            rotate(tree, parent, side);
            sibling = parent->child[!side];
        }
        if (!is_red(sibling->child[RBTREE_LEFT]) && !is_red(sibling->child[RBTREE_RIGHT])) {
            sibling->red = true;
            node = parent;
            parent = node->parent;
            continue;
        }
        if (!is_red(sibling->child[!side])) {
            rotate(tree, sibling, !side);
            sibling = parent->child[!side];
        }
        sibling->red = parent->red;
        sibling->child[!side]->red = false;
        parent->red = false;
        rotate(tree, parent, side);
        return;
    }
    if (node != NULL)
        node->red = false;
}

/* Removes a node that has at most one child. */
static void unlink_node(struct rbtree *tree, const struct rbtree_node *node)
{
    struct rbtree_node *child =
        node->child[node->child[RBTREE_LEFT] != NULL ? RBTREE_LEFT : RBTREE_RIGHT];
    replace(tree, node, child);
    if (!node->red)
        repair_missing_black(tree, node->parent, child);
}

void rbtree_remove(struct rbtree *tree, struct rbtree_node *node)
{
    if (node->child[RBTREE_LEFT] == NULL || node->child[RBTREE_RIGHT] == NULL) {
        unlink_node(tree, node);
        return;
    }

    /* The next larger node has no left child. It leaves its own place and takes this one. */
    struct rbtree_node *next = node->child[RBTREE_RIGHT];
    while (next->child[RBTREE_LEFT] != NULL)
        next = next->child[RBTREE_LEFT];
    unlink_node(tree, next);
    replace(tree, node, next);
    attach(next, RBTREE_LEFT, node->child[RBTREE_LEFT]);
    attach(next, RBTREE_RIGHT, node->child[RBTREE_RIGHT]);
    next->red = node->red;
}
