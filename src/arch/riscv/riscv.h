// RISC-V, in both widths.
#pragma once

#include "arch/fault.h"
#include "arch/isa.h"

extern const Arch arch_riscv32;
extern const Arch arch_riscv64;
extern const IsaInfo isa_rv32;
extern const IsaInfo isa_rv64;
extern const struct FieldTable fields_riscv32, fields_riscv64;
extern const FaultTable faults_riscv;

enum {
    RISCV_RA = 1,
    RISCV_SP = 2,
    RISCV_T0 = 5,
    RISCV_FP = 8,
};

// Mmu.format.
enum {
    RISCV_PAGING_UNKNOWN, // a hypervisor's two stages, or a mode yet to be defined
    RISCV_PAGING_SV32,
    RISCV_PAGING_SV39,
    RISCV_PAGING_SV48,
    RISCV_PAGING_SV57,
};

#define RISCV_PAGE_EXECUTABLE 0x08U
#define RISCV_PAGE_USER 0x10U

// mret and sret look at different fields of the status. The decoder adds this reserved bit to the
// status that mret uses.
#define RISCV_STATUS_FOR_MRET 4

// The page-table entry that maps `address`, or 0.
uint64_t riscv_find_page(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);
bool riscv_translate(const Mmu *mmu, Memory *physical, uint64_t address, uint64_t *translated);
bool riscv_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                  Instruction *instruction);
