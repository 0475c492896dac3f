// Numbers the distinct locations and stacks of a recording in the order in which they are first
// seen. Stacks form a prefix tree from the outermost frame, so they share their callers.
#pragma once

#include "base/sample.h"

typedef struct StackTree StackTree;

// Stacks have ids from 1; 0 is the empty stack.
typedef struct {
    uint32_t caller;   // the id of the stack without its innermost frame
    uint32_t location; // the number of that frame, from 0
    StackEnd end;
} StackNode;

StackTree *stack_tree_new(void);
void stack_tree_free(StackTree *tree);

// From now on, a frame in this floating page counts as lying at the page's own address.
void stack_tree_pin_page(StackTree *tree, const CodePage *page);

// The id of the sample's stack. Its vCPU is below FORMAT_MAX_CPUS. To bound its memory the tree
// forgets its stacks now and then, and one that comes again then gets another id.
uint32_t stack_tree_intern(StackTree *tree, const Sample *sample);

// The highest id so far.
uint32_t stack_tree_last_id(const StackTree *tree);
// For an id that the latest stack_tree_intern() has added.
const StackNode *stack_tree_node(const StackTree *tree, uint32_t id);

uint32_t stack_tree_location_count(const StackTree *tree);
Frame stack_tree_location(const StackTree *tree, uint32_t location);
