// Sampling on a QEMU that is too old for sampling.h. The timer is the same, and the stacks are the
// shadow stack's.
#pragma once

#include "capture/capturer.h"

// For the plugin's own thread. It must come before the guest has run.
void shadow_sampling_attach(const Attachment *attachment);
void shadow_sampling_detach(void);
