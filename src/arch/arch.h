// One constant table per guest CPU. Everything here is pure, so that the plugin can link it.
#pragma once

#include <stddef.h>

#include "arch/ports.h"
#include "base/memory.h"
#include "base/sample.h"

#define GENERAL_REGISTERS 32

// The registers that unwinding follows: first those with a role, then all the other general ones,
// each at REG_GENERAL plus its number in the encoding. isa_register() tells which is where.
typedef enum {
    REG_SP,
    REG_FP,
    REG_LR,
    REG_ALT,         // a second frame or link register: r10, ecx, Thumb's r7, RISC-V's t0
    REG_TRAP_PC,     // where the current trap returns to, if a register holds that
    REG_TRAP_STATUS, // and with which privilege
    REG_TRAP_SP,     // the stack pointer that it left in a register
    REG_GENERAL,
    REG_COUNT = REG_GENERAL + GENERAL_REGISTERS,
} Register;

#define REG_BIT(reg) (UINT64_C(1) << (reg))

// The registers that control address translation; their meaning is the architecture's.
typedef struct {
    bool enabled;
    uint8_t format;
    uint64_t root[2];
    uint64_t control;
    uint64_t stage2_root;    // a hypervisor's tables, which translate the result once more
    uint64_t stage2_control; // 0 if there are none
    // The running mode does not translate, but the tables are those of a mode that it may have
    // interrupted. They then apply outside the running code's own block of FIRMWARE_BYTES.
    bool for_lower_mode;
    uint64_t firmware_start;
} Mmu;

#define FIRMWARE_BYTES (UINT64_C(2) << 20)

static inline bool mmu_translates(const Mmu *mmu, uint64_t address)
{
    return mmu->enabled || (mmu->for_lower_mode && address - mmu->firmware_start >= FIRMWARE_BYTES);
}

// REG_TRAP_PC and REG_TRAP_STATUS of a mode that is not running.
typedef struct {
    uint64_t pc; // 0 if they are unknown
    uint64_t status;
} TrapRegisters;

// A vCPU at one moment, in terms that hold for every architecture.
typedef struct {
    uint64_t pc; // linear
    uint64_t registers[REG_COUNT];
    uint64_t known;           // a bit per Register
    uint64_t vector;          // the register that tells where traps enter; 0 if unknown
    uint64_t code_base;       // added to return addresses, on x86 outside 64-bit code
    uint64_t stack_base;      // added to stack addresses, likewise
    uint64_t space;           // tells user address spaces apart; 0 if unknown
    uint64_t thread_pointer;  // the register that a program's thread finds its own data by, or 0
    uint64_t kernel_pointer;  // likewise for the kernel, if programs cannot change it; or 0
    TrapCause cause;          // of the latest trap, as far as the registers tell
    bool cause_requested;     // it is an interrupt that only software raises, to switch threads
    uint64_t cause_pc;        // where that trap struck; 0 if the CPU is known to be handling it
    TrapRegisters lower_trap; // those of the mode that the running one has interrupted
    Mmu mmu;
    bool mmu_known;
    Isa isa;
    bool user;
    bool interrupts_masked;
    bool cannot_wake; // every source of interrupts is switched off
    bool halted;
    bool halted_known; // if not, the instruction before the pc decides
    // The vCPU may be in AArch32, of which QEMU's 64-bit register file shows nothing.
    bool maybe_stale;
} CpuState;

static inline void cpu_state_set(CpuState *state, Register reg, uint64_t value)
{
    state->registers[reg] = value;
    state->known |= REG_BIT(reg);
}

// How QEMU names a register that an architecture needs.
typedef struct {
    const char *names[2];     // in target.xml and the plugin API; the second is another spelling
    const char *dump_keys[2]; // in `info registers`, without the padding and the `=`
    uint8_t dump_field;       // which of the hex numbers after that key it is
    const char *dump_letters; // if the dump shows a letter instead, those for 0, 1 and so on
} RegisterName;

// As a dump_field: the key is a word with no number, and the register is known if it is there.
#define DUMP_KEY_ALONE 0xff

#define ARCH_MAX_REGISTERS 64

// What a sampler could read of an architecture's registers, in the order of its table.
typedef struct {
    uint64_t values[ARCH_MAX_REGISTERS];
    uint64_t known;
} RawRegisters;

static inline void raw_registers_set(RawRegisters *raw, unsigned index, uint64_t value)
{
    raw->values[index] = value;
    raw->known |= UINT64_C(1) << index;
}

static inline bool raw_registers_has(const RawRegisters *raw, unsigned index)
{
    return (raw->known >> index) & 1;
}

// Copies one register, if it was read.
static inline void cpu_state_take(CpuState *state, Register reg, const RawRegisters *raw,
                                  unsigned index)
{
    if (raw_registers_has(raw, index))
        cpu_state_set(state, reg, raw->values[index]);
}

// Copies the general registers of state->isa, which stand in `raw` in its order, from `first` on.
void cpu_state_take_general(CpuState *state, const RawRegisters *raw, unsigned first,
                            unsigned count);

// Where a CpuState has a register, if not as a Register.
enum {
    STATE_THREAD_POINTER = REG_COUNT,
    STATE_KERNEL_POINTER,
};

// A register other than a general one that --task-name may use.
typedef struct {
    const char *name;
    unsigned place; // a Register, or one of the above
} TaskRegister;

// Numbered as in an ELF header's EI_DATA.
typedef enum {
    ENDIAN_LITTLE = 1,
    ENDIAN_BIG = 2,
} Endian;

