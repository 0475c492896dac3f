// What holds for all of a block that QEMU is translating, and the page in which it lies.
#pragma once

#include "arch/isa.h"
#include "qemu_api.h"
#include "registers.h"
#include "unwind/code_cache.h"

#define KNOWN_PAGES 4096

// QEMU translates code anew for each privilege and encoding.
typedef struct {
    CpuState state;
    const IsaInfo *info;  // of state.isa
    bool may_be_narrower; // the code may be that of Arch.narrower instead
} BlockSetting;

// `registers` are those of the vCPU in this thread, or NULL. Without them the encoding is a guess.
BlockSetting block_setting_read(const Arch *arch, RegisterReader *registers, QemuBlock *block);

// Whether it waits for an interrupt. QEMU then leaves the block, though on RISC-V it translates on.
bool instruction_halts(const Arch *arch, const QemuInstruction *instruction);

// NULL unless the whole page can be read around it.
const uint8_t *block_page_in_host(const QemuInstruction *instruction);

// The pages that were found lately. It serves one CodeCache, and starts as zeros.
typedef struct {
    struct {
        const uint8_t *host;
        bool user;
        uint32_t id;
    } pages[KNOWN_PAGES];
} KnownPages;

// The id of the page in which `size` bytes of code begin with that instruction, or 0. Data that
// changes beside the code makes no new page.
uint32_t block_page_find(KnownPages *known, CodeCache *code_cache, const BlockSetting *setting,
                         const QemuInstruction *first, size_t size);
