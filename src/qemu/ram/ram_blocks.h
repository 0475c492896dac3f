// Where QEMU keeps each memory region's bytes, by `info ramblock`. Unlike `gpa2hva`, that also
// covers the RAM that is not on the system bus.
#pragma once

#include <sys/types.h>

#include "qemu/qmp/mtree.h"

#define RAM_BLOCKS_COMMAND "info ramblock"

typedef struct {
    char name[MTREE_NAME_BYTES];
    uint64_t numbers[3]; // its offset among all blocks, the size in use, and its largest size
    uint64_t host;       // 0 if unknown
} RamBlock;

// An array of RamBlock.
GArray *ram_blocks_parse(const char *text);

// An older QEMU, such as 7.2, does not list the blocks' addresses. This finds them in its process,
// if that can be read. The search passes over `guest_ram`.
void ram_blocks_search(GArray *blocks, pid_t pid, const RamMap *guest_ram);

// Where a range starts in QEMU's process; 0 if that is unknown.
uint64_t ram_blocks_locate(const GArray *blocks, const MtreeRange *range);
