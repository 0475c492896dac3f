// x86, from real mode to long mode.
#pragma once

#include "arch/fault.h"
#include "arch/isa.h"

extern const Arch arch_x86_64;
extern const Arch arch_i386;
extern const IsaInfo isa_x86_16;
extern const IsaInfo isa_x86_32;
extern const IsaInfo isa_x86_64;
extern const struct TrapHooks x86_trap_hooks;
extern const struct FieldTable fields_i386, fields_x86_64;
extern const struct KvmOps x86_kvm_ops;
extern const FaultTable faults_x86;

// Mmu.format.
enum {
    X86_PAGING_32,
    X86_PAGING_32_PSE,
    X86_PAGING_PAE,
    X86_PAGING_4_LEVEL,
    X86_PAGING_5_LEVEL,
};

bool x86_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);
void x86_undo_isolation(Memory *physical, CpuState *state);
bool x86_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                Instruction *instruction);
bool x86_cannot_fault(const uint8_t *code, size_t size);
bool x86_repeats(const uint8_t *code, size_t size);
bool x86_may_follow_repeat(const uint8_t *end, size_t known);
size_t x86_patched_branch_bytes(const uint8_t *original, size_t size, uint8_t patched);
