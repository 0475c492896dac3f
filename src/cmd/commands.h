// The commands, each defined in a file of its own, and the table that finds them by name.
#pragma once

#include <stdio.h>

#include "cmd/common/command.h"

extern const Command command_report;
extern const Command command_annotate;
extern const Command command_diff;
extern const Command command_dump;
extern const Command command_export;
extern const Command command_help;
extern const Command command_html;
extern const Command command_latency;
extern const Command command_merge;
extern const Command command_qemu_args;
extern const Command command_qprofiler; // a program of its own, so not in the table
extern const Command command_record;
extern const Command command_symbolize;

typedef struct {
    const char *line;
    const char *remark; // or NULL
} Example;

// What `qprof --help` says, in its order. Each list ends with NULL.
extern const char commands_summary[];
extern const char *const commands_usage[];
extern const Command *const commands_all[];
extern const Example commands_examples[];

// Fails with ERROR_USAGE, suggesting the nearest name, if there is no such command.
const Command *commands_find(const char *name, GError **error);

void commands_print_help(FILE *out);
