#include "arch/arm/arm_cpu.h"
#include "arch/kvm_ops.h"

#ifdef __aarch64__

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "arch/arm/raw_aarch64.h"

#define CORE(member) \
    (KVM_REG_ARM64 | KVM_REG_SIZE_U64 | KVM_REG_ARM_CORE | KVM_REG_ARM_CORE_REG(member))
#define CORE_STEP (sizeof(uint64_t) / sizeof(uint32_t))
#define PSTATE_OWN_SP 1U // the level uses its own stack pointer, and not SP_EL0
#define PSTATE_AARCH32 (1U << 4)
#define PSTATE_EL2 (1U << 3)

static const struct {
    unsigned raw;
    uint64_t id;
} registers[] = {
    {RAW_PC, CORE(regs.pc)},
    {RAW_PSTATE, CORE(regs.pstate)},
    {RAW_SP, CORE(sp_el1)},
    {RAW_SP_EL0, CORE(regs.sp)},
    {RAW_ELR, CORE(elr_el1)},
    {RAW_SPSR, CORE(spsr[KVM_SPSR_EL1])},
    {RAW_SCTLR, ARM64_SYS_REG(3, 0, 1, 0, 0)},
    {RAW_TTBR0, ARM64_SYS_REG(3, 0, 2, 0, 0)},
    {RAW_TTBR1, ARM64_SYS_REG(3, 0, 2, 0, 1)},
    {RAW_TCR, ARM64_SYS_REG(3, 0, 2, 0, 2)},
    {RAW_TPIDR_EL0, ARM64_SYS_REG(3, 3, 13, 0, 2)},
    {RAW_TPIDR_EL1, ARM64_SYS_REG(3, 0, 13, 0, 4)},
    {RAW_VBAR, ARM64_SYS_REG(3, 0, 12, 0, 0)},
};

static bool ask_one(int vcpu_fd, uint64_t id, RawRegisters *raw, unsigned index)
{
    uint64_t value = 0;
    if (ioctl(vcpu_fd, KVM_GET_ONE_REG, &(struct kvm_one_reg){id, (uintptr_t)&value}) != 0)
        return false;
    raw_registers_set(raw, index, value);
    return true;
}

static bool ask(int vcpu_fd, CpuState *state)
{
    RawRegisters raw = {0};
    bool read = true;
    for (size_t i = 0; read && i < sizeof registers / sizeof registers[0]; i++)
        read = ask_one(vcpu_fd, registers[i].id, &raw, registers[i].raw);
    for (unsigned i = 0; read && RAW_GENERAL + i < RAW_COUNT; i++)
        read = ask_one(vcpu_fd, CORE(regs.regs) + i * CORE_STEP, &raw, RAW_GENERAL + i);
    if (!read)
        return false;
    uint64_t pstate = raw.values[RAW_PSTATE];
    if (pstate & PSTATE_AARCH32) {
        raw_registers_set(&raw, RAW_PSR, pstate);
        raw.values[RAW_PSTATE] = 1U << 2; // as if its 64-bit kernel had just returned to it
    } else if (!(pstate & PSTATE_OWN_SP)) {
        raw.values[RAW_SP] = raw.values[RAW_SP_EL0];
    } else if (pstate & PSTATE_EL2) {
        raw.known &= ~(UINT64_C(1) << RAW_SP); // a guest's own hypervisor gets the pc alone
    }
    if (!arch_aarch64.interpret(&raw, state))
        return false;
    state->maybe_stale = false;
    // KVM tells of a vCPU that is switched off, but not of one that waits for an interrupt.
    struct kvm_mp_state power = {0};
    state->halted = state->halted_known =
        ioctl(vcpu_fd, KVM_GET_MP_STATE, &power) == 0 && power.mp_state == KVM_MP_STATE_STOPPED;
    return true;
}

const KvmOps aarch64_kvm_ops = {ask};

#else

const KvmOps aarch64_kvm_ops = {0};

#endif
