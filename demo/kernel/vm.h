/* The workload's memory: regions whose pages are allocated when they are first touched. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void vm_init(bool find_in_tree);

/* These serve SYSCALL_MAP and SYSCALL_UNMAP; see user/syscall.h. */
bool vm_map(uint64_t start, uint64_t size);
bool vm_unmap(uint64_t address);

void vm_unmap_all(void);

/* Puts a zeroed page at `address`. Returns false if no region holds it, or it has a page. */
bool vm_handle_fault(uint64_t address);
