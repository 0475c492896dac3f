// The callers that consistent samples have shown for a pc, with which to mend a torn one.
#pragma once

#include "sample/collector.h"
#include "unwind/call_check.h"

typedef struct Precedents Precedents;

// `check` is borrowed.
Precedents *precedents_new(CallCheck *check);
void precedents_free(Precedents *precedents);

void precedents_add(Precedents *precedents, const Stack *stack);

// Whether this very frame has been seen to have a caller of its own privilege.
bool precedents_show_caller(const Precedents *precedents, const Frame *frame);

// Gives a torn stack the callers on which all its precedents agree, if those are more than it has
// and contradict none that it has. It stays torn unless they agree to the end.
void precedents_mend(const Precedents *precedents, Stack *stack);
