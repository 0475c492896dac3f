// While no qprof is attached, blocks are translated "bare", without sampling hooks, so that the
// guest runs at full speed. Bare code never looks at the timer's flag, so it has to be flushed
// before sampling can start, and only a vCPU's thread can ask QEMU for that.
//
//                  a vCPU first sleeps (its thread)
//   ALWAYS HOOKED ----------------------------------> INACTIVE <-----------------+
//   It stays so if QEMU cannot flush.                 new blocks are bare        |
//                                                        |                       | qprof detaches,
//                     qprof attaches (the plugin's thread)                       | and asks for a
//                                                        v                       | flush (the
//                                                     WAKING                     | plugin's thread)
//                                                     bare blocks remain         |
//                                                        |                       |
//              a vCPU wakes and has QEMU flush (its thread)                      |
//                                                        v                       |
//                                                     ACTIVE --------------------+
//                                                     every block is hooked
//
// INACTIVE is `allowed && !watched`, and WAKING is `watched && has_bare_code`. A busy vCPU may
// never sleep, and so never wake: the plugin then answers RECEIPT_NEEDS_PAUSE, and qprof pauses the
// guest for a moment.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// QEMU has shown that it tells of sleeping vCPUs, and can translate their code again.
void inactive_mode_allow(void);

// True if the code so far should be translated again.
bool inactive_mode_set_watched(bool now_watched);

// Whether the block that is being translated is to stay bare.
bool inactive_mode_leaves_bare(void);

bool inactive_mode_has_bare_code(void);

// Every translated block is gone.
void inactive_mode_flushed(void);

// Whether bare code ran so lately that a vCPU may have left its halt unnoticed.
bool inactive_mode_just_ended(int64_t now_ns);
