// Sampling inside QEMU: the code added to each block, and what the vCPUs and the timer do.
#pragma once

#include "capturer.h"

void sampling_install(const Arch *arch, unsigned max_cpus, void (*on_exit)(void));

// The rest is for the plugin's own thread. The attachment is in use until sampling_detach()
// returns.
void sampling_attach(const Attachment *attachment);
void sampling_detach(void);

// Has the next vCPU that runs a block drop all translated code, if this QEMU allows that.
void sampling_retranslate(void);
bool sampling_can_retranslate(void);

// Takes one sample of every vCPU.
void sampling_tick(void);
