// The registers of 32-bit Arm that QEMU hides: the banks of the A and R profiles, and as the system
// block the M profile's PSP, CONTROL and exception number.
#include <string.h>

#include "arch/arm/arm_cpu.h"
#include "arch/cpu_env.h"

// QEMU keeps the status register in pieces, and the banks lie between them. So the pieces that
// agree with the reported status prove both ends of the block.
typedef struct {
    uint32_t uncached_cpsr;
    uint32_t spsr;
    uint64_t banked_spsr[8];
    uint32_t banked_sp[8];
    uint32_t banked_lr[8];
    uint32_t high_registers[10]; // r8 to r12, for FIQ mode and for the others
    uint32_t carry;              // 0 or 1
    uint32_t overflow;           // in bit 31
    uint32_t negative;           // likewise
    uint32_t nonzero;
    uint32_t saturated;
    uint32_t greater_or_equal;
    uint32_t if_then;
    uint32_t branch_type;
    uint64_t masks;
} BankBlock;

// An array holds the non-secure register, then the secure one.
typedef struct {
    uint32_t other_sp; // whichever of MSP and PSP is not in use
    uint32_t other_state_sp[2];
    uint32_t vector_table[2];
    uint32_t basepri[2];
    uint32_t control[2];
    uint32_t ccr[2];
    uint32_t faults[9];
    uint32_t mpu_control[2];
    uint32_t exception;
    uint32_t primask[2];
    uint32_t faultmask[2];
    uint32_t aircr;
    uint32_t secure;
} SystemBlock;

#define BANKS_REACH 512 // only AArch64's registers lie before the block
#define PSR_UNCACHED 0x01f0021fU
#define PSR_MASKS 0x1c0U
#define DEBUG_MASK UINT64_C(0x200) // kept with those, and not shown in AArch32
#define PSR_NEGATIVE (1U << 31)
#define PSR_ZERO (1U << 30)
#define PSR_CARRY (1U << 29)
#define PSR_OVERFLOW (1U << 28)
#define XPSR_EXCEPTION 0x1ffU
#define CONTROL_UNPRIVILEGED 1U
#define CONTROL_PROCESS_STACK 2U
#define CONTROL_BITS 0xffU
#define CCR_STACK_ALIGNED 0x200U // only ARMv7-M lets code clear it
#define CCR_BITS 0x1f071bU
#define VECTOR_TABLE_LOW_BITS 0x7fU

static int index_of(const Arch *arch, const char *key)
{
    for (unsigned i = 0; i < arch->register_count; i++) {
        const RegisterName *name = &arch->registers[i];
        const char *const spellings[] = {name->dump_keys[0], name->dump_keys[1], name->names[0]};
        for (size_t j = 0; j < sizeof spellings / sizeof *spellings; j++) {
            if (spellings[j] && strcmp(spellings[j], key) == 0)
                return (int)i;
        }
    }
    return -1;
}

static void arm_env_init(CpuEnv *env)
{
    const Arch *arch = env->arch;
    env->indexes[ARM_ENV_CPSR] = index_of(arch, "PSR");
    env->indexes[ARM_ENV_XPSR] = index_of(arch, "XPSR");
    env->indexes[ARM_ENV_CONTROL] = index_of(arch, "control");
    env->indexes[ARM_ENV_PSP] = index_of(arch, "psp");
    env->indexes[ARM_ENV_UNPRIVILEGED] = index_of(arch, "unpriv-thread");
    env->may_have_system = env->indexes[ARM_ENV_XPSR] >= 0;
    for (int i = 0; i < 16; i++)
        env->indexes[i] =
            index_of(arch, (char[]){'R', (char)('0' + i / 10), (char)('0' + i % 10), 0});
}

static bool has(const RawRegisters *raw, int index)
{
    return index >= 0 && raw_registers_has(raw, (unsigned)index);
}

static bool arm_env_applies(const CpuEnv *env, const RawRegisters *reported)
{
    return has(reported, env->indexes[ARM_ENV_CPSR]) ||
           (has(reported, env->indexes[ARM_ENV_XPSR]) && !has(reported, env->indexes[ARM_ENV_PSP]));
}

