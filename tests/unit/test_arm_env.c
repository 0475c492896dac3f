#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "arch/arm/arm_cpu.h"
#include "arch/cpu_env.h"

// In words, from r0 or from the start of their block.
enum {
    BANKS = 88,
    SPSR = 1,
    CARRY = 44,
    NONZERO = 47,
    MASKS = 52,
    SYSTEM = 600,
    CONTROL = 7,
    CCR = 9,
    EXCEPTION = 22,
};

#define SUPERVISOR 0x13
#define IRQ_MASKED 0x80
#define CARRY_FLAG (1U << 29)
#define ZERO_FLAG (1U << 30)

typedef struct {
    CpuEnv env;
    RawRegisters reported;
    uint32_t words[CPU_ENV_BYTES / 4];
} Cpu;

static void begin(Cpu *cpu)
{
    *cpu = (Cpu){0};
    cpu_env_init(&cpu->env, &arch_arm);
    for (unsigned i = 0; i < 16; i++) {
        cpu->words[i] = 0x1000 + 4 * i;
        raw_registers_set(&cpu->reported, cpu->env.indexes[i], cpu->words[i]);
    }
}

// The register's value; -1 if it is unknown.
static int64_t read_register(Cpu *cpu, Register reg)
{
    CpuState state;
    arch_arm.interpret(&cpu->reported, &state);
    cpu->env.ops->improve(&cpu->env, &cpu->reported, (uint8_t *)cpu->words, sizeof cpu->words,
                          &state);
    return state.known & REG_BIT(reg) ? (int64_t)state.registers[reg] : -1;
}

static void banks_need_both_ends_of_their_block(void **state)
{
    Cpu cpu;
    begin(&cpu);
    cpu.words[BANKS] = SUPERVISOR;
    cpu.words[BANKS + SPSR] = 0x10;
    raw_registers_set(&cpu.reported, cpu.env.indexes[ARM_ENV_CPSR], SUPERVISOR | ZERO_FLAG);
    assert_int_equal(read_register(&cpu, REG_TRAP_STATUS), -1);

    raw_registers_set(&cpu.reported, cpu.env.indexes[ARM_ENV_CPSR],
                      SUPERVISOR | IRQ_MASKED | CARRY_FLAG);
    cpu.words[BANKS + MASKS] = IRQ_MASKED;
    cpu.words[BANKS + CARRY] = cpu.words[BANKS + NONZERO] = 1;
    assert_int_equal(read_register(&cpu, REG_TRAP_STATUS), 0x10);

    // As in a QEMU that has put another member among the banks.
    cpu.words[BANKS + CARRY] = 0;
    cpu.words[BANKS + CARRY + 2] = 1;
    assert_int_equal(read_register(&cpu, REG_TRAP_STATUS), -1);
    assert_int_equal(read_register(&cpu, REG_TRAP_STATUS), -1);
}

static void system_registers_need_one_place_that_fits(void **state)
{
    Cpu cpu;
    begin(&cpu);
    raw_registers_set(&cpu.reported, cpu.env.indexes[ARM_ENV_XPSR], 0);
    assert_int_equal(read_register(&cpu, REG_TRAP_SP), -1);

    cpu.words[SYSTEM] = 0x20000400;
    cpu.words[SYSTEM + CCR] = cpu.words[SYSTEM + CCR + 1] = 0x200;
    cpu.words[2 * SYSTEM + CCR] = cpu.words[2 * SYSTEM + CCR + 1] = 0x200;
    assert_int_equal(read_register(&cpu, REG_TRAP_SP), -1);

    raw_registers_set(&cpu.reported, cpu.env.indexes[ARM_ENV_XPSR], 11);
    cpu.words[SYSTEM + EXCEPTION] = 11;
    cpu.words[SYSTEM + CONTROL] = 2;
    assert_int_equal(read_register(&cpu, REG_TRAP_SP), 0x20000400);

    raw_registers_set(&cpu.reported, cpu.env.indexes[ARM_ENV_XPSR], 0);
    cpu.words[SYSTEM + EXCEPTION] = 0;
    assert_int_equal(read_register(&cpu, REG_TRAP_SP), cpu.words[13]);

    cpu.words[0]++; // another vCPU's
    assert_int_equal(read_register(&cpu, REG_TRAP_SP), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(banks_need_both_ends_of_their_block),
        cmocka_unit_test(system_registers_need_one_place_that_fits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
