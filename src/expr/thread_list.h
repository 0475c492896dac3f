// Where known systems list their threads, and keep the registers of those that do not run.
#pragma once

#include "base/error.h"
#include "expr/task_query.h"
#include "object/image.h"

#define THREAD_LIST_MAX 20000

typedef struct ThreadList ThreadList;

// For a file that systems_compile() has recognised as `system`. It may have to read much DWARF.
ThreadList *thread_list_compile(Image *image, const Arch *arch, const char *system, GError **error);
void thread_list_free(ThreadList *list);

typedef struct {
    TaskAccount account;
    CpuState state;    // with which it will go on; no register is known if they cannot be told
    bool pc_is_return; // or else it was interrupted there
} ListedThread;

// Follows the lists with a vCPU's page tables. `offset` is that of the file. Returns an array of
// ListedThread, and sets *whole unless a list was broken or longer than THREAD_LIST_MAX.
GArray *thread_list_read(const ThreadList *list, const CpuState *state, Memory *physical,
                         uint64_t offset, bool *whole);
