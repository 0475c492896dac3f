#include "merge/merge.h"

#include <string.h>

#include "cmd/commands.h"
#include "recording/output.h"

typedef struct {
    char *output;
} MergeFlags;

static const Option merge_options[] = {
    {"output", 'o', OPTION_FIELD(MergeFlags, output), "FILE",
     "The merged recording; an old one becomes FILE.old", PATH_OF_FILE},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Merging", merge_options},
    {NULL},
};

static bool run_merge(Invocation *call, GError **error)
{
    const MergeFlags *flags = call->flags;
    int first = call->argc > 1 && strcmp(call->argv[1], "--") == 0 ? 2 : 1;
    if (!flags->output || call->argc <= first)
        return error_set(error, ERROR_USAGE,
                         "name the result and the recordings: qprof merge -o OUT FILE...");
    if (!output_check_path(flags->output, error))
        return false;
    int count = call->argc - first;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) pieces =
        merge_recordings(call->argv + first, count, call->command_line, warnings, error);
    if (!pieces)
        return false;
    for (guint i = 0; i < warnings->len; i++)
        command_warn("%s", (const char *)warnings->pdata[i]);
    // The old file may be one of the parts, so only a whole recording may replace it.
    if (!output_save(flags->output, pieces, error))
        return false;
    command_note("wrote %s, from %d recording%s", flags->output, count, count == 1 ? "" : "s");
    return true;
}

const Command command_merge = {
    .name = "merge",
    .summary = "Join several recordings into one",
    .operands = "RECORDING...",
    .example = "qprof merge -o all.data run1.data run2.data",
    .groups = groups,
    .flags_size = sizeof(MergeFlags),
    .run = run_merge,
};
