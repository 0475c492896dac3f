// QEMU's plugin interface, whichever version this QEMU has. Everything is looked up at run time, so
// that one build serves them all.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct QemuBlock QemuBlock;
typedef struct QemuInstruction QemuInstruction;
typedef struct QemuScoreboard QemuScoreboard;

// A word that each vCPU has its own of.
typedef struct {
    QemuScoreboard *scoreboard;
    size_t offset;
} QemuWord;

// The start of what QEMU hands to a plugin that it installs.
typedef struct {
    const char *target;
    int oldest_api;
    int api;
    bool whole_system;
    int cpus;
    int max_cpus;
} QemuInfo;

// The start of an element of registers(); it is longer from API 6.
typedef struct {
    void *handle;
    const char *name;
} QemuRegister;

enum {
    QEMU_READS_REGISTERS = 1,
    QEMU_IF_NOT_EQUAL = 3,
    QEMU_IF_GREATER = 6,
    QEMU_ADD = 0,
    QEMU_STORE = 1,
    QEMU_ANY_ACCESS = 3,
};

typedef void (*QemuCallback)(unsigned cpu, void *data);
typedef void (*QemuAccessCallback)(unsigned cpu, uint32_t access, uint64_t address, void *data);

#define QEMU_MAX_BLOCK_LENGTH 512
// Beyond this many vCPUs QEMU moves its scoreboards.
#define QEMU_SCOREBOARD_CPUS 16

typedef struct {
    int api;
    size_t (*block_length)(const QemuBlock *block);
    QemuInstruction *(*block_instruction)(const QemuBlock *block, size_t index);
    uint64_t (*instruction_address)(const QemuInstruction *instruction);
    size_t (*instruction_size)(const QemuInstruction *instruction);
    size_t (*instruction_bytes)(const QemuInstruction *instruction, void *bytes, size_t size);
    // Where QEMU keeps the instruction's first byte; NULL if that is not in RAM.
    const uint8_t *(*instruction_in_host)(const QemuInstruction *instruction);
    void (*on_instruction)(QemuInstruction *instruction, QemuCallback callback, int flags,
                           void *data);
    void (*on_block)(QemuBlock *block, QemuCallback callback, int flags, void *data);
    // After each of the instruction's accesses to memory.
    void (*on_access)(QemuInstruction *instruction, QemuAccessCallback callback, int flags,
                      int accesses, void *data);
    // API 1 alone has the first, and all others the second.
    void (*on_instruction_add)(QemuInstruction *instruction, int operation, uint64_t *word,
                               uint64_t value);
    void (*on_instruction_inline)(QemuInstruction *instruction, int operation, QemuWord word,
                                  uint64_t value);
    // These need API 3.
    void (*on_block_if)(QemuBlock *block, QemuCallback callback, int flags, int condition,
                        QemuWord word, uint64_t value, void *data);
    void (*on_block_inline)(QemuBlock *block, int operation, QemuWord word, uint64_t value);
    QemuScoreboard *(*scoreboard_new)(size_t element_size);
    void *(*scoreboard_find)(QemuScoreboard *scoreboard, unsigned cpu);
    GArray *(*registers)(void);
    // Appends the value. Its result means different things by version, so look at the bytes.
    void (*read_register)(void *handle, GByteArray *value);
} QemuApi;

extern QemuApi qemu;

typedef struct {
    void (*translate)(QemuBlock *block);
    void (*flush)(void); // every translated block is gone
    void (*add_cpu)(unsigned cpu);
    void (*sleep)(unsigned cpu); // the vCPU's thread waits; never with single-threaded TCG
    void (*wake)(unsigned cpu);
    void (*exit)(void);
} QemuHooks;

// False if this QEMU lacks a call that its version should have.
bool qemu_api_load(uint64_t plugin_id, const QemuInfo *info);

// Adds a set of hooks, which run after those added before. Any of them may be NULL.
void qemu_api_hook(const QemuHooks *chosen);

// Before API 4, QEMU keeps its plugin lock for good once it has reset a plugin.
#define QEMU_RETRANSLATING_API 4

// Has QEMU drop all translated code soon. Call it in a vCPU's thread, from that API on.
void qemu_api_retranslate(void);

// From any thread. QEMU holds its lock meanwhile, so no scoreboard moves.
void qemu_api_visit_cpus(void (*visit)(unsigned cpu));
