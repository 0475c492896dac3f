// The plugin's own thread: waits for a qprof, and keeps time for it.
//
// One thread serves samples and counts, another function marks. Each has one client at a time:
//
//   LISTENING --a client sends its shared memory--> ATTACHED <--Channel.active--> TICKING
//       ^                                              |                             |
//       +------------- the client's socket closes, however qprof ends ---------------+
//
// Only qprof writes Channel.active. The thread for marks never ticks. Once QEMU has begun to exit,
// it frees what the timer reads; `exit_lock` keeps the threads from starting on it after that.
#pragma once

#include <stdbool.h>

// False, with errno set, if it cannot listen.
bool server_start(unsigned max_cpus);

// Likewise without the plugin API, so that only a guest under KVM is served. Either may come first.
bool server_start_for_kvm(void);

// QEMU is exiting; after this the thread calls into it no more.
void server_stop(void);
