/*
 * The mapped ranges of an address space. Each is in both a list and a tree, so that choosing one
 * of them for look-ups changes nothing else in a profile.
 */
#pragma once

#include "kernel/rbtree.h"

struct region {
    struct rbtree_node node; /* First, so that a node's address is its region's. */
    struct region *previous, *next;
    uint64_t start, end;
};

/* All zeroes is an empty set. */
struct regions {
    struct region *first;
    struct rbtree tree;
};

/* The caller sets `start` and `end`. Returns false if the region is empty or overlaps another. */
bool regions_add(struct regions *regions, struct region *region);
void regions_remove(struct regions *regions, struct region *region);

/* Slow and fast: each returns the region that holds `address`, or NULL. */
struct region *regions_find_in_list(const struct regions *regions, uint64_t address);
struct region *regions_find_in_tree(const struct regions *regions, uint64_t address);
