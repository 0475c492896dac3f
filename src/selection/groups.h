// For --group: a frame at the root of each stack, named after the sample's process or thread.
#pragma once

#include "selection/selection.h"

// Adds the groups as functions, and replaces the frames with a copy of the selected stacks under
// each group. The new frames have their own weights, but no totals and no links to their callees.
void groups_split_frames(Selection *selection);

// What stands for a thread when recordings are compared: "process/thread", by plain names, or the
// thread's alone where that says as much. The caller frees it.
char *groups_plain_thread_name(const Tasks *tasks, const Task *thread);
