#include "view/return_check.h"

#include <elf.h>
#include <string.h>

#include "arch/isa.h"

// The encodings that a file may hold. 0 bytes stands for either class.
static const struct {
    unsigned machine;
    unsigned word_bytes;
    Isa isa;
} encodings[] = {
    {EM_X86_64, 0, ISA_X86_64}, {EM_386, 0, ISA_X86_32}, {EM_386, 0, ISA_X86_16},
    {EM_AARCH64, 0, ISA_A64},   {EM_ARM, 0, ISA_ARM},    {EM_ARM, 0, ISA_THUMB},
    {EM_RISCV, 4, ISA_RV32},    {EM_RISCV, 8, ISA_RV64},
};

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
    if (!image_code(image, address - 1, &size))
        return RETURN_UNCHECKED;
    ReturnVerdict verdict = RETURN_UNCHECKED;
    for (size_t i = 0; i < G_N_ELEMENTS(encodings); i++) {
        if (encodings[i].machine != image_machine(image) ||
            (encodings[i].word_bytes && encodings[i].word_bytes != image_word_bytes(image)))
            continue;
        if (isa_preceded_by(encodings[i].isa, &code.memory, address, FLOW_CALL))
            return RETURN_FOLLOWS_CALL;
        verdict = RETURN_FOLLOWS_NO_CALL;
    }
    return verdict;
}
