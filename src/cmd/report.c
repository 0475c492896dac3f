#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/common/view_options.h"
#include "coverage/never_ran.h"
#include "selection/task_filter.h"
#include "view/report.h"

#define TERMINAL_ROWS 30
#define WAITING_THREADS 8
#define TREE_MIN_PERCENT 0.5

// As typed.
typedef struct {
    char *sort;
    char *by;
    char *by_label;
    char *peek;
    char *limit;
    char *min_percent;
    gboolean tree;
    gboolean inverted;
    gboolean never_ran;
    gboolean console;
    ViewFlags view;
} ReportFlags;

enum {
    ROW_CPU = BREAKDOWN_IMAGE + 1,
    ROW_PROCESS,
    ROW_THREAD,
    ROW_TRAP,
};

static const char *const rows[] = {
    [BREAKDOWN_FUNCTION] = "function", [BREAKDOWN_LINE] = "line", [BREAKDOWN_ADDRESS] = "address",
    [BREAKDOWN_IMAGE] = "image",       [ROW_CPU] = "cpu",         [ROW_PROCESS] = "process",
    [ROW_THREAD] = "thread",           [ROW_TRAP] = "trap",       NULL,
};

static const char *const orders[] = {
    [BREAKDOWN_BY_SELF] = "self", [BREAKDOWN_BY_TOTAL] = "total", NULL};

static const Option report_options[] = {
    {"sort", 0, OPTION_FIELD(ReportFlags, sort), "ORDER", "self (the default) or total",
     .choices = orders},
    {"by", 0, OPTION_FIELD(ReportFlags, by), "ROW",
     "function (the default), line, address, image, cpu, process, thread or trap", .choices = rows},
    {"by-label", 0, OPTION_FIELD(ReportFlags, by_label), "KEY",
     "A row for each text of this label, such as space"},
    {"tree", 0, OPTION_FIELD(ReportFlags, tree), NULL, "Show the call tree, callers first"},
    {"inverted", 0, OPTION_FIELD(ReportFlags, inverted), NULL,
     "Show the call tree from the sampled functions up"},
    {"peek", 0, OPTION_FIELD(ReportFlags, peek), "FUNCTION",
     "Show a function's callers and callees"},
    {"never-ran", 0, OPTION_FIELD(ReportFlags, never_ran), NULL,
     "List the functions that never ran, by a recording of -e instructions"},
    {"console", 0, OPTION_FIELD(ReportFlags, console), NULL,
     "List the guest's lines, and what it did from each to the next"},
    {"limit", 0, OPTION_FIELD(ReportFlags, limit), "N",
     "At most N rows; 0 for all (default: " G_STRINGIFY(TERMINAL_ROWS) " on a terminal)"},
    {"min-percent", 0, OPTION_FIELD(ReportFlags, min_percent), "PERCENT",
     "Leave lighter calls out of the tree (default: " G_STRINGIFY(TREE_MIN_PERCENT) ")"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Report", report_options},
    {"Viewing", view_options, offsetof(ReportFlags, view)},
    {NULL},
};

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
        .suggests = terminal,
    };
}

