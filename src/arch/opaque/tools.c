#include "arch/isa_tools.h"

// No file is of this machine, so none is read as code.
static const ElfMachine elf = {UINT16_MAX, "unported", ISA_OPAQUE, ISA_OPAQUE, ISA_COUNT};

const IsaTools tools_opaque = {.name = "unported", .elf = &elf, .word_bytes = 8};
