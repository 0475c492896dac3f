#include "arch/isa_tools.h"

#include <elf.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "guests' words are read with memcpy()");

#define DECLARE(isa, info, tools) extern const IsaTools tools;
#define LIST(isa, info, tools) &(tools),

FOR_EACH_ISA(DECLARE)
static const IsaTools *const tables[ISA_COUNT] = {FOR_EACH_ISA(LIST)};

const IsaTools *isa_tools(Isa isa)
{
    return tables[isa < ISA_COUNT ? isa : ISA_FALLBACK];
}

Isa isa_of_mapping_symbol(int letter)
{
    for (Isa isa = 0; isa < ISA_COUNT && letter; isa++) {
        if (tables[isa]->mapping_symbol == letter)
            return isa;
    }
    return ISA_COUNT;
}

const ElfMachine *elf_machine_find(unsigned number)
{
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        if (tables[isa]->elf->number == number)
            return tables[isa]->elf;
    }
    return NULL;
}

Isa elf_machine_isa(unsigned number, unsigned word_bytes)
{
    const ElfMachine *machine = elf_machine_find(number);
    if (!machine)
        return ISA_COUNT;
    return word_bytes == 8 ? machine->isa_64 : machine->isa_32;
}

uint64_t elf_machine_code_address(unsigned number, uint64_t pointer)
{
    const ElfMachine *machine = elf_machine_find(number);
    return machine ? pointer & ~(uint64_t)machine->address_tags : pointer;
}

char *elf_machine_name(unsigned number)
{
    static const ElfMachine unported[] = {
        {EM_MIPS, "mips"}, {EM_PPC, "powerpc"}, {EM_PPC64, "ppc64"},
        {EM_S390, "s390"}, {EM_68K, "m68k"},    {EM_SPARCV9, "sparc64"},
    };
    const ElfMachine *machine = elf_machine_find(number);
    for (size_t i = 0; i < G_N_ELEMENTS(unported) && !machine; i++) {
        if (unported[i].number == number)
            machine = &unported[i];
    }
    return machine ? g_strdup(machine->name) : g_strdup_printf("ELF machine %u", number);
}

bool endian_check(Endian endian, const char *subject, GError **error)
{
    return endian == ENDIAN_LITTLE ||
           error_set(error, ERROR_FAILED,
                     "%s is big-endian, which qprof cannot read; use a little-endian build",
                     subject);
}
