// The plugin's own thread: waits for a qprof, and keeps time for it.
#pragma once

#include <stdbool.h>

// False, with errno set, if it cannot listen.
bool server_start(unsigned max_cpus);

// QEMU is exiting; after this the thread calls into it no more.
void server_stop(void);
