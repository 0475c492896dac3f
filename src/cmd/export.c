#include "export/export.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/common/result_file.h"
#include "cmd/common/view_options.h"
#include "view/summary.h"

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

static bool write_file(const ExportFormat *format, const Selection *selection, const char *path,
                       GError **error)
{
    ResultFile file;
    if (!result_file_open(&file, path, error))
        return false;
    if (format->binary && isatty(fileno(file.stream)))
        return result_file_close(&file, error) && refuse_terminal(format, error);
    format->write(selection, file.stream);
    return result_file_close(&file, error);
}

static bool export(int argc, char **argv, GError **error)
{
    g_autofree char *format_name = NULL;
    g_autofree char *output = NULL;
    g_autofree char *names = export_names();
    g_autofree char *format_help = g_strconcat("One of: ", names, NULL);
    const GOptionEntry entries[] = {
        {"format", 'f', 0, G_OPTION_ARG_FILENAME, &format_name, format_help, "FORMAT"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Where to write (default: standard output)", "FILE"},
        {NULL},
    };
    g_auto(ViewOptions) options = {0};
    GOptionGroup *groups[] = {g_option_group_new("export", "Export:", "", NULL, NULL),
                              view_options_group(&options), NULL};
    g_option_group_add_entries(groups[0], entries);
    if (!command_parse(&command_export, "[RECORDING]", "qprof export -f svg -o flame.svg", groups,
                       &argc, &argv, error) ||
        !view_options_take_operand(&options, argc, argv, error))
        return false;

    if (!format_name)
        return error_set(error, ERROR_USAGE, "choose a format with -f, one of: %s", names);
    const ExportFormat *format = export_find(format_name);
    if (!format)
        return error_set(error, ERROR_USAGE, "-f: '%s' is not one of: %s", format_name, names);
    bool to_file = output && strcmp(output, "-") != 0;
    if (to_file && is_same_file(output, view_options_input(&options)))
        return error_set(error, ERROR_USAGE, "-o: %s is the recording itself; choose another file",
                         output);
    if (!to_file && format->binary && isatty(STDOUT_FILENO))
        return refuse_terminal(format, error);
    if (options.json)
        command_warn("--json changes nothing in an export: -f chooses the format");

    g_auto(View) view = {0};
    if (!view_open(&view, &options, error))
        return false;
    if (format->unweighted && profile_counts_instructions(view.profile))
        return error_set(
            error, ERROR_USAGE,
            "%s has no place for instruction counts; choose pprof, speedscope or callgrind",
            format->name);
    if (view.selection->counts.selected == 0)
        command_warn("the export is empty. %s", summary_why_empty(view.selection));
    if (to_file)
        return write_file(format, view.selection, output, error);
    format->write(view.selection, stdout);
    return true;
}

static int run_export(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    return export(argc, argv, &error) ? EXIT_DONE : command_fail(error);
}

const Command command_export = {"export", "Write a recording for another viewer", run_export};
