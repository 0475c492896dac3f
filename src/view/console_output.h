// The report of --console: the guest's lines, and what it did from each to the next.
#pragma once

#include "view/display_names.h"
#include "view/json_writer.h"

static inline bool console_shows(const Selection *selection, uint32_t line)
{
    return !selection->filter->without_console &&
           filter_has_time(selection->filter, selection->profile->console[line].time_ns);
}

// With a limit, only the lines that the longest gaps follow.
void console_text(const Selection *selection, const DisplayNames *names, uint32_t limit,
                  GString *out);
void console_json(const Selection *selection, uint32_t limit, json_object *array);
