#include "cmd/commands.h"
#include "cmd/common/view_options.h"
#include "view/latency_output.h"

#define SLOWEST_CALLS 10

typedef struct {
    char *limit;
    ViewFlags view;
} LatencyFlags;

static const Option latency_options[] = {
    {"limit", 0, OPTION_FIELD(LatencyFlags, limit), "N",
     "List the N slowest calls; 0 for all that were kept (default: " G_STRINGIFY(
         SLOWEST_CALLS) ")"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Latency", latency_options},
    {"Viewing", view_options, offsetof(LatencyFlags, view),
     OPTION_CHOICES("metric", "off-cpu", "wall", "no-console")},
    {NULL},
};

static bool check_operands(const Invocation *call, int first, GError **error)
{
    if (call->argc <= first)
        return error_set(
            error, ERROR_USAGE,
            "name a function or a trap's entry; `qprof report` lists those that were called");
    return call->argc == first + 1 ||
           error_set(error, ERROR_USAGE,
                     "unexpected argument '%s': `qprof latency` shows one function, and takes the "
                     "recording with -i",
                     call->argv[first + 1]);
}

static bool run_latency(Invocation *call, GError **error)
{
    const LatencyFlags *flags = call->flags;
    int first = call->argc > 1 && g_str_equal(call->argv[1], "--") ? 2 : 1;
    guint64 limit = SLOWEST_CALLS;
    if (flags->limit && !g_ascii_string_to_unsigned(flags->limit, 10, 0, UINT32_MAX, &limit, NULL))
        return error_set(error, ERROR_USAGE, "--limit: '%s' is not a number of calls",
                         flags->limit);
    g_auto(View) view = {0};
    if (!check_operands(call, first, error) || !view_open(&view, &flags->view, error))
        return false;
    if (!profile_has_calls(view.profile))
        return error_set(error, ERROR_USAGE,
                         "%s does not tell one call from the next; record with -e calls",
                         view.profile->path);
    g_autoptr(Latency) latency = latency_new(view.selection, call->argv[first], error);
    if (!latency)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    (flags->view.json ? latency_json : latency_text)(
        latency, view.selection, (LatencyOptions){limit, flags->view.full_names}, text);
    fwrite(text->str, 1, text->len, stdout);
    return true;
}

const Command command_latency = {
    .name = "latency",
    .summary = "Show how long a function's calls took, and the slowest",
    .operands = "FUNCTION",
    .example = "qprof latency page_fault",
    .groups = groups,
    .flags_size = sizeof(LatencyFlags),
    .run = run_latency,
};
