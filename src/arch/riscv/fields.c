// Where the direct sampler looks for RISC-V's registers.
#include "arch/field_table.h"
#include "arch/riscv/riscv.h"

#define REACH 1536
#define STATUS_SUMMARY UINT64_C(0x8000000080000000)

// clang-format off
#define CSR(name) {name, PICK_AGREED, NEED_OPTIONAL, FIELD_SECOND, REACH}
#define FIELDS(paging_bit) {                                                                     \
    GENERAL_FIELD("x0/zero x1/ra x2/sp x3/gp x4/tp x5/t0 x6/t1 x7/t2 x8/s0 x9/s1 x10/a0 x11/a1 " \
                  "x12/a2 x13/a3 x14/a4 x15/a5 x16/a6 x17/a7 x18/s2 x19/s3 x20/s4 x21/s5 "       \
                  "x22/s6 x23/s7 x24/s8 x25/s9 x26/s10 x27/s11 x28/t3 x29/t4 x30/t5 x31/t6"),    \
    {"pc", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 8192},                                      \
    {"priv", PICK_WATCHED, NEED_PRIVILEGE, FIELD_SECOND, REACH, 1, .part = 3,                    \
     .impossible = ~UINT64_C(3)},                                                                \
    {"satp", PICK_WATCHED, NEED_TRANSLATION, FIELD_SECOND, REACH,                                \
     .enabling = UINT64_C(1) << (paging_bit), .impossible = UINT64_C(1) << 62},                  \
    {"mstatus", PICK_AGREED, NEED_OPTIONAL, FIELD_SECOND, REACH, .loose = STATUS_SUMMARY},       \
    {"mie", PICK_WATCHED, NEED_OPTIONAL, FIELD_SECOND, REACH, .impossible = ~UINT64_C(0x3eee)},  \
    {"V", PICK_AGREED, NEED_TRANSLATION, FIELD_SECOND, REACH, 1},                                \
    CSR("sepc"), CSR("mepc"), CSR("sscratch"), CSR("mscratch"), CSR("scause"), CSR("mcause"),    \
    HALTED_FIELD,                                                                                \
    {0},                                                                                         \
}
// clang-format on

static const FieldSpec specs_32[] = FIELDS(31);
static const FieldSpec specs_64[] = FIELDS(63);

const FieldTable fields_riscv32 = {specs_32, .wants_gdb = true, .fresh_since = {8, 1}};
const FieldTable fields_riscv64 = {specs_64, .wants_gdb = true, .fresh_since = {8, 1}};
