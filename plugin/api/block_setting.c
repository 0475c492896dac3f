#include "block_setting.h"

#include "channel/count_channel.h"

// The CPU's widest encoding, unless the block's instructions only fit the one it interworks with.
static Isa guess_isa(const Arch *arch, QemuBlock *block)
{
    const IsaInfo *info = isa_info(arch->isa);
    bool other_fits = info->interworks;
    for (size_t i = 0; info->interworks && i < qemu.block_length(block); i++) {
        const QemuInstruction *instruction = qemu.block_instruction(block, i);
        uint64_t address = qemu.instruction_address(instruction);
        uint8_t code[INSTRUCTION_MAX_BYTES];
        size_t size = qemu.instruction_bytes(instruction, code, sizeof code);
        Instruction other;
        if (size % info->alignment || address % info->alignment)
            return info->other_isa;
        other_fits &=
            isa_decode(info->other_isa, code, size, address, &other) && other.length == size;
    }
    return other_fits ? info->other_isa : arch->isa;
}

BlockSetting block_setting_read(const Arch *arch, RegisterReader *registers, QemuBlock *block)
{
    BlockSetting setting = {0};
    CpuState *state = &setting.state;
    if (qemu.api < COUNT_PRIVILEGE_API || !registers ||
        !register_reader_read(registers, arch, state))
        *state =
            (CpuState){.isa = guess_isa(arch, block), .mmu.enabled = true, .maybe_stale = true};
    setting.may_be_narrower =
        arch->narrower && state->isa == arch->isa && state->maybe_stale &&
        qemu.instruction_address(qemu.block_instruction(block, 0)) <= UINT32_MAX;
    setting.info = isa_info(state->isa);
    return setting;
}

const uint8_t *block_page_in_host(const QemuInstruction *instruction)
{
    const uint8_t *host = qemu.instruction_in_host(instruction);
    uint32_t offset = PAGE_OFFSET(qemu.instruction_address(instruction));
    return host && PAGE_OFFSET((uintptr_t)host) == offset ? host - offset : NULL;
}

uint32_t block_page_find(KnownPages *known, CodeCache *code_cache, const BlockSetting *setting,
                         const QemuInstruction *first, size_t size)
{
    const uint8_t *host = block_page_in_host(first);
    if (!host)
        return 0;
    const CpuState *state = &setting->state;
    uint64_t address = qemu.instruction_address(first);
    uint32_t offset = PAGE_OFFSET(address);
    typeof(&known->pages[0]) slot = &known->pages[(uintptr_t)host / PAGE_BYTES % KNOWN_PAGES];
    if (slot->host == host && slot->user == state->user &&
        code_cache_page_holds(code_cache, slot->id, address, host + offset,
                              MIN(size, PAGE_BYTES - offset)))
        return slot->id;
    uint8_t bytes[PAGE_BYTES];
    memcpy(bytes, host, PAGE_BYTES);
    CodePage page = {.first_pc = offset,
                     .isa = state->isa,
                     .user = state->user,
                     .paged = state->mmu.enabled,
                     .address = PAGE_START(address),
                     .space = state->user ? state->space : 0,
                     .bytes = bytes};
    *slot = (typeof(*slot)){host, state->user, code_cache_add_page(code_cache, &page)};
    return slot->id;
}

bool instruction_halts(const Arch *arch, const QemuInstruction *instruction)
{
    uint32_t code = 0;
    if (qemu.instruction_size(instruction) > sizeof code)
        return false;
    qemu.instruction_bytes(instruction, &code, sizeof code);
    for (size_t i = 0; i < G_N_ELEMENTS(arch->halt_codes); i++) {
        if (code && code == arch->halt_codes[i])
            return true;
    }
    return false;
}
