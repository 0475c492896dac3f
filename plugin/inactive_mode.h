// While nobody watches, blocks are left bare, so that the guest runs at full speed. Bare code never
// calls the plugin: only a vCPU that wakes from a halt or a pause can have it dropped.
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
