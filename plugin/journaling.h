// Sends the spans of the shadow stack's journals, beside whatever else the plugin does for qprof. A
// thread of its own does that, since the sampling timer may be slow or stopped.
#pragma once

#include "capture/capturer.h"

void journaling_install(void);

// For the plugin's own thread, before the shadow stack is attached and before it is detached. They
// do nothing unless the channel wants spans.
void journaling_start(const Attachment *attachment);
void journaling_stop(void);

// After the shadow stack has been detached.
void journaling_forget(void);
