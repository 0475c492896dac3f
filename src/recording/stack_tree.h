// Numbers the distinct locations and stacks of a recording in the order in which they are first
// seen. Stacks form a prefix tree from the outermost frame, so they share their callers.
#pragma once

#include "base/sample.h"

typedef struct StackTree StackTree;

typedef struct {
    Frame frame;
    uint32_t id;       // from 1; 0 is the empty stack
    uint32_t caller;   // the id of the stack without `frame`
    uint32_t location; // the number of `frame`, from 0
    StackEnd end;
} StackNode;

StackTree *stack_tree_new(void);
void stack_tree_free(StackTree *tree);

// The id of the sample's stack. Its vCPU is below FORMAT_MAX_CPUS.
uint32_t stack_tree_intern(StackTree *tree, const Sample *sample);

// The highest id so far.
uint32_t stack_tree_last_id(const StackTree *tree);
const StackNode *stack_tree_node(const StackTree *tree, uint32_t id);

uint32_t stack_tree_location_count(const StackTree *tree);
Frame stack_tree_location(const StackTree *tree, uint32_t location);
