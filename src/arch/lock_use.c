#include "arch/lock_use.h"

#include <string.h>

#include "arch/x86/encoding.h"

static unsigned field(uint32_t word, unsigned low, unsigned bits)
{
    return (word >> low) & ((1U << bits) - 1);
}

static LockUse x86_move(const X86Encoding *encoding)
{
    bool on_stack = encoding->rm == X86_SP || encoding->rm == X86_BP;
    return encoding->in_memory && !on_stack ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
}

static LockUse x86_use(Isa isa, const uint8_t *code, size_t length)
{
    X86Encoding encoding;
    if (!x86_encoding_parse(isa, code, length, 0, &encoding) || encoding.vector)
        return LOCK_UNUSED;
    switch (encoding.map << 8 | encoding.opcode) {
    case 0x6c ... 0x6f: // ins, outs
    case 0xe4 ... 0xe7: // in, out
    case 0xec ... 0xef:
        return LOCK_TAKEN;
    case 0x120: // mov from and to a control register; cr8 belongs to the APIC
    case 0x122:
        return encoding.reg == 8 ? LOCK_TAKEN : LOCK_ENDS_BLOCK;
    case 0x88 ... 0x8b:
    case 0xc6 ... 0xc7:
    case 0x1b6 ... 0x1b7: // movzx
        return x86_move(&encoding);
    case 0xa0 ... 0xa3: // mov at an absolute address
        return LOCK_IF_NOT_RAM;
    case 0x8e:          // mov to a segment register
    case 0x90:          // pause
    case 0x9d:          // popf
    case 0xa4 ... 0xa7: // string instructions
    case 0xaa ... 0xaf:
    case 0xfb:            // sti
    case 0x100 ... 0x101: // invlpg, stac, clac and their kin
    case 0x130 ... 0x132: // wrmsr, rdtsc, rdmsr
        return LOCK_ENDS_BLOCK;
    default:
        return LOCK_UNUSED;
    }
}

// By a system register's CRn: the performance counters, the GIC and the generic timer.
static LockUse arm_system_register(unsigned crn)
{
    return crn == 9 || crn == 12 || crn == 14 ? LOCK_TAKEN : LOCK_ENDS_BLOCK;
}

static LockUse a64_use(uint32_t word)
{
    if ((word & 0xffd80000) == 0xd5180000) // mrs, msr
        return arm_system_register(field(word, 12, 4));
    if ((word & 0xffc00000) == 0xd5000000)
        return LOCK_ENDS_BLOCK;
    bool single_access = (word & 0x3e000000) == 0x38000000;
    return single_access && field(word, 5, 5) != 31 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
}

// Arm and Thumb encode these alike.
static LockUse coprocessor_use(uint32_t word)
{
    if ((word & 0x0f000f10) == 0x0e000f10) // mrc, mcr
        return arm_system_register(field(word, 16, 4));
    if ((word & 0x0fe00f00) == 0x0c400f00) // mrrc, mcrr
        return arm_system_register(field(word, 0, 4));
    return LOCK_UNUSED;
}

static LockUse arm_access(unsigned base)
{
    return base == 13 || base == 15 ? LOCK_UNUSED : LOCK_IF_NOT_RAM;
}

static LockUse arm_use(uint32_t word)
{
    if (field(word, 28, 4) == 15 || (word & 0x0db0f000) == 0x0120f000) // barriers, cps, msr
        return LOCK_ENDS_BLOCK;
    bool single_access = field(word, 25, 3) == 2 || (word & 0x0e000010) == 0x06000000;
    return single_access ? arm_access(field(word, 16, 4)) : coprocessor_use(word);
}

static LockUse thumb_use(uint32_t halves, size_t length)
{
    uint32_t first = halves & 0xffff;
    if ((first & 0xffe0) == 0xb660 || (first & 0xffc0) == 0xf380) // cps; msr, barriers
        return LOCK_ENDS_BLOCK;
    if (length == 2)
        return first >= 0x5000 && first < 0x9000 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
    if ((first & 0xfe00) == 0xf800)
        return arm_access(field(first, 0, 4));
    return first >> 12 == 0xe ? coprocessor_use(first << 16 | halves >> 16) : LOCK_UNUSED;
}

static LockUse riscv_use(uint32_t word, size_t length)
{
    if (length == 2) // c.lw, c.ld, c.sw, c.sd
        return (word & 0x4003) == 0x4000 ? LOCK_IF_NOT_RAM : LOCK_UNUSED;
    unsigned csr = field(word, 20, 12);
    switch (field(word, 0, 7)) {
    case 0x03:
    case 0x23:
        return field(word, 15, 5) == 2 ? LOCK_UNUSED : LOCK_IF_NOT_RAM;
    case 0x0f: // fences
        return LOCK_ENDS_BLOCK;
    case 0x73: // sip, stimecmp and mip change which interrupts are pending
        return field(word, 12, 3) && (csr == 0x144 || csr == 0x14d || csr == 0x344)
                   ? LOCK_TAKEN
                   : LOCK_ENDS_BLOCK;
    default:
        return LOCK_UNUSED;
    }
}

LockUse lock_use(Isa isa, const uint8_t *code, size_t length)
{
    uint32_t word = 0;
    memcpy(&word, code, length < sizeof word ? length : sizeof word);
    switch (isa) {
    case ISA_A64:
        return a64_use(word);
    case ISA_ARM:
        return arm_use(word);
    case ISA_THUMB:
        return thumb_use(word, length);
    case ISA_RV32:
    case ISA_RV64:
        return riscv_use(word, length);
    default:
        return x86_use(isa, code, length);
    }
}
