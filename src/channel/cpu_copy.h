// Copies of vCPUs' registers and stacks. All of it is plain data, so that whoever holds a vCPU can
// make a copy in shared memory, and qprof can walk it afterwards. Pure.
#pragma once

#include "base/ram_map.h"
#include "expr/task_query.h"
#include "host/hold/hold_board.h"
#include "unwind/stack_copy.h"

#define CPU_COPY_BYTES (UINT64_C(256) * 1024)
#define CPU_COPY_VARIABLES 4

// What to copy besides the top of the stack, as earlier walks have needed it. Start with zeros.
typedef struct {
    bool pc_alone; // so no stack is copied
    StackLinks links;
    size_t stack_bytes; // of each stack, if more than the usual
    bool pointed_to;    // see stack_copy_add_pointed_to()
    unsigned variables_seen;
    uint64_t variables[CPU_COPY_VARIABLES]; // addresses off the stacks
} CopyNeeds;

typedef struct {
    int error;    // an errno, if the registers could not be read
    bool decoded; // `state` is set
    bool doubted; // see cpu_layout_decode()
    CpuState state;
    TaskAccount task;
    TaskMemo task_memo;
    size_t size;
    uint8_t stacks[CPU_COPY_BYTES]; // see stack_copy.h
} CpuCopy;

typedef struct {
    uint32_t index; // QEMU's cpu-index
    pid_t thread;   // the host thread that runs it, which other vCPUs may share
} CpuThread;

// A thread's slot on the HoldBoard has the number of its first vCPU here. qprof changes a copy only
// while that slot has no question, and the map and the list only while no slot has. `needs` may
// change at any time; any value of it is safe.
typedef struct {
    RamMap ram;
    CopyNeeds needs;
    TaskQuery task_query;
    unsigned count;
    CpuThread cpus[HOLDER_SLOTS];
    CpuCopy copies[HOLDER_SLOTS];
} CopyBoard;

// Whether the registers are enough to find the stack.
bool cpu_copy_has_stack(const CpuCopy *copy);

// Both complete the copy of the board's vCPU of that number, which must not have run since its
// state was copied. The second copies its stacks as well as its task.
void cpu_copy_task(CopyBoard *board, unsigned cpu, const Arch *arch, Memory *physical);
void cpu_copy_complete(CopyBoard *board, unsigned cpu, const Arch *arch, Memory *physical);

// Takes note that `walk` ended at `address`, which is memory that the copy lacked.
void copy_needs_add(CopyNeeds *needs, const Walk *walk, uint64_t address);
