#include "kernel/regions.h"

static struct region *last_starting_by(const struct regions *regions, uint64_t address)
{
    return (struct region *)rbtree_find_not_above(&regions->tree, address);
}

static bool region_holds(const struct region *region, uint64_t address)
{
    return address >= region->start && address < region->end;
}

bool regions_add(struct regions *regions, struct region *region)
{
    if (region->end <= region->start)
        return false;
    const struct region *neighbour = last_starting_by(regions, region->end - 1);
    if (neighbour != NULL && neighbour->end > region->start)
        return false;

    region->node.key = region->start;
    rbtree_insert(&regions->tree, &region->node);

    region->previous = NULL;
    region->next = regions->first;
    if (region->next != NULL)
        region->next->previous = region;
    regions->first = region;
    return true;
}

void regions_remove(struct regions *regions, struct region *region)
{
    rbtree_remove(&regions->tree, &region->node);

    if (region->next != NULL)
        region->next->previous = region->previous;
    if (region->previous != NULL)
        region->previous->next = region->next;
    else
        regions->first = region->next;
}

__attribute__((noinline)) struct region *regions_find_in_list(const struct regions *regions,
                                                              uint64_t address)
{
    for (struct region *region = regions->first; region != NULL; region = region->next) {
        if (region_holds(region, address))
            return region;
    }
    return NULL;
}

__attribute__((noinline)) struct region *regions_find_in_tree(const struct regions *regions,
                                                              uint64_t address)
{
    struct region *region = last_starting_by(regions, address);
    return region != NULL && region_holds(region, address) ? region : NULL;
}
