// A64, the instruction set of aarch64.
#pragma once

#include "arch/isa.h"

extern const IsaInfo isa_a64;
