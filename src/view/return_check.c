#include "view/return_check.h"

#include <string.h>

#include "arch/isa_tools.h"

typedef struct {
    Memory memory;
    Image *image;
} FileCode;

static bool read_code(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    size_t available = 0;
    const uint8_t *bytes = image_code(((FileCode *)memory)->image, address, &available);
    if (!bytes || available < size)
        return false;
    memcpy(buffer, bytes, size);
    return true;
}

ReturnVerdict return_check(Image *image, uint64_t address)
{
    FileCode code = {{read_code}, image};
    size_t size = 0;
    const ElfMachine *machine = elf_machine_find(image_machine(image));
    if (!machine || !image_code(image, address - 1, &size))
        return RETURN_UNCHECKED;
    const Isa isas[] = {elf_machine_isa(machine->number, image_word_bytes(image)),
                        machine->other_isa};
    for (size_t i = 0; i < G_N_ELEMENTS(isas) && isas[i] < ISA_COUNT; i++) {
        if (isa_preceded_by(isas[i], &code.memory, address, FLOW_CALL))
            return RETURN_FOLLOWS_CALL;
    }
    return RETURN_FOLLOWS_NO_CALL;
}
