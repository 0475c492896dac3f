// Reads `info mtree -f -o`: what each of QEMU's address spaces holds.
#pragma once

#include <glib.h>

#include "base/ram_map.h"

#define MTREE_COMMAND "info mtree -f -o"
#define MTREE_NAME_BYTES 128

// Every byte of one is defined, so two can be compared with memcmp().
typedef struct {
    uint64_t start;
    uint64_t size;
    uint64_t offset;      // within the memory region
    uint64_t hidden_from; // as in RamRegion
    uint32_t on_bus;      // the system bus has the same at this address
    uint32_t controller;  // it is not RAM, but passes accesses on to its owner's `downstream`
    char name[MTREE_NAME_BYTES];
    char owner[MTREE_NAME_BYTES]; // a QOM path, or empty
} MtreeRange;

typedef struct Mtree Mtree;

Mtree *mtree_parse(const char *text);
void mtree_free(Mtree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Mtree, mtree_free)

// The RAM, ROM and controllers that any vCPU has, in either security state; the system bus's if no
// vCPU is listed. An array of MtreeRange, by address.
GArray *mtree_cpu_ranges(const Mtree *tree);

// The RAM and ROM behind a controller's range, at the addresses where the vCPUs have it. `reply` is
// that to `qom-get OWNER downstream`. An array of MtreeRange.
GArray *mtree_ranges_behind(const Mtree *tree, const MtreeRange *controller, const char *reply);
