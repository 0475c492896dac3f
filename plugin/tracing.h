// Recording calls inside QEMU: when the shadow stack's sums are kept, and their way to qprof.
#pragma once

#include "capture/capturer.h"

// Call it after the marks' hooks have been added.
void tracing_install(void);

// The rest is for the plugin's own thread, and an attachment that wants calls.
void tracing_attach(const Attachment *attachment);
void tracing_detach(void);

// Follows qprof's switches, and sends what has been summed.
void tracing_tick(void);
