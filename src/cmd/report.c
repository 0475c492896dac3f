#include "cmd/report.h"

#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/common/view_options.h"
#include "view/report.h"

#define TERMINAL_ROWS 30
#define TREE_MIN_PERCENT 0.5

// As typed.
typedef struct {
    char *sort;
    char *by;
    char *peek;
    char *limit;
    char *min_percent;
    gboolean tree;
    gboolean inverted;
} ReportFlags;

static void report_flags_clear(ReportFlags *flags)
{
    g_free(flags->sort);
    g_free(flags->by);
    g_free(flags->peek);
    g_free(flags->limit);
    g_free(flags->min_percent);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReportFlags, report_flags_clear)

static GOptionGroup *report_flags_group(ReportFlags *flags)
{
    const GOptionEntry entries[] = {
        {"sort", 0, 0, G_OPTION_ARG_FILENAME, &flags->sort, "self (the default) or total", "ORDER"},
        {"by", 0, 0, G_OPTION_ARG_FILENAME, &flags->by,
         "function (the default), line, address, image or cpu", "ROW"},
        {"tree", 0, 0, G_OPTION_ARG_NONE, &flags->tree, "Show the call tree, callers first", NULL},
        {"inverted", 0, 0, G_OPTION_ARG_NONE, &flags->inverted,
         "Show the call tree from the sampled functions up", NULL},
        {"peek", 0, 0, G_OPTION_ARG_FILENAME, &flags->peek, "Show a function's callers and callees",
         "FUNCTION"},
        {"limit", 0, 0, G_OPTION_ARG_FILENAME, &flags->limit,
         "At most N rows; 0 for all (default: " G_STRINGIFY(TERMINAL_ROWS) " on a terminal)", "N"},
        {"min-percent", 0, 0, G_OPTION_ARG_FILENAME, &flags->min_percent,
         "Leave lighter calls out of the tree (default: " G_STRINGIFY(TREE_MIN_PERCENT) ")",
         "PERCENT"},
        {NULL},
    };
    GOptionGroup *group = g_option_group_new("report", "Report:", "", NULL, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

static bool environment_has(const char *variable)
{
    const char *value = g_getenv(variable);
    return value && *value;
}

// qprof stays in the C locale, so that numbers are always spelt the same; hence this look.
static bool user_locale_is_utf8(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        if (environment_has(variables[i])) {
            g_autofree char *locale = g_ascii_strdown(g_getenv(variables[i]), -1);
            return strstr(locale, "utf-8") || strstr(locale, "utf8");
        }
    }
    return false;
}

static ReportOptions default_options(bool json)
{
    bool terminal = !json && isatty(STDOUT_FILENO);
    bool capable = terminal && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    return (ReportOptions){
        .limit = terminal ? TERMINAL_ROWS : 0,
        .min_percent = json ? 0 : TREE_MIN_PERCENT,
        .colour = terminal && command_wants_colour(),
        .unicode = capable && user_locale_is_utf8(),
    };
}

static bool parse_layout(const ReportFlags *flags, ReportOptions *options, GError **error)
{
    enum {
        ROW_CPU = BREAKDOWN_IMAGE + 1
    };
    static const char *const rows[] = {
        [BREAKDOWN_FUNCTION] = "function",
        [BREAKDOWN_LINE] = "line",
        [BREAKDOWN_ADDRESS] = "address",
        [BREAKDOWN_IMAGE] = "image",
        [ROW_CPU] = "cpu",
        NULL,
    };
    static const char *const orders[] = {
        [BREAKDOWN_BY_SELF] = "self", [BREAKDOWN_BY_TOTAL] = "total", NULL};
    int row = BREAKDOWN_FUNCTION;
    int order = BREAKDOWN_BY_SELF;
    if (!command_parse_choice("--by", flags->by, rows, &row, error) ||
        !command_parse_choice("--sort", flags->sort, orders, &order, error))
        return false;

    bool tree = flags->tree || flags->inverted;
    if (tree && flags->peek)
        return error_set(error, ERROR_USAGE,
                         "--peek does not go with a tree; use --focus for one function's tree");
    if ((tree || flags->peek) && row != BREAKDOWN_FUNCTION)
        return error_set(error, ERROR_USAGE, "%s shows functions; leave out --by %s",
                         tree ? "a tree" : "--peek", flags->by);
    options->order = order;
    options->inverted = flags->inverted;
    options->peek = flags->peek;
    if (tree)
        options->layout = REPORT_TREE;
    else if (flags->peek)
        options->layout = REPORT_PEEK;
    else if (row == ROW_CPU)
        options->layout = REPORT_CPUS;
    else
        options->by = row;
    return true;
}

static bool parse_bounds(const ReportFlags *flags, ReportOptions *options, GError **error)
{
    // By default a tree is bounded by weight alone; one that is given a limit, by that alone.
    if (options->layout == REPORT_TREE)
        options->limit = 0;
    if (flags->limit) {
        guint64 limit = 0;
        if (!g_ascii_string_to_unsigned(flags->limit, 10, 0, UINT64_MAX, &limit, NULL))
            return error_set(error, ERROR_USAGE, "--limit: '%s' is not a number of rows",
                             flags->limit);
        options->limit = MIN(limit, UINT32_MAX);
        options->min_percent = 0;
    }
    if (!flags->min_percent)
        return true;
    if (options->layout != REPORT_TREE)
        return error_set(error, ERROR_USAGE, "--min-percent needs --tree or --inverted");
    char *end = NULL;
    options->min_percent = g_ascii_strtod(flags->min_percent, &end);
    if (end == flags->min_percent || *end ||
        !(options->min_percent >= 0 && options->min_percent <= 100))
        return error_set(error, ERROR_USAGE, "--min-percent: '%s' is not a number from 0 to 100",
                         flags->min_percent);
    return true;
}

static bool print(const Selection *selection, const ReportOptions *options, bool json,
                  GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (!(json ? report_json : report_text)(selection, options, text, error))
        return false;
    fwrite(text->str, 1, text->len, stdout);
    return true;
}

void report_print(const Profile *profile)
{
    view_warn(profile);
    Filter everything = {0};
    g_autoptr(Selection) selection = selection_new(profile, &everything);
    ReportOptions options = default_options(false);
    print(selection, &options, false, NULL);
}

static bool report(int argc, char **argv, GError **error)
{
    g_auto(ReportFlags) flags = {0};
    g_auto(ViewOptions) view_options = {0};
    GOptionGroup *groups[] = {report_flags_group(&flags), view_options_group(&view_options), NULL};
    if (!command_parse(&command_report, "[RECORDING]", "qprof report --tree --focus page_fault",
                       groups, &argc, &argv, error) ||
        !view_options_take_operand(&view_options, argc, argv, error))
        return false;

    ReportOptions options = default_options(view_options.json);
    options.full_names = view_options.full_names;
    g_auto(View) view = {0};
    return parse_layout(&flags, &options, error) && parse_bounds(&flags, &options, error) &&
           view_open(&view, &view_options, error) &&
           print(view.selection, &options, view_options.json, error);
}

static int run_report(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    return report(argc, argv, &error) ? EXIT_DONE : command_fail(error);
}

const Command command_report = {"report", "Show where the time went", run_report};
