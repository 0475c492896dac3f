// 32-bit Arm's two encodings, and the operations that both of them spell.
#pragma once

#include "arch/isa.h"

enum {
    ARM_R7 = 7,
    ARM_FP = 11,
    ARM_SP = 13,
    ARM_LR = 14,
    ARM_PC = 15,
    // The numbers that the encodings leave free stand for the state of the CPU's modes.
    ARM_BANKED = 16,         // sp and lr of each followed bank
    ARM_LEFT = 28,           // sp and lr as code left its first mode, whichever that was
    ARM_MODE = 30,           // the status register's mode bits, or one of ARM_MODE_M_*
    ARM_SAVED_STATUSES = 31, // the mode and Thumb bits of each followed bank's SPSR but the first
};

// User and system, supervisor, abort, undefined, IRQ, FIQ.
#define ARM_FOLLOWED_BANKS 6
#define ARM_SAVED_STATUS_BITS 6

// The M profile has no such modes. These tell the privilege of its threads.
enum {
    ARM_MODE_M_PRIVILEGED = 0x100,
    ARM_MODE_M_UNPRIVILEGED
};

#define ARM_ALWAYS 14 // as a condition

extern const IsaInfo isa_arm;
extern const IsaInfo isa_thumb;
extern const struct TrapHooks cortex_m_trap_hooks;

bool arm_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address, Instruction *out);
bool thumb_decode(Isa isa, const uint8_t *code, size_t size, uint64_t address, Instruction *out);
uint64_t arm_skip_conditional(Memory *code, uint64_t address);
uint64_t thumb_skip_conditional(Memory *code, uint64_t address);

static inline unsigned arm_field(uint32_t code, unsigned lowest, unsigned width)
{
    return instruction_field(code, lowest, width);
}

static inline bool arm_bit(uint32_t code, unsigned index)
{
    return code >> index & 1;
}

// A load or store of one register, or of two words.
typedef struct {
    bool loads;
    unsigned bytes; // of each register
    unsigned value;
    bool pair;
    unsigned second;
    unsigned base;
    unsigned offset;
    bool offset_unknown;
    bool adds;
    bool before; // the offset applies to this access
    bool writes_back;
} ArmTransfer;

// These take the encoding's register numbers; writing the pc changes the flow.
void arm_set(Instruction *out, unsigned value, unsigned base, int64_t offset);
void arm_clobber(Instruction *out, unsigned value);
void arm_combine(Instruction *out, EffectKind kind, unsigned value, unsigned base, unsigned other);
void arm_transfer(Instruction *out, ArmTransfer transfer);
void arm_branch(Instruction *out, Flow flow, uint64_t target);

// These take a 32-bit instruction, whose fields lie alike in both encodings.
void arm_transfer_multiple(Instruction *out, uint32_t code);
void arm_coprocessor(Instruction *out, uint32_t code);
void arm_vector_transfer(Instruction *out, uint32_t code);

void arm_hint(Instruction *out, unsigned number);
// `mode` is 0 if that stays.
void arm_change_state(Instruction *out, bool enables, unsigned mode);
void arm_load_literal(Instruction *out, unsigned value, uint64_t address);
void arm_move_top(Instruction *out, unsigned value, unsigned half);
void arm_write_status(Instruction *out, bool saved, unsigned source);

// Makes a write to the pc a return from a trap.
void arm_return_from_trap(Instruction *out);
// srs, which saves lr and the status on the stack of `mode`, and rfe.
void arm_save_to_stack(Instruction *out, unsigned mode, int offset, int write_back);
void arm_return_from_stack(Instruction *out, unsigned base, int offset, int write_back);
