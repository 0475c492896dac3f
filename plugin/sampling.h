// Sampling inside QEMU: the code added to each block, and what the vCPUs and the timer do.
#pragma once

#include "capturer.h"

void sampling_install(const Arch *arch, unsigned max_cpus, void (*on_exit)(void));

// The rest is for the plugin's own thread. The attachment is in use until sampling_detach()
// returns.
void sampling_attach(const Attachment *attachment);
void sampling_detach(void);

// Has the next vCPU that runs a block or wakes drop all translated code, if QEMU allows that.
void sampling_retranslate(void);
bool sampling_can_retranslate(void);

// Whether blocks are to look out for the timer's flag. Set it around an attachment of either kind.
void sampling_set_watched(bool watched);

// Whether code is to be dropped, but may not be until a vCPU wakes from a halt or a pause.
bool sampling_awaits_waking(void);

// Takes one sample of every vCPU. The timer has missed so many since the last.
void sampling_tick(uint64_t missed);
