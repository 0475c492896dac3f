// The wait, once sampling is over, for the debug files that debuginfod has yet to deliver.
#pragma once

#include "placement/image_set.h"

// If the wait is long it says so through `note`. Ctrl-C abandons the requests, and the caller goes
// on with the names that there are.
void debug_wait(ImageSet *images, void (*note)(const char *format, ...));
