#include "arch/kvm_ops.h"
#include "arch/x86/x86.h"

#ifdef __x86_64__

#include <linux/kvm.h>
#include <sys/ioctl.h>

#include "arch/x86/raw_registers.h"

#define STORED (KVM_SYNC_X86_REGS | KVM_SYNC_X86_SREGS)
#define MSR_KERNEL_GS_BASE 0xc0000102

// Whether the vCPU is halted stays unknown. To ask KVM that would also make it act on a pending
// INIT or start-up signal, behind QEMU's back.
static bool interpret(const struct kvm_regs *regs, const struct kvm_sregs *sregs,
                      const uint64_t *swapped_gs_base, CpuState *state)
{
    RawRegisters raw = {
        .values =
            {
                [RAW_IP] = regs->rip,
                [RAW_FLAGS] = regs->rflags,
                [RAW_CS] = sregs->cs.selector,
                [RAW_SS] = sregs->ss.selector,
                [RAW_CR0] = sregs->cr0,
                [RAW_CR3] = sregs->cr3,
                [RAW_CR4] = sregs->cr4,
                [RAW_EFER] = sregs->efer,
                [RAW_CS_BASE] = sregs->cs.base,
                [RAW_CS_FLAGS] = sregs->cs.l * SEGMENT_64_BIT | sregs->cs.db * SEGMENT_32_BIT,
                [RAW_SS_BASE] = sregs->ss.base,
                [RAW_FS_BASE] = sregs->fs.base,
                [RAW_GS_BASE] = sregs->gs.base,
                [RAW_GENERAL] = regs->rax,
                regs->rcx,
                regs->rdx,
                regs->rbx,
                regs->rsp,
                regs->rbp,
                regs->rsi,
                regs->rdi,
                regs->r8,
                regs->r9,
                regs->r10,
                regs->r11,
                regs->r12,
                regs->r13,
                regs->r14,
                regs->r15,
            },
        .known = ((UINT64_C(1) << RAW_COUNT) - 1) &
                 ~(UINT64_C(1) << RAW_HALTED | UINT64_C(1) << RAW_SWAPPED_GS_BASE),
    };
    if (swapped_gs_base)
        raw_registers_set(&raw, RAW_SWAPPED_GS_BASE, *swapped_gs_base);
    return arch_x86_64.interpret(&raw, state);
}

static bool ask_swapped_gs_base(int vcpu_fd, uint64_t *base)
{
    union {
        struct kvm_msrs list;
        uint8_t room[sizeof(struct kvm_msrs) + sizeof(struct kvm_msr_entry)];
    } request = {.room = {0}};
    request.list.nmsrs = 1;
    request.list.entries[0].index = MSR_KERNEL_GS_BASE;
    bool answered = ioctl(vcpu_fd, KVM_GET_MSRS, &request) == 1;
    *base = request.list.entries[0].data;
    return answered;
}

static bool ask(int vcpu_fd, CpuState *state)
{
    struct kvm_regs regs;
    struct kvm_sregs sregs;
    if (ioctl(vcpu_fd, KVM_GET_REGS, &regs) != 0 || ioctl(vcpu_fd, KVM_GET_SREGS, &sregs) != 0)
        return false;
    uint64_t base;
    bool has_base = (sregs.cs.selector & 3) == 3 && ask_swapped_gs_base(vcpu_fd, &base);
    return interpret(&regs, &sregs, has_base ? &base : NULL, state);
}

// QEMU uses none of these fields on x86. A real flags register is never 0, so that marks registers
// which KVM has yet to store.
static bool read_stored(void *shared, CpuState *state)
{
    struct kvm_run *run = shared;
    if (run->kvm_valid_regs != STORED) {
        run->s.regs.regs.rflags = 0;
        run->kvm_valid_regs = STORED;
    }
    return run->s.regs.regs.rflags && interpret(&run->s.regs.regs, &run->s.regs.sregs, NULL, state);
}

static void stop_storing(void *run)
{
    ((struct kvm_run *)run)->kvm_valid_regs = 0;
}

const KvmOps x86_kvm_ops = {ask, read_stored, stop_storing, .monitor_shows_faults = true};

#else

const KvmOps x86_kvm_ops = {0};

#endif
