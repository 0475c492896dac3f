// The vCPUs' half of sampling: the hooks in translated code, and the captures that they send.
// ticker.h is the timer's half, and vcpu.h what the two share.
//
// Each block gets two inline operations, which make no call unless a sample is due:
//
//   timer thread                vCPU thread
//   ------------                -----------
//   writes a Tick               block A:  if (due) on_due();  latest = A;  ...A's code...
//   due = 1  ---------------->  block B:  if (due) on_due();  latest = B;  ...B's code...
//                                                  |
//                                                  due = 0; reads the registers, walks the stack,
//                                                  and writes a Capture whose previous block is A
//
// A halt instruction always calls the plugin, since a halted vCPU starts no block.
#pragma once

#include "capture/capturer.h"

void sampling_install(const Arch *arch);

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
