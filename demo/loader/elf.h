/* The parts of the ELF64 format that loading a position-independent kernel takes. */
#pragma once

#include <stdint.h>

#define ELF_MAGIC 0x464c457f
#define ELF_TYPE_PIE 3
#define ELF_MACHINE_X86_64 62
#define ELF_SEGMENT_LOAD 1
#define ELF_SEGMENT_DYNAMIC 2
#define ELF_SEGMENT_WRITABLE 2
#define ELF_DYNAMIC_RELA 7
#define ELF_DYNAMIC_RELA_SIZE 8
#define ELF_RELOCATION_RELATIVE 8

struct elf_header {
    uint32_t magic;
    uint8_t identity[12];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments_offset, sections_offset;
    uint32_t flags;
    uint16_t header_size, segment_size, segment_count;
};

struct elf_segment {
    uint32_t type, flags;
    uint64_t offset, address, physical_address, file_size, memory_size, alignment;
};

struct elf_dynamic {
    uint64_t tag, value;
};

struct elf_relocation {
    uint64_t address, type, addend;
};
