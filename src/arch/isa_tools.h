// What only qprof needs to know of an encoding, and of the ELF files that hold it. The plugin does
// not link these tables, so their functions may use any library. A pointer may be NULL unless its
// comment says otherwise.
#pragma once

#include "arch/fault.h"
#include "arch/isa.h"
#include "base/error.h"

typedef enum {
    RELOCATE_CODE, // never applied: its bytes are only left out of comparisons
    RELOCATE_SET,
    RELOCATE_SET_RELATIVE,
    RELOCATE_ADD,
    RELOCATE_SUBTRACT,
} RelocationAction;

typedef struct {
    uint16_t type;
    uint8_t bits; // that it writes
    uint8_t action;
} RelocationKind;

// A kind of file, told by its magic number.
typedef struct {
    uint32_t offset;
    const char *bytes;
    size_t size;
    const char *kind; // as in "it is a ..."
} FileMagic;

#define MAGIC(offset, bytes) offset, bytes, sizeof(bytes) - 1

struct ObjectFile;

typedef struct {
    uint16_t number;  // e_machine
    const char *name; // for messages; never NULL
    Isa isa_32;       // the usual encoding in a file of each class
    Isa isa_64;
    Isa other_isa;            // one more that a file may hold, or ISA_COUNT
    bool has_mapping_symbols; // $d marks data among the code
    bool has_unmarked_modes;  // a file may hold code for several modes, and does not say where
    uint8_t address_tags;     // the bits of a function's symbol that are no part of its address
    FileMagic
        boot_image; // Linux's for this CPU, which users mistake for its ELF file; may be zeros
    // Ends with type 0. A type that is not listed is taken for RELOCATE_CODE of 32 bits.
    const RelocationKind *relocations;
    // How many bytes before a relocated field a module loader may rewrite as well.
    size_t (*rewritten_before)(const uint8_t *code, uint64_t field);

    // For files without symbols. The first appends, as uint64_t, the starts of functions that are
    // listed in a table of this CPU's own. The second judges which of two encodings some code is
    // in; `before` is that of the code before it, or ISA_COUNT where a section begins.
    void (*add_listed_starts)(struct ObjectFile *file, GArray *starts);
    Isa (*isa_at)(const uint8_t *code, size_t size, uint64_t address, Isa before);
} ElfMachine;

// Constants that lie among the code.
typedef struct {
    uint64_t address;
    uint64_t size;
    uint64_t last_case; // if they are the table of a switch, its highest target; else 0
} InlineData;

// What an instruction has to do with QEMU's global lock, under TCG.
typedef enum {
    LOCK_UNUSED,
    LOCK_TAKEN,      // port I/O, or a register of a timer or an interrupt controller
    LOCK_IF_NOT_RAM, // a plain load or store off the stack, which may reach a device or fault
    LOCK_ENDS_BLOCK, // needs no lock, but QEMU may end a translated block with it
} LockUse;

typedef struct {
    const char *name;      // for messages; never NULL
    const ElfMachine *elf; // never NULL
    unsigned word_bytes;   // of an ELF file that holds it: 4 or 8
    char mapping_symbol;   // the letter after `$` that tells it from the machine's other encoding

    // Halting.
    unsigned masked_halt_bytes; // the length of a halt that a masked interrupt does not end, or 0
    bool firmware_parks_paged;  // firmware may leave a vCPU halted with paging on, as UEFI does
    bool powers_off_by_call;    // a vCPU goes offline in a call to firmware, such as PSCI's
    // Whether only the first vCPU ever runs from this pc, and any other waits there to be started.
    bool (*is_reset_vector)(uint64_t pc);

    // Stacks and traps.
    const struct RuleHooks *rule_hooks; // see unwind/tables/rule_hooks.h
    const FaultTable *faults;
    // Where a trap vector that loads its handler's address leads; 0 for other instructions.
    uint64_t (*vector_target)(Memory *code, uint64_t address);

    // The disassembler.
    const char *llvm_flags[2];
    const char *gnu_flag;
    const char *gnu_prefixes[3]; // of the cross tools that know it

    // Where pausing displaces samples. `code` holds one whole instruction.
    LockUse (*lock_use)(Isa isa, const uint8_t *code, size_t length);
    // Whether a trap may enter here, in the middle of a symbol. `first` is NULL if it is unknown.
    bool (*may_be_vector)(uint64_t address, const Instruction *first);

    // Where functions start.
    bool (*is_padding)(const uint8_t *code, unsigned length);
    bool zeros_decode; // zeros between functions would decode, and swallow the next one's start
    bool has_literal_pools; // constants lie among the code, so some of what is decoded is noise
    bool calls_may_jump;    // where branches are short, compilers use a call for a long one
    // Whether the two instructions at `address` are together a call or a jump to *target.
    bool (*far_target)(const uint8_t code[8], uint64_t address, uint64_t *target);
    // Whether the instruction reads such constants, in a way that no EFFECT_LITERAL tells.
    bool (*inline_data)(const uint8_t *code, size_t size, uint64_t address, InlineData *data);
} IsaTools;

const IsaTools *isa_tools(Isa isa);

// The encoding that a mapping symbol with this letter begins; ISA_COUNT if it names none.
Isa isa_of_mapping_symbol(int letter);

// NULL if no port runs such files.
const ElfMachine *elf_machine_find(unsigned number);

// The usual encoding in such a file; ISA_COUNT if no port runs it.
Isa elf_machine_isa(unsigned number, unsigned word_bytes);

// The address that a symbol's value, or a pointer to code, stands for in such a file.
uint64_t elf_machine_code_address(unsigned number, uint64_t pointer);

// Such as "x86-64", "mips" or "ELF machine 94". The caller frees it.
char *elf_machine_name(unsigned number);

// Fails unless qprof can read data of this byte order. `subject` is a file's path, or "the guest".
bool endian_check(Endian endian, const char *subject, GError **error);
