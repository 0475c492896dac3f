// A Cortex-M enters a handler as if by a call. It pushes the registers that a call may change, and
// puts a code, EXC_RETURN, in place of the return address. The code says on which stack that frame
// lies, and how long it is.
#include "arch/arm/arm_isa.h"
#include "unwind/step.h"

// The bits of EXC_RETURN. Before Armv8-M, those about security always read as for a secure trap.
#define CODE_MASK 0xffffff82U // a reserved bit tells it from the link register at reset
#define CODE_VALUE 0xffffff80U
#define CODE_SECURE_HANDLER (1U << 0)
#define CODE_PROCESS_STACK (1U << 2)
#define CODE_THREAD_MODE (1U << 3)
#define CODE_BASIC_FRAME (1U << 4)
#define CODE_NO_CALLEE_SAVED (1U << 5)
#define CODE_SECURE_STACK (1U << 6)

#define XPSR_EXCEPTION 0x1ffU
#define XPSR_PADDED (1U << 9)
#define XPSR_THUMB (1U << 24)

// s0 to s15, FPSCR and a reserved word.
#define FLOATING_POINT_BYTES 72
#define HIGH_FLOAT_BYTES 64
// A signature, a reserved word, and r4 to r11.
#define CALLEE_SAVED_BYTES 40

typedef struct {
    uint32_t low[4];
    uint32_t r12, lr, pc, xpsr;
} BasicFrame;

static uint64_t mode_of(const WalkPoint *point)
{
    Register mode = REG_GENERAL + ARM_MODE;
    return isa_info(point->isa)->banking && step_knows(point, mode) ? point->registers[mode] : 0;
}

static bool is_m_profile(const WalkPoint *point)
{
    return mode_of(point) >= ARM_MODE_M_PRIVILEGED;
}

static bool is_return_code(const WalkPoint *point, uint64_t return_address)
{
    return (return_address & CODE_MASK) == CODE_VALUE && is_m_profile(point);
}

// A pc lacks the lowest bit.
static uint64_t code_in_pc(uint64_t pc)
{
    return pc & CODE_SECURE_STACK ? pc | CODE_SECURE_HANDLER : pc;
}

// A context switch restores s16 to s31 only for a thread whose frame is a long one; with
// RULE_RESTORES_FLOATS the handler's rule has taken that for granted.
static StepResult unstack(WalkPoint *point, uint64_t code, uint32_t rule_flags, Memory *stack)
{
    bool thread = code & CODE_THREAD_MODE;
    Register pointer = thread && (code & CODE_PROCESS_STACK) ? REG_TRAP_SP : REG_SP;
    // The other security state has stack pointers of its own.
    if (!step_knows(point, pointer) || !(code & CODE_SECURE_STACK) != !(code & CODE_SECURE_HANDLER))
        return STEP_UNKNOWN_REGISTER;
    uint64_t sp =
        point->registers[pointer] + (code & CODE_NO_CALLEE_SAVED ? 0 : CALLEE_SAVED_BYTES);
    if ((rule_flags & RULE_RESTORES_FLOATS) && (code & CODE_BASIC_FRAME) && pointer == REG_TRAP_SP)
        sp -= HIGH_FLOAT_BYTES;
    BasicFrame frame;
    if (memory_read(stack, sp, &frame, sizeof frame) != sizeof frame)
        return STEP_UNREADABLE;
    if (!(frame.xpsr & XPSR_THUMB) || thread != !(frame.xpsr & XPSR_EXCEPTION))
        return STEP_FALSE_TRAP;
    sp += sizeof frame + (code & CODE_BASIC_FRAME ? 0 : FLOATING_POINT_BYTES) +
          (frame.xpsr & XPSR_PADDED ? 4 : 0);
    point->pc = frame.pc & ~1U;
    point->isa = ISA_THUMB;
    point->flags = thread && mode_of(point) == ARM_MODE_M_UNPRIVILEGED ? FRAME_USER : 0;
    for (unsigned i = 0; i < sizeof frame.low / sizeof *frame.low; i++)
        step_set(point, REG_GENERAL + i, frame.low[i]);
    step_set(point, REG_GENERAL + 12, frame.r12);
    step_set(point, REG_LR, frame.lr);
    step_set(point, REG_SP, sp);
    return STEP_DONE;
}

const TrapHooks cortex_m_trap_hooks = {
    .calls_handlers = is_m_profile,
    .is_return_code = is_return_code,
    .code_in_pc = code_in_pc,
    .unstack = unstack,
};
