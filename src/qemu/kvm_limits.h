// Where QEMU does less, or more harm, under KVM than under TCG.
#pragma once

#include "qemu/guest.h"

// Whether the guest has KVM's in-kernel PIT. QEMU reloads it whenever it resumes the guest, which
// starts its period anew; so a guest that is paused more often than that gets no tick at all.
bool kvm_has_kernel_pit(const Guest *guest);

// Whether QEMU's word on a vCPU's being halted can be trusted.
bool kvm_reports_halt(const Guest *guest);

// Mends a state that was interpreted from `raw`, if this QEMU does not know the privilege. False if
// it does. `physical` may be NULL.
bool kvm_correct_privilege(const Guest *guest, const Arch *arch, const RawRegisters *raw,
                           Memory *physical, CpuState *state);
