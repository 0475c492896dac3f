// Holds a sampled stack against the shadow stack of the same moment. The two have nothing in common
// but the decoder: one reads memory by unwind rules, and the other has watched the calls.
#pragma once

#include "sampler/stack.h"

// A constant text: it begins with "agrees", or tells how they differ. The shadow stack is
// given from before and after it has seen the block at whose start the sample was taken.
const char *witness_judge(const Stack *sampled, const Stack *before, const Stack *after);