static bool parse_layout(const ReportFlags *flags, ReportOptions *options, GError **error)
{
    int row = BREAKDOWN_FUNCTION;
    // Every wait ends in the scheduler, so only the callers tell waits apart.
    int order = flags->view.off_cpu ? BREAKDOWN_BY_TOTAL : BREAKDOWN_BY_SELF;
    if (!command_parse_choice("--by", flags->by, rows, &row, error) ||
        !command_parse_choice("--sort", flags->sort, orders, &order, error))
        return false;

    bool tree = flags->tree || flags->inverted;
    bool chooses = tree || flags->peek || flags->by || flags->by_label || flags->sort;
    if ((flags->never_ran || flags->console) &&
        (chooses || flags->view.group || (flags->never_ran && flags->console)))
        return error_set(error, ERROR_USAGE,
                         "%s is a list of its own; leave out the flags that choose a table",
                         flags->console ? "--console" : "--never-ran");
    if (tree && flags->peek)
        return error_set(error, ERROR_USAGE,
                         "--peek does not go with a tree; use --focus for one function's tree");
    if ((tree || flags->peek) && row != BREAKDOWN_FUNCTION)
        return error_set(error, ERROR_USAGE, "%s shows functions; leave out --by %s",
                         tree ? "a tree" : "--peek", flags->by);
    if (flags->by_label && (tree || flags->peek || flags->by))
        return error_set(error, ERROR_USAGE,
                         "--by-label is a table of its own; use --label to narrow another");
    if (flags->view.group && (flags->peek || flags->by_label || row >= ROW_CPU))
        return error_set(error, ERROR_USAGE,
                         "this table has no groups; choose a task with --process or --thread");
    options->label = flags->by_label;
    options->order = order;
    options->inverted = flags->inverted;
    options->peek = flags->peek;
    if (flags->console)
        options->layout = REPORT_CONSOLE;
    else if (flags->view.off_cpu && !chooses && !flags->view.group)
        options->layout = REPORT_WAITS;
    else if (tree)
        options->layout = REPORT_TREE;
    else if (flags->peek)
        options->layout = REPORT_PEEK;
    else if (flags->by_label)
        options->layout = REPORT_LABELS;
    else if (row == ROW_CPU)
        options->layout = REPORT_CPUS;
    else if (row >= ROW_PROCESS)
        options->layout = REPORT_PROCESSES + (row - ROW_PROCESS);
    else
        options->by = row;
    return true;
}

static bool parse_bounds(const ReportFlags *flags, ReportOptions *options, GError **error)
{
    // By default a tree is bounded by weight alone; one that is given a limit, by that alone.
    if (options->layout == REPORT_TREE)
        options->limit = 0;
    if (options->layout == REPORT_WAITS && !flags->view.json)
        options->limit = WAITING_THREADS;
    if (flags->limit) {
        guint64 limit = 0;
        if (!g_ascii_string_to_unsigned(flags->limit, 10, 0, UINT64_MAX, &limit, NULL))
            return error_set(error, ERROR_USAGE, "--limit: '%s' is not a number of rows",
                             flags->limit);
        options->limit = MIN(limit, UINT32_MAX);
        options->min_percent = 0;
    }
    if (flags->min_percent && options->layout != REPORT_TREE)
        return error_set(error, ERROR_USAGE, "--min-percent needs --tree or --inverted");
    return command_parse_number("--min-percent", flags->min_percent, 0, 100, options->min_percent,
                                &options->min_percent, error);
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

static bool print_never_ran(const View *view, const ViewFlags *flags, uint32_t limit,
                            GError **error)
{
    g_autoptr(Coverage) coverage = view_coverage(view, flags, error);
    if (!coverage)
        return false;
    g_autoptr(GString) text = g_string_new(NULL);
    (flags->json ? never_ran_json : never_ran_text)(coverage, limit, text);
    fwrite(text->str, 1, text->len, stdout);
    return true;
}

static bool run_report(Invocation *call, GError **error)
{
    ReportFlags *flags = call->flags;
    ReportOptions options = default_options(flags->view.json);
    options.full_names = flags->view.full_names;
    g_auto(View) view = {0};
    return view_options_take_operand(&flags->view, call->argc, call->argv, error) &&
           parse_layout(flags, &options, error) && parse_bounds(flags, &options, error) &&
           view_open(&view, &flags->view, error) &&
           ((options.by != BREAKDOWN_LINE && options.by != BREAKDOWN_ADDRESS) ||
            view_check_lines(view.profile, error)) &&
           (!flags->by_label ||
            view_check_label(view.profile, "--by-label", flags->by_label, error)) &&
           (!report_shows_tasks(&options) ||
            task_filter_check_known(view.selection, "--by", error)) &&
           (flags->never_ran ? print_never_ran(&view, &flags->view, options.limit, error)
                             : print(view.selection, &options, flags->view.json, error));
}

const Command command_report = {
    .name = "report",
    .summary = "Show where the time went",
    .operands = "[RECORDING]",
    .example = "qprof report --tree --focus page_fault",
    .groups = groups,
    .flags_size = sizeof(ReportFlags),
    .run = run_report,
};
