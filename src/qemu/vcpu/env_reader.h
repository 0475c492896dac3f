// For the samplers that pause the guest: reads the registers that their socket does not show out of
// QEMU's process; see arch/cpu_env.h.
#pragma once

#include "qemu/guest.h"

typedef struct EnvReader EnvReader;

// `arch` is the table of the registers to come. Where QEMU's process cannot be read, or there is no
// QMP to name its vCPUs, the reader adds nothing.
EnvReader *env_reader_new(const Guest *guest, const Arch *arch);
void env_reader_free(EnvReader *reader);

// Adds to `state`, which `reported` gave, what can be proved. The guest must still be paused, and
// no QMP result outstanding.
void env_reader_add(EnvReader *reader, uint32_t cpu, const RawRegisters *reported, CpuState *state);
