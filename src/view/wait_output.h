// The report of --off-cpu: each thread's waits, by their stacks.
#pragma once

#include "view/display_names.h"
#include "view/json_writer.h"

// At most `limit` threads, each with its longest places; with 0, all of both.
void wait_text(const Selection *selection, const DisplayNames *names, uint32_t limit, GString *out);
void wait_json(const Selection *selection, uint32_t limit, json_object *array);