static bool arm_env_starts_at(const CpuEnv *env, const RawRegisters *reported, const void *bytes)
{
    uint32_t general[16];
    memcpy(general, bytes, sizeof general);
    for (unsigned i = 0; i < 16; i++) {
        if (!has(reported, env->indexes[i]) || reported->values[env->indexes[i]] != general[i])
            return false;
    }
    return true;
}

static size_t arm_env_size(const CpuEnv *env)
{
    if (env->system)
        return env->system + sizeof(SystemBlock);
    return env->banks ? env->banks + sizeof(BankBlock) : CPU_ENV_BYTES;
}

static bool banks_fit(const CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes,
                      unsigned offset)
{
    BankBlock block;
    memcpy(&block, bytes + offset, sizeof block);
    uint32_t status = (uint32_t)reported->values[env->indexes[ARM_ENV_CPSR]];
    return block.uncached_cpsr == (status & PSR_UNCACHED) &&
           (block.masks & ~DEBUG_MASK) == (status & PSR_MASKS) &&
           block.carry == ((status & PSR_CARRY) != 0) &&
           block.overflow >> 31 == ((status & PSR_OVERFLOW) != 0) &&
           block.negative >> 31 == ((status & PSR_NEGATIVE) != 0) &&
           (block.nonzero == 0) == ((status & PSR_ZERO) != 0);
}

static uint32_t process_sp(const SystemBlock *block, uint32_t sp)
{
    bool in_use = !block->exception && (block->control[block->secure] & CONTROL_PROCESS_STACK);
    return in_use ? sp : block->other_sp;
}

// Whether each member holds what its register can.
static bool is_possible(const SystemBlock *block)
{
    for (unsigned bank = 0; bank < 2; bank++) {
        if ((block->vector_table[bank] & VECTOR_TABLE_LOW_BITS) ||
            block->basepri[bank] > UINT8_MAX || (block->control[bank] & ~CONTROL_BITS) ||
            (block->ccr[bank] & ~CCR_BITS) || block->primask[bank] > 1 ||
            block->faultmask[bank] > 1)
            return false;
    }
    return block->secure <= 1;
}

static bool system_fits(const CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes,
                        unsigned offset)
{
    SystemBlock block;
    memcpy(&block, bytes + offset, sizeof block);
    if (!is_possible(&block) ||
        block.exception != (reported->values[env->indexes[ARM_ENV_XPSR]] & XPSR_EXCEPTION))
        return false;
    // A privileged thread on the main stack has 0 in all that QEMU reports of this block. So it is
    // first found by a bit that reset sets in both banks.
    if (!env->system && !(block.ccr[0] & block.ccr[1] & CCR_STACK_ALIGNED))
        return false;
    uint32_t control = block.control[block.secure];
    // The floating-point bits are reported from the secure bank.
    uint32_t banked = CONTROL_UNPRIVILEGED | CONTROL_PROCESS_STACK;
    uint32_t sp = (uint32_t)reported->values[env->indexes[13]];
    return (!has(reported, env->indexes[ARM_ENV_CONTROL]) ||
            !((reported->values[env->indexes[ARM_ENV_CONTROL]] ^ control) & banked)) &&
           (!has(reported, env->indexes[ARM_ENV_PSP]) ||
            reported->values[env->indexes[ARM_ENV_PSP]] == process_sp(&block, sp)) &&
           (!has(reported, env->indexes[ARM_ENV_UNPRIVILEGED]) || (control & CONTROL_UNPRIVILEGED));
}

typedef bool (*Fit)(const CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes,
                    unsigned offset);

// The only offset up to `last` at which a block fits, or 0.
static unsigned only_fit(Fit fits, const CpuEnv *env, const RawRegisters *reported,
                         const uint8_t *bytes, size_t last)
{
    unsigned found = 0;
    for (unsigned offset = CPU_ENV_GENERAL_BYTES; offset <= last; offset += sizeof(uint32_t)) {
        if (!fits(env, reported, bytes, offset))
            continue;
        if (found)
            return 0;
        found = offset;
    }
    return found;
}

