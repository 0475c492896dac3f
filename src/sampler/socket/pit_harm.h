// What the samplers that pause say of a guest with KVM's in-kernel PIT: see kvm_has_kernel_pit().
// Unless the user names one of them, they then pause only for a snapshot.
#pragma once

#define PIT_HARM "under KVM each pause restarts the guest's PIT"
#define PIT_SAFE_FLAG "QEMU's -machine kernel-irqchip=split"

#define PIT_WARNING      \
    "warning: " PIT_HARM \
    ", so a kernel that keeps time by it loses most of its ticks; " PIT_SAFE_FLAG " avoids that"

#define PIT_REMEDY                                                                                \
    "--sampler gdb pauses all the same, for a kernel that uses another timer, and " PIT_SAFE_FLAG \
    " makes pauses safe for any"
