// Where the direct sampler looks for x86's registers.
#include "arch/field_table.h"
#include "arch/x86/x86.h"

#define ARITHMETIC_FLAGS 0xcd5
#define EFER_BITS UINT64_C(0xfd01)
#define EFER_LONG_ACTIVE 0x400

#define FIRST_EIGHT "RAX|EAX RCX|ECX RDX|EDX RBX|EBX RSP|ESP RBP|EBP RSI|ESI RDI|EDI"

// clang-format off
#define FIELDS(general) {                                                                   \
    GENERAL_FIELD(general),                                                                 \
    {"RIP|EIP", PICK_NEAREST, NEED_ALWAYS, FIELD_GENERAL, 512},                             \
    {"CR0 - CR2 CR3 CR4", PICK_ONLY, NEED_ALWAYS, FIELD_SECOND, 1024},                      \
    {"RFL|EFL", PICK_NEAREST, NEED_ALWAYS, FIELD_SECOND, 64, 4, .loose = ARITHMETIC_FLAGS}, \
    {"ES CS SS DS FS GS", PICK_ONLY, NEED_ALWAYS, FIELD_SECOND, 1024, .segments = true},    \
    {"EFER", PICK_WATCHED, NEED_MODE, FIELD_THIRD, 256, 8, .impossible = ~EFER_BITS,        \
     .enabling = EFER_LONG_ACTIVE},                                                         \
    HALTED_FIELD,                                                                           \
    {0},                                                                                    \
}
// clang-format on

static const FieldSpec specs_32[] = FIELDS(FIRST_EIGHT);
static const FieldSpec specs_64[] = FIELDS(FIRST_EIGHT " R8 R9 R10 R11 R12 R13 R14 R15");

const FieldTable fields_i386 = {specs_32, .fresh_since = {7, 2}};
const FieldTable fields_x86_64 = {specs_64, .fresh_since = {7, 2}};
