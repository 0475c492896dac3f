// Reads the guest's own account of the task that a vCPU runs. A short process is gone a moment
// later, so every sampler does this as it takes the registers. Pure, and plain data.
#pragma once

#include <stdatomic.h>

#include "expr/program.h"

#define TASK_NAME_BYTES 64
#define TASK_MAX_ID UINT32_MAX

typedef enum {
    TASK_THREAD_NAME,
    TASK_PROCESS_NAME,
    TASK_THREAD_ID,
    TASK_PROCESS_ID,
    TASK_STARTED, // while this is 0, no task runs yet, whatever the others say
    TASK_PART_COUNT,
} TaskPart;

typedef struct {
    Program parts[TASK_PART_COUNT];
    uint64_t max_id;
    // CpuState.kernel_pointer is each CPU's own for good. Where a sampler cannot see it, as most
    // cannot on x86 in user mode, the value that it saw last serves.
    bool pointer_is_per_cpu;
} TaskPrograms;

// All zeros asks nothing. One thread of qprof's writes it: `programs` once, before it sets
// `ready`, which then stays set; and `offset` at any time.
typedef struct {
    _Atomic uint32_t ready;
    _Atomic uint64_t offset; // of the kernel's file
    TaskPrograms programs;
} TaskQuery;

typedef enum {
    ACCOUNT_UNKNOWN,
    ACCOUNT_NO_TASK, // the guest says that none runs, as in a scheduler's own loop
    ACCOUNT_READ,
} AccountKind;

// Whatever is unused is 0, so equal accounts have equal bytes. A name that is too long ends in
// dots.
typedef struct {
    uint8_t kind;
    uint8_t parts;             // a bit for each TaskPart that was read
    bool used_shared_register; // see ProgramInput
    uint8_t unused[5];
    uint64_t name_address; // of the thread's
    uint32_t thread_id, process_id;
    char thread_name[TASK_NAME_BYTES], process_name[TASK_NAME_BYTES];
} TaskAccount;

// What is kept of one vCPU from sample to sample. Start with zeros.
typedef struct {
    uint64_t kernel_pointer;
    // The latest tables through which the kernel's variables were read. They serve while a program
    // runs on tables that lack the kernel, as in xv6, and on arm64 under page-table isolation.
    Mmu kernel_mmu;
} TaskMemo;

ProgramResult task_account_read(const TaskPrograms *programs, ProgramInput *input,
                                TaskAccount *account);

// Brings a sampler's shared copy up to date.
void task_query_publish(const TaskQuery *query, TaskQuery *shared);

// The vCPU must not have run since `state` was read. This first undoes page-table isolation in
// `state`, even if nothing is asked. If any part is unreadable or garbage, none is given.
void task_query_run(const TaskQuery *query, const Arch *arch, uint32_t cpu, Memory *physical,
                    CpuState *state, TaskMemo *memo, TaskAccount *account);
