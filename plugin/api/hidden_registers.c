#include "hidden_registers.h"

#include <glib.h>

#include "host/self.h"

// The frames between translated code and the search take a few KiB.
#define STACK_WORDS 2048
#define EAGER_SEARCHES 16

// Fails where a load would crash QEMU. Returns how many bytes there were.
static size_t read_safely(uint64_t address, void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t part = MIN(size - done, PAGE_BYTES - PAGE_OFFSET(address + done));
        if (!self_read(address + done, (uint8_t *)bytes + done, part))
            break;
        done += part;
    }
    return done;
}

static __attribute__((noinline)) uint64_t search_from(const void *frame, const CpuEnv *env,
                                                      const RawRegisters *reported)
{
    uintptr_t words[STACK_WORDS];
    size_t count = read_safely((uintptr_t)frame, words, sizeof words) / sizeof *words;
    for (size_t i = 0; i < count; i++) {
        uint8_t general[CPU_ENV_GENERAL_BYTES];
        if (words[i] >= PAGE_BYTES && words[i] % sizeof(uint64_t) == 0 &&
            read_safely(words[i], general, sizeof general) == sizeof general &&
            env->ops->starts_at(env, reported, general))
            return words[i];
    }
    return 0;
}

// Translated code keeps the env's address in a register that calls preserve. So one of the frames
// since has saved it on this stack, at the latest this one.
static __attribute__((noinline)) uint64_t find_env(const CpuEnv *env, const RawRegisters *reported)
{
    __builtin_unwind_init();
    volatile uintptr_t lowest = 0;
    return search_from((const void *)&lowest, env, reported) + lowest;
}

void hidden_registers_init(HiddenRegisters *hidden, const Arch *arch)
{
    *hidden = (HiddenRegisters){0};
    cpu_env_init(&hidden->env, arch);
}

void hidden_registers_add(HiddenRegisters *hidden, const RawRegisters *reported, CpuState *state)
{
    if (!cpu_env_applies(&hidden->env, reported))
        return;
    if (!hidden->address) {
        // A search takes up to a millisecond, so one that keeps failing is made ever more rarely.
        unsigned misses = hidden->misses++;
        if (misses < EAGER_SEARCHES || (misses & (misses - 1)) == 0)
            hidden->address = find_env(&hidden->env, reported);
        if (!hidden->address)
            return;
    }
    uint8_t bytes[CPU_ENV_BYTES];
    size_t size = read_safely(hidden->address, bytes, hidden->env.ops->size(&hidden->env));
    if (size < CPU_ENV_GENERAL_BYTES || !hidden->env.ops->starts_at(&hidden->env, reported, bytes))
        hidden->address = 0;
    else
        hidden->env.ops->improve(&hidden->env, reported, bytes, size, state);
}
