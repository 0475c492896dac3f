// One constant table per instruction encoding: how to decode it, and how its calls use the stack.
#pragma once

#include "arch/arch.h"
#include "arch/instruction.h"

// The code that a return leads to.
typedef struct {
    uint64_t pc;
    uint64_t code_base;
    Isa isa;
    bool user;
    bool uses_trap_sp; // its stack pointer is REG_TRAP_SP rather than REG_SP
    uint64_t callee;   // the pc that it is returned to from
} Resumption;

// For a CPU whose modes each have a stack pointer and a link register of their own. A bank is two
// consecutive machine registers that hold those while another mode runs.
typedef struct {
    uint8_t mode;                       // the machine register that holds the current mode
    uint8_t left_bank;                  // stands for the bank of the mode in which some code began
    uint32_t mode_bits;                 // of a trap's saved status
    unsigned (*bank_of)(uint64_t mode); // MACHINE_UNKNOWN if it is not followed
    uint8_t statuses; // the machine register that holds what each mode's latest trap saved
    uint64_t (*status_of)(uint64_t statuses, unsigned bank); // 0 if that bank has none
} Banking;

// Where traps enter, given CpuState.vector.
typedef struct {
    uint64_t first;
    unsigned count;
    unsigned stride;
} TrapEntries;

typedef struct {
    unsigned word_bytes;
    unsigned alignment; // of instructions
    bool calls_push;    // the return address, rather than leave it in REG_LR
    bool pops_pc;       // a return may pop several registers, the last of which is the pc
    // The machine register of each Register that has a role, or MACHINE_UNKNOWN.
    uint8_t machine[REG_GENERAL];
    unsigned general_count; // of the registers that instructions name
    uint32_t kept_by_calls; // a bit per general register

    // The usual frame record, relative to the register that points at it.
    Register record_register;
    int record_link;
    int record_return;
    int record_caller_sp; // -1 if the record does not tell

    // `size` may be short of INSTRUCTION_MAX_BYTES. False if the bytes are no instruction.
    bool (*decode)(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                   Instruction *instruction);
    // Where any instruction can be conditional: the end of the run from `address` that shares one
    // condition, or `address` if there is none. May be NULL.
    uint64_t (*skip_conditional)(Memory *code, uint64_t address);
    // Turns a saved return address into an address and an encoding. May be NULL.
    void (*clean_return)(Resumption *resumption);
    // Applies the status that a trap saved. False if no trap saves such a status.
    bool (*leave_trap)(uint64_t status, Resumption *resumption);
    // NULL unless a trap leaves the pc and status in registers, and the others as they were.
    TrapEntries (*trap_entries)(uint64_t vector);
    // Where gates share a stub, each pushes its number first, by custom so many words below the pc.
    unsigned gate_number_word;
    const Banking *banking; // may be NULL
    bool interworks;        // it calls, and is called by, code in the encoding `other_isa`
    Isa other_isa;
    uint8_t address_tag; // the bits that a pointer to its code has set, such as Thumb's bit 0
    bool segmented;      // a branch's target depends on the code segment
    const struct TrapHooks *trap_hooks; // see unwind/step.h; may be NULL

    // The machine register of each DWARF register number; NULL if they are numbered alike.
    const uint8_t *dwarf_registers;
    unsigned dwarf_return_column; // if calls push; 0 if there is no CFI for the encoding

    // If `original` begins a branch that kernels patch, and `patched` can begin what they put in
    // its place: the branch's length. Otherwise 0. May be NULL.
    size_t (*patched_branch_bytes)(const uint8_t *original, size_t size, uint8_t patched);

    // The rest is for counting instructions, and may be zero.
    // True only if, once begun, the instruction is sure to reach the next one of its block, as
    // arithmetic on registers is. It must hold for `other_isa` too, which may be mistaken for this.
    bool (*cannot_fault)(const uint8_t *code, size_t size);
    // Whether the instruction repeats itself, so that QEMU enters it more than once.
    bool (*repeats)(const uint8_t *code, size_t size);
    // Whether such an instruction may end at `end`, before which `known` bytes can be read.
    bool (*may_follow_repeat)(const uint8_t *end, size_t known);
    // QEMU 7.2 may list an instruction that starts within so many bytes of a page's end in a block
    // that then leaves it out.
    unsigned page_end_bytes;

    // And this is for the shadow stack. QEMU's env has the general registers from this offset on,
    // so many bytes apart; with a stride of 0, a word of the Arch apart.
    unsigned env_offset;
    unsigned env_stride;
    bool traps_share_entry; // interrupts may enter where faults do
    // The registers that QEMU shows do not tell this encoding from `narrower_isa`.
    bool may_be_narrower;
    Isa narrower_isa;
} IsaInfo;

const IsaInfo *isa_info(Isa isa);

// The Register that holds a machine register, or REG_COUNT if none does.
Register isa_register(const IsaInfo *info, unsigned machine);

// The reverse: MACHINE_UNKNOWN for a Register that the encoding does not use.
unsigned isa_machine_register(const IsaInfo *info, Register reg);

// Clears `instruction` first.
bool isa_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address,
                Instruction *instruction);

// Decodes the instruction at `address` in `code`.
bool isa_decode_at(Isa isa, Memory *code, uint64_t address, Instruction *instruction);

// Finds an instruction with this flow that ends just before `address`, the longest if several do.
bool isa_decode_before(Isa isa, Memory *code, uint64_t address, Flow flow,
                       Instruction *instruction);

// Whether an instruction with this flow ends just before `address`.
bool isa_preceded_by(Isa isa, Memory *code, uint64_t address, Flow flow);
