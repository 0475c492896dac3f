// The CSRs, which are all one system block in QEMU's env. It is found by two of them that describe
// the CPU, and so never change.
#include "arch/loongarch/loongarch.h"

#define FIRST_PLACE (33 * 8) // after the general registers and the pc
#define ASID_WIDTH 10        // in the upper half of ASID
#define TLB_SHAPE 0x8073f2   // PRCFG3 of every model that QEMU has

// In words from CRMD.
enum {
    PLACE_BADV = 7,
    PLACE_ASID = 14,
    PLACE_SHAPE = 24, // or one further, where QEMU has put CPUID before it
    BLOCK_WORDS = PLACE_SHAPE + 1 + 44,
};

// Each register's place; from PLACE_SHAPE on, it moves with that.
static const uint8_t places[LOONGARCH_GENERAL] = {
    [LOONGARCH_CRMD] = 0,       [LOONGARCH_PRMD] = 1,      [LOONGARCH_ECFG] = 4,
    [LOONGARCH_ESTAT] = 5,      [LOONGARCH_ERA] = 6,       [LOONGARCH_BADV] = PLACE_BADV,
    [LOONGARCH_EENTRY] = 9,     [LOONGARCH_PGDL] = 15,     [LOONGARCH_PGDH] = 16,
    [LOONGARCH_PWCL] = 18,      [LOONGARCH_PWCH] = 19,     [LOONGARCH_SAVE0] = 25,
    [LOONGARCH_TLBRENTRY] = 49, [LOONGARCH_TLBRERA] = 51,  [LOONGARCH_TLBRPRMD] = 56,
    [LOONGARCH_DMW0] = 64,      [LOONGARCH_DMW0 + 1] = 65, [LOONGARCH_DMW0 + 2] = 66,
    [LOONGARCH_DMW0 + 3] = 67,
};

static uint64_t word_at(const uint8_t *bytes, unsigned place)
{
    uint64_t word;
    memcpy(&word, bytes + place * sizeof word, sizeof word);
    return word;
}

static uint64_t read_csr(const uint8_t *block, unsigned index)
{
    bool moved = places[index] >= PLACE_SHAPE && word_at(block, PLACE_SHAPE) != TLB_SHAPE;
    return word_at(block, places[index] + moved);
}

// Whether the block lies here, and agrees with whatever QEMU has reported of it.
static bool fits(const uint8_t *block, const RawRegisters *reported)
{
    if (word_at(block, PLACE_ASID) >> 16 != ASID_WIDTH || read_csr(block, LOONGARCH_CRMD) >> 10 ||
        (word_at(block, PLACE_SHAPE) != TLB_SHAPE && word_at(block, PLACE_SHAPE + 1) != TLB_SHAPE))
        return false;
    for (unsigned index = LOONGARCH_CRMD; index < LOONGARCH_GENERAL; index++) {
        // A timer may raise its bit in ESTAT while the vCPU stands still.
        if (index != LOONGARCH_ESTAT && raw_registers_has(reported, index) &&
            reported->values[index] != read_csr(block, index))
            return false;
    }
    return true;
}

// 0 if there is none.
static unsigned find_block(const uint8_t *env, const RawRegisters *reported)
{
    for (unsigned at = FIRST_PLACE; at + BLOCK_WORDS * 8 <= CPU_ENV_BYTES; at += 8) {
        if (fits(env + at, reported))
            return at;
    }
    return 0;
}

static void init(CpuEnv *env)
{
    env->may_have_system = true;
}

static bool applies(const CpuEnv *env, const RawRegisters *reported)
{
    return !raw_registers_has(reported, LOONGARCH_DMW0);
}

// Zeros would be found anywhere.
static bool starts_at(const CpuEnv *env, const RawRegisters *reported, const void *bytes)
{
    uint64_t any = 0;
    for (unsigned i = 0; i < CPU_ENV_GENERAL_BYTES / 8; i++) {
        if (word_at(bytes, i) != reported->values[LOONGARCH_GENERAL + i])
            return false;
        any |= word_at(bytes, i);
    }
    return any || env->system;
}

static size_t size_needed(const CpuEnv *env)
{
    return env->system ? env->system + BLOCK_WORDS * 8 : CPU_ENV_BYTES;
}

static bool prove(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size)
{
    if (size < size_needed(env) || !starts_at(env, reported, bytes))
        return false;
    if (!env->system)
        env->system = find_block(bytes, reported);
    else if (!fits(bytes + env->system, reported))
        env->system = 0;
    return env->system;
}

static bool complete(const CpuEnv *env, const uint8_t *bytes, RawRegisters *raw)
{
    for (unsigned index = LOONGARCH_CRMD; env->system && index < LOONGARCH_GENERAL; index++)
        raw_registers_set(raw, index, read_csr(bytes + env->system, index));
    return env->system;
}

static void add_banks(const CpuEnv *env, const uint8_t *bytes, CpuState *state)
{
}

static void improve(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes, size_t size,
                    CpuState *state)
{
    RawRegisters raw = *reported;
    if (prove(env, reported, bytes, size) && complete(env, bytes, &raw))
        env->arch->interpret(&raw, state);
}

const CpuEnvOps loongarch_env_ops = {init,  applies,  starts_at, size_needed,
                                     prove, complete, add_banks, improve};

void loongarch_read_old_env(const uint8_t *env, unsigned *memo, CpuState *state)
{
    if (!*memo)
        *memo = find_block(env, &(RawRegisters){0});
    state->user = *memo && (read_csr(env + *memo, LOONGARCH_CRMD) & LOONGARCH_PRIVILEGE);
}
