// Samples a CPU that has no port, on any plugin API. It reads no register: a sample is the block
// that ran last, as it was translated.
#pragma once

#include "capture/capturer.h"

void flat_sampling_install(const Arch *arch);
bool flat_sampling_serves(void);

void flat_sampling_attach(const Attachment *attachment);
void flat_sampling_detach(void);
