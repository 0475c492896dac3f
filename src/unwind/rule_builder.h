// Works out the rule of an address, from the best evidence there is, and keeps it in the code
// cache.
#pragma once

#include "placement/image_set.h"
#include "unwind/code_cache.h"

typedef enum {
    CALL_GRAPH_AUTO,
    CALL_GRAPH_FP,
    CALL_GRAPH_DWARF,
    CALL_GRAPH_ORC,
    CALL_GRAPH_NONE,
    CALL_GRAPH_COUNT,
} CallGraph;

// As --call-graph spells them.
extern const char *const call_graph_names[CALL_GRAPH_COUNT];

typedef struct RuleBuilder RuleBuilder;

// Both are borrowed.
RuleBuilder *rule_builder_new(CodeCache *code_cache, ImageSet *images, CallGraph method);
void rule_builder_free(RuleBuilder *builder);

// Fails if the method is one kind of table and no file has it. Appends a sentence to `notes` for
// each table that was refused.
bool rule_builder_check(RuleBuilder *builder, GPtrArray *notes, GError **error);

// The frame's page must be known to the images. `guest` supplies code that no file holds, and may
// be NULL. `vector` is as in CpuState. The result lasts until the next call.
const Rule *rule_builder_find(RuleBuilder *builder, const Frame *frame, RuleRank rank,
                              Memory *guest, uint64_t vector);

// Drops the rules, if code has been placed since they were made.
void rule_builder_refresh(RuleBuilder *builder);
