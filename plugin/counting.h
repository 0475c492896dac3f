// Counting instructions inside QEMU: the code added to each block, and when its counts are kept.
#pragma once

#include "capture/capturer.h"

// Call it after the marks' hooks have been added.
void counting_install(const Arch *arch, unsigned max_cpus);

// The rest is for the plugin's own thread, and an attachment that wants counts.
void counting_attach(const Attachment *attachment);
void counting_detach(void);

// Follows qprof's switches, and sends what has been counted.
void counting_tick(void);