static bool arm_env_prove(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes,
                          size_t size)
{
    if (size < arm_env_size(env) || !arm_env_starts_at(env, reported, bytes))
        return false;
    if (has(reported, env->indexes[ARM_ENV_XPSR])) {
        if (env->system && !system_fits(env, reported, bytes, env->system))
            env->system = 0;
        else if (!env->system && size >= CPU_ENV_BYTES)
            env->system =
                only_fit(system_fits, env, reported, bytes, CPU_ENV_BYTES - sizeof(SystemBlock));
        return env->system;
    }
    if (!has(reported, env->indexes[ARM_ENV_CPSR]))
        return false;
    // Without one of these bits, zeros anywhere would pass for the block's far end.
    bool telling = reported->values[env->indexes[ARM_ENV_CPSR]] & (PSR_MASKS | PSR_CARRY);
    if (env->banks && !banks_fit(env, reported, bytes, env->banks))
        env->banks = 0;
    else if (!env->banks && telling)
        env->banks = only_fit(banks_fit, env, reported, bytes, BANKS_REACH);
    return env->banks;
}

static void supply(RawRegisters *raw, int index, uint64_t value)
{
    if (index >= 0 && !has(raw, index))
        raw_registers_set(raw, (unsigned)index, value);
}

static bool arm_env_complete(const CpuEnv *env, const uint8_t *bytes, RawRegisters *raw)
{
    if (!env->system)
        return false;
    SystemBlock block;
    memcpy(&block, bytes + env->system, sizeof block);
    if (block.secure > 1)
        return false;
    supply(raw, env->indexes[ARM_ENV_XPSR], block.exception);
    supply(raw, env->indexes[ARM_ENV_CONTROL], block.control[block.secure]);
    supply(raw, env->indexes[ARM_ENV_PSP],
           process_sp(&block, (uint32_t)raw->values[env->indexes[13]]));
    return true;
}

static void arm_env_add_banks(const CpuEnv *env, const uint8_t *bytes, CpuState *state)
{
    if (!env->banks || (state->isa != ISA_ARM && state->isa != ISA_THUMB))
        return;
    BankBlock block;
    memcpy(&block, bytes + env->banks, sizeof block);
    ArmBanks banks = {.spsr = block.spsr};
    memcpy(banks.sp, block.banked_sp, sizeof banks.sp);
    memcpy(banks.lr, block.banked_lr, sizeof banks.lr);
    for (size_t bank = 0; bank < sizeof banks.banked_spsr / sizeof *banks.banked_spsr; bank++)
        banks.banked_spsr[bank] = (uint32_t)block.banked_spsr[bank];
    arm_apply_banks(&banks, state);
}

static void arm_env_improve(CpuEnv *env, const RawRegisters *reported, const uint8_t *bytes,
                            size_t size, CpuState *state)
{
    if (!arm_env_prove(env, reported, bytes, size))
        return;
    RawRegisters raw = *reported;
    if (!has(reported, env->indexes[ARM_ENV_XPSR]))
        arm_env_add_banks(env, bytes, state);
    else if (arm_env_complete(env, bytes, &raw))
        env->arch->interpret(&raw, state);
}

const CpuEnvOps arm_env_ops = {
    .init = arm_env_init,
    .applies = arm_env_applies,
    .starts_at = arm_env_starts_at,
    .size = arm_env_size,
    .prove = arm_env_prove,
    .complete = arm_env_complete,
    .add_banks = arm_env_add_banks,
    .improve = arm_env_improve,
};

// Both sets of general registers and the pc come first.
#define OLD_PSTATE (16 * 4 + 33 * 8)
#define OLD_IS_A64 (OLD_PSTATE + 4)
#define OLD_IS_THUMB (OLD_PSTATE + 5)
#define PSTATE_LEVEL 0xc

void arm_read_old_env(const uint8_t *env, unsigned *memo, CpuState *state)
{
    state->isa = env[OLD_IS_A64] ? ISA_A64 : env[OLD_IS_THUMB] ? ISA_THUMB : ISA_ARM;
    state->user = env[OLD_IS_A64] && !(env[OLD_PSTATE] & PSTATE_LEVEL);
}