// How QEMU falls short for this CPU under KVM.
typedef struct {
    unsigned breakpoints; // the most that the hardware has
    bool reports_halt;    // QEMU asks KVM whether a vCPU is halted
    bool may_have_pit;    // see kvm_has_kernel_pit()
    // Before this version, QEMU shows a privilege that it never asked KVM for. The function then
    // finds the true one.
    unsigned privilege_since[2];
    void (*infer_privilege)(const RawRegisters *raw, Memory *physical, CpuState *state);
} KvmLimits;

// A port is a folder beside this file, and its lines in ports.h and meson.build. Other code reaches
// it only through three tables:
//
//   Arch      one for each qemu-system-NAME       linked into the plugin too, so
//   IsaInfo   one for each encoding (isa.h)       they use no library but GLib
//   IsaTools  likewise (isa_tools.h)              in qprof alone
//
// Port in stages. Each gives something that works, and leaves the later stages' members zero.
// riscv/ is the smallest complete example.
//
// 1. A flat profile from any sampler, with user, kernel and idle time apart.
//    - Arch: the members down to `translate`. Only a little-endian CPU can be ported as yet.
//    - IsaInfo: word_bytes, alignment, general_count, machine, and a `decode` that finds each
//      instruction's length and Flow.
//    - IsaTools: name, word_bytes, and an ElfMachine without relocations. If an idle or an offline
//      vCPU is misjudged, the members about halting.
// 2. Stacks.
//    - IsaInfo: the calling convention (calls_push to record_caller_sp), and the DWARF numbers.
//      `decode` gives an Effect for each write to a register and each store to the stack; the
//      unwinder reads prologues from those.
//    - IsaTools.rule_hooks, if the CPU has unwind tables of its own, or thunks that defeat CFI.
// 3. Stacks through traps, and the causes of crashes.
//    - Arch.interpret sets the REG_TRAP_ registers and CpuState.vector; and for threads and
//      `--by trap`, thread_pointer, kernel_pointer and cause if the CPU has them. For --task-name,
//      first_general and task_registers.
//    - IsaInfo: leave_trap; then trap_entries if a trap saves the pc in a register, trap_hooks if
//      it pushes a frame, and banking if each mode has its own stack pointer.
//    - IsaTools.faults, and Arch.env if QEMU shows too few of the registers.
// 4. The direct sampler: Arch.fields. The kvm sampler: Arch.kvm.
// 5. Annotation: the disassembler's members of IsaTools. lock_use and may_be_vector let a report
//    tell where pausing the guest has displaced samples.
// 6. Modules and symbol maps.
//    - ElfMachine.relocations, and IsaInfo.patched_branch_bytes if kernels rewrite their calls.
//    - The members of IsaTools that find where functions start, to place a file without code.
// 7. Faster instruction counts: IsaInfo.cannot_fault.
// 8. -e calls: IsaInfo.env_offset and the members after it, and Instruction.keeps_pointer.
typedef struct Arch {
    const char *name;         // as in qemu-system-NAME, and in recordings
    const char *gdb_name;     // target.xml's <architecture>
    uint16_t elf_machines[2]; // the code that it can run, its own first; 0 for none
    Endian endian;
    unsigned word_bytes;
    Isa isa; // its widest encoding
    const RegisterName *registers;
    unsigned register_count;
    uint32_t halt_codes[4]; // instructions that wait for an interrupt, as little-endian numbers
    // False if the pc is missing.
    bool (*interpret)(const RawRegisters *raw, CpuState *state);
    // Walks the page tables in `physical`. Called only when the MMU is enabled.
    bool (*translate)(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);

    // The table of other CPUs that the same QEMU emulates, which lack the register so named.
    const struct Arch *narrower;
    const char *own_register;
    // Corrects a state whose registers did not tell the privilege. May be NULL.
    void (*infer_privilege)(const RawRegisters *raw, Memory *physical, CpuState *state);
    // Under page-table isolation a program runs on tables that lack the kernel. If that is proved,
    // this puts the kernel's twin of them, which maps both, into `mmu` and `space`. May be NULL.
    void (*undo_isolation)(Memory *physical, CpuState *state);
    unsigned first_general; // in `registers`; the general ones follow in their encoding's order
    TaskRegister task_registers[4];  // the last has no name
    const struct CpuEnvOps *env;     // see cpu_env.h; NULL if QEMU shows every register
    const struct FieldTable *fields; // see field_table.h; NULL if there is no direct sampler
    const struct KvmOps *kvm;        // see kvm_ops.h; NULL if there is no kvm sampler
    KvmLimits kvm_limits;
    // QEMU 7.1 to 8.2 show a plugin no registers. This sets `isa`, and `user` if the flag says so,
    // from the CPU_ENV_BYTES of their env. `memo` is 0 at the first call, which is at a reset.
    void (*read_old_env)(const uint8_t *env, unsigned *memo, CpuState *state);
    bool old_env_tells_user;
    const char *microcontrollers; // how QEMU's names of such CPU models begin; or NULL
    bool opaque;                  // it has no port: see arch_for_target()
} Arch;

// NULL if there is none.
const Arch *arch_by_name(const char *name);
const Arch *arch_by_gdb_name(const char *gdb_name);

// For qemu-system-NAME. If that has no port, the result is opaque, and serves only for the plugin's
// flat profile and its instruction counts. It lives for good.
const Arch *arch_for_target(const char *name);

// Whether the CPU can run the code of this ELF machine; 0 stands for any.
bool arch_runs(const Arch *arch, unsigned machine);

// Arch.undo_isolation, for any CPU and state.
void arch_undo_isolation(const Arch *arch, Memory *physical, CpuState *state);

// Every architecture, then NULL.
extern const Arch *const arch_all[];
