// Gives each sample the labels that say whose it is, and which kind of trap it is in.
#pragma once

#include "sampler/gate_map.h"
#include "unwind/code_cache.h"

typedef struct Labeller Labeller;

// Both are borrowed. The code cache is told if a limit is reached. The labels live as long as the
// labeller.
Labeller *labeller_new(CodeCache *code_cache, GateMap *gates);
void labeller_free(Labeller *labeller);

const LabelSet *labeller_label(Labeller *labeller, uint32_t cpu, const Stack *stack);
