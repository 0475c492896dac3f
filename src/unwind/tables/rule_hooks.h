// The sources of rules that only some CPUs have. A port offers them as IsaTools.rule_hooks.
#pragma once

#include "arch/isa_tools.h"
#include "base/cursor.h"
#include "object/image.h"
#include "unwind/rules/scan.h"

typedef struct {
    Cursor addresses;      // .orc_unwind_ip
    uint64_t addresses_at; // where that section is linked
    Cursor entries;        // .orc_unwind
    Cursor header;         // .orc_header; empty if there is none
} OrcSections;

typedef struct OrcTable OrcTable;

// Linux's ORC tables, whose entries differ from one CPU to another.
typedef struct {
    // Fails on damage or a layout that it does not know, with a clause such as "is damaged".
    OrcTable *(*read)(const OrcSections *sections, GError **error);
    void (*release)(OrcTable *table);
    // The rule at one of the file's addresses; RULE_NONE if there is none that can be followed.
    // Before 6.4, thunks bear the same mark as the outermost frame; it is believed if
    // `is_no_thunk`.
    Rule (*rule)(const OrcTable *table, uint64_t address, bool is_no_thunk);
} OrcReader;

// Each group may be NULL.
typedef struct RuleHooks {
    const OrcReader *orc;

    // A table that describes the bodies of functions, and is false in prologues and epilogues.
    // `address` is the file's own. False if there is no rule for it.
    bool (*has_body_table)(Image *image);
    bool (*body_rule)(Image *image, uint64_t address, Isa isa, Rule *rule);

    // Thunks that make an indirect jump by overwriting a return address, which unwind tables get
    // wrong. RULE_NONE unless the address is in one.
    Rule (*thunk_rule)(const ScanRequest *request);
    // Whether the address is that of a return which such a thunk may share with all other code,
    // and the rule if this time it is the thunk's jump.
    bool (*may_be_thunk_jump)(const ScanRequest *request);
    Rule (*thunk_jump_rule)(void);

    // Whether the function is a table of trap vectors, which no call has entered.
    bool (*is_vector_table)(const ScanRequest *request);
} RuleHooks;

// Never NULL. ISA_COUNT has no hooks.
static inline const RuleHooks *rule_hooks(Isa isa)
{
    static const RuleHooks none;
    const RuleHooks *hooks = isa < ISA_COUNT ? isa_tools(isa)->rule_hooks : NULL;
    return hooks ? hooks : &none;
}
