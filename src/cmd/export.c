#include "export/export.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/common/result_file.h"
#include "cmd/common/view_options.h"
#include "view/chart.h"
#include "view/summary.h"

typedef struct {
    char *format;
    char *output;
    char *by;
    ViewFlags view;
} ExportFlags;

// In the order of TrackUnit.
static const char *const units[] = {"thread", "process", "cpu", NULL};

static const Option export_options[] = {
    {"format", 'f', OPTION_FIELD(ExportFlags, format), "FORMAT",
     "One of: ", .list_choices = export_names},
    {"output", 'o', OPTION_FIELD(ExportFlags, output), "FILE",
     "Where to write (default: standard output)", PATH_OF_FILE},
    {"by", 0, OPTION_FIELD(ExportFlags, by), "TRACK",
     "What the viewer shows apart: thread (the default), process or cpu", .choices = units},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Export", export_options},
    {NULL, view_source_options, offsetof(ExportFlags, view)},
    {"Viewing", view_options, offsetof(ExportFlags, view)},
    {NULL},
};

static bool is_same_file(const char *left, const char *right)
{
    struct stat a;
    struct stat b;
    return stat(left, &a) == 0 && stat(right, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool refuse_terminal(const ExportFormat *format, GError **error)
{
    return error_set(error, ERROR_USAGE,
                     "%s is binary, and not for a terminal; give -o FILE, or redirect it",
                     format->name);
}

static bool write_file(const ExportFormat *format, const ExportInput *input, const char *path,
                       GError **error)
{
    ResultFile file;
    if (!result_file_open(&file, path, error))
        return false;
    if (format->binary && isatty(fileno(file.stream)))
        return result_file_close(&file, error) && refuse_terminal(format, error);
    export_write(format, input, file.stream);
    return result_file_close(&file, error);
}

static bool run_export(Invocation *call, GError **error)
{
    ExportFlags *flags = call->flags;
    const char *output = flags->output;
    if (!view_options_take_operand(&flags->view, call->argc, call->argv, error))
        return false;

    g_autofree char *names = export_names();
    if (!flags->format)
        return error_set(error, ERROR_USAGE, "choose a format with -f, one of: %s", names);
    const ExportFormat *format = export_find(flags->format);
    if (!format)
        return error_set(error, ERROR_USAGE, "-f: '%s' is not one of: %s", flags->format, names);
    int unit = TRACKS_BY_THREAD;
    if (!command_parse_choice("--by", flags->by, units, &unit, error))
        return false;
    if (flags->by && !format->write_tracks)
        return error_set(error, ERROR_USAGE,
                         "--by: %s sums all threads and vCPUs; use --group, or a filter such as -C",
                         format->name);
    bool to_file = output && strcmp(output, "-") != 0;
    if (to_file && is_same_file(output, view_options_input(&flags->view)))
        return error_set(error, ERROR_USAGE, "-o: %s is the recording itself; choose another file",
                         output);
    if (!to_file && format->binary && isatty(STDOUT_FILENO))
        return refuse_terminal(format, error);
    if (flags->view.json)
        command_warn("--json changes nothing in an export: -f chooses the format");

    g_auto(View) view = {0};
    if (!view_open(&view, &flags->view, error))
        return false;
    if (format->over_time && !chart_has_times(view.profile))
        return error_set(error, ERROR_USAGE,
                         "%s shows a run over time, but %s has only sums; record without -e, or "
                         "with -e calls and --trace or --off-cpu",
                         format->name, view.profile->path);
    if (format->unweighted && view.profile->setup.event != EVENT_TIME &&
        view.profile->weighing == ON_CPU)
        return error_set(error, ERROR_USAGE,
                         "%s has no place for %s counts; choose pprof, speedscope or callgrind",
                         format->name, profile_has_calls(view.profile) ? "call" : "instruction");
    if (flags->by && unit != TRACKS_BY_CPU && !selection_tasks(view.selection)->known)
        command_warn(
            "the recording does not tell processes and threads apart, so the export has vCPUs");
    g_autoptr(Coverage) coverage = NULL;
    if (format->write_coverage && !(coverage = view_coverage(&view, &flags->view, error)))
        return false;
    if (view.selection->counts.selected == 0)
        command_warn("the export is empty. %s", summary_why_empty(view.selection));
    ExportInput input = {view.selection, unit, coverage};
    if (to_file)
        return write_file(format, &input, output, error);
    export_write(format, &input, stdout);
    return true;
}

const Command command_export = {
    .name = "export",
    .summary = "Write a recording for another viewer",
    .operands = "[RECORDING]",
    .example = "qprof export -f svg -o flame.svg",
    .groups = groups,
    .flags_size = sizeof(ExportFlags),
    .run = run_export,
};
