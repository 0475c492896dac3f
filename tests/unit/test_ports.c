// What the porting checklist asks of every port, and the lookups by ELF machine.
#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "arch/isa_tools.h"

static void every_cpu_runs_the_files_of_its_own_encoding(void **state)
{
    for (const Arch *const *arch = arch_all; *arch; arch++) {
        assert_true(endian_check((*arch)->endian, (*arch)->name, NULL));
        assert_int_equal(elf_machine_isa((*arch)->elf_machines[0], (*arch)->word_bytes),
                         (*arch)->isa);
    }
}

static void every_encoding_belongs_to_its_elf_machine(void **state)
{
    for (Isa isa = 0; isa < ISA_COUNT; isa++) {
        const IsaTools *tools = isa_tools(isa);
        assert_non_null(tools->name);
        assert_true(isa == elf_machine_isa(tools->elf->number, tools->word_bytes) ||
                    isa == tools->elf->other_isa);
        assert_int_equal(elf_machine_code_address(tools->elf->number, isa_info(isa)->address_tag),
                         0);
    }
    assert_int_equal(elf_machine_code_address(EM_X86_64, 0x1001), 0x1001);
}

static void a_machine_without_a_port_has_only_a_name(void **state)
{
    assert_int_equal(elf_machine_isa(EM_MIPS, 4), ISA_COUNT);
    g_autofree char *known = elf_machine_name(EM_MIPS);
    g_autofree char *unknown = elf_machine_name(EM_XTENSA);
    assert_string_equal(known, "mips");
    assert_string_equal(unknown, "ELF machine 94");
}

static void big_endian_is_refused(void **state)
{
    g_autoptr(GError) error = NULL;
    assert_false(endian_check(ELFDATA2MSB, "vmlinux", &error));
    assert_non_null(strstr(error->message, "vmlinux is big-endian"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cpu_runs_the_files_of_its_own_encoding),
        cmocka_unit_test(every_encoding_belongs_to_its_elf_machine),
        cmocka_unit_test(a_machine_without_a_port_has_only_a_name),
        cmocka_unit_test(big_endian_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
