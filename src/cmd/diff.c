#include "diff/diff_output.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/common/page_output.h"
#include "cmd/common/view_options.h"
#include "html/page.h"
#include "selection/task_filter.h"

#define UNCHANGED_ROWS 10
#define SEPARATOR "vs"

// As typed.
typedef struct {
    char *fail_above;
    char *noise;
    char *sort;
    char *by;
    char *limit;
    gboolean html;
    PageOutput page;
    ViewFlags view;
} DiffFlags;

static const char *const orders[] = {[TALLY_SELF] = "self", [TALLY_TOTAL] = "total", NULL};

static const char *const subjects[] = {[TALLY_FUNCTIONS] = "function",
                                       [TALLY_PROCESSES] = "process",
                                       [TALLY_THREADS] = "thread",
                                       [TALLY_TRAPS] = "trap",
                                       NULL};

static const Option diff_options[] = {
    {"fail-above", 0, OPTION_FIELD(DiffFlags, fail_above), "PERCENT",
     "Exit with 3 if what got slower adds more than this to the whole"},
    {"noise", 0, OPTION_FIELD(DiffFlags, noise), "PERCENT",
     "How far the host alone may move a function's time (default: 40)"},
    {"sort", 0, OPTION_FIELD(DiffFlags, sort), "ORDER", "self (the default) or total",
     .choices = orders},
    {"by", 0, OPTION_FIELD(DiffFlags, by), "ROW", "function (the default), process, thread or trap",
     .choices = subjects},
    {"limit", 0, OPTION_FIELD(DiffFlags, limit), "N",
     "At most N unchanged rows; 0 for all (default: " G_STRINGIFY(UNCHANGED_ROWS) ")"},
    {"html", 0, OPTION_FIELD(DiffFlags, html), NULL,
     "Also write a page with a flame graph of the change"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Comparing", diff_options},
    {NULL, page_output_options, offsetof(DiffFlags, page)},
    {"Viewing", view_options, offsetof(DiffFlags, view)},
    {NULL},
};

typedef struct {
    GPtrArray *paths;
    View *views;           // one for each path, once opened
    GPtrArray *selections; // theirs
} Side;

static Side side_new(void)
{
    return (Side){.paths = g_ptr_array_new_with_free_func(g_free), .selections = g_ptr_array_new()};
}

static void side_clear(Side *side)
{
    for (guint i = 0; side->views && i < side->paths->len; i++)
        view_clear(&side->views[i]);
    g_free(side->views);
    g_ptr_array_unref(side->paths);
    g_ptr_array_unref(side->selections);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Side, side_clear)

static bool side_open(Side *side, const ViewFlags *options, TallyRows rows, GError **error)
{
    side->views = g_new0(View, side->paths->len);
    for (guint i = 0; i < side->paths->len; i++) {
        ViewFlags borrowed = *options;
        borrowed.sets_interrupts_apart = rows == TALLY_FUNCTIONS;
        borrowed.input = side->paths->pdata[i];
        if (!view_open_one_of_several(&side->views[i], &borrowed, error) ||
            (rows != TALLY_FUNCTIONS &&
             !task_filter_check_known(side->views[i].selection, "--by", error)))
            return false;
        g_ptr_array_add(side->selections, side->views[i].selection);
    }
    return true;
}

// A function may well have run on one side only.
static void warn_of_patterns(const Side *before, const Side *after)
{
    Filter *filter = &before->views[0].filter;
    const Side *sides[] = {before, after};
    for (size_t i = 0; i < G_N_ELEMENTS(sides); i++) {
        for (guint j = 0; j < sides[i]->paths->len; j++)
            filter_note_matches(filter, sides[i]->views[j].profile);
    }
    view_warn_of_patterns(filter);
}

static DiffInput side_input(const Side *side)
{
    return (DiffInput){(const Selection *const *)side->selections->pdata, side->selections->len};
}

static char *side_name(const Side *side)
{
    g_autofree char *first = text_printable(side->paths->pdata[0]);
    return g_strconcat(first, side->paths->len > 1 ? ", ..." : "", NULL);
}

// Without a text, *fraction keeps its default.
static bool parse_percent(const char *flag, const char *text, double *fraction, GError **error)
{
    if (!text)
        return true;
    char *end = NULL;
    *fraction = g_ascii_strtod(text, &end) / 100;
    if (end == text || (*end && strcmp(end, "%") != 0) || !isfinite(*fraction) || *fraction < 0)
        return error_set(error, ERROR_USAGE, "%s: '%s' is not a percentage, such as 5", flag, text);
    return true;
}

static bool parse_table(const DiffFlags *flags, DiffOptions *options, GError **error)
{
    // Every wait ends in the scheduler, so only the callers tell waits apart.
    int kind = flags->view.off_cpu || flags->view.wall ? TALLY_TOTAL : TALLY_SELF;
    guint64 limit = UNCHANGED_ROWS;
    if (!command_parse_choice("--sort", flags->sort, orders, &kind, error))
        return false;
    if (flags->limit && !g_ascii_string_to_unsigned(flags->limit, 10, 0, UINT32_MAX, &limit, NULL))
        return error_set(error, ERROR_USAGE, "--limit: '%s' is not a number of rows", flags->limit);
    options->kind = kind;
    options->limit = limit;
    return true;
}

static bool choose_default_before(Side *before, const char *input, GError **error)
{
    char *old = g_strconcat(input, ".old", NULL);
    g_ptr_array_add(before->paths, old);
    return g_file_test(old, G_FILE_TEST_EXISTS) ||
           error_set(error, ERROR_FAILED,
                     "there is no %s to compare %s with; record twice, or name two recordings: "
                     "qprof diff BEFORE AFTER",
                     old, input);
}

static bool choose_recordings(int argc, char **argv, const ViewFlags *options, Side *before,
                              Side *after, GError **error)
{
    Side *side = before;
    for (int i = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1; i < argc; i++) {
        if (side == before && strcmp(argv[i], SEPARATOR) == 0)
            side = after;
        else
            g_ptr_array_add(side->paths, g_strdup(argv[i]));
    }
    if (side == before && before->paths->len < 2) {
        const char *input = view_options_input(options);
        g_ptr_array_add(after->paths, g_strdup(input));
        return before->paths->len == 1 || choose_default_before(before, input, error);
    }
    if (options->input)
        return error_set(error, ERROR_USAGE, "both sides are named already; leave out -i");
    if (side == before && before->paths->len == 2)
        g_ptr_array_add(after->paths, g_ptr_array_steal_index(before->paths, 1));
    return (before->paths->len > 0 && after->paths->len > 0) ||
           error_set(error, ERROR_USAGE,
                     "put '" SEPARATOR "' between the two sides' recordings: "
                     "qprof diff old1 old2 " SEPARATOR " new1 new2");
}

static void print(const Diff *diff, const DiffOptions *options, bool json)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (json)
        diff_json(diff, text);
    else
        diff_text(diff, options, text);
    fwrite(text->str, 1, text->len, stdout);
}

static bool check_page(const DiffFlags *flags, TallyRows rows, GError **error)
{
    if (flags->html && rows != TALLY_FUNCTIONS)
        return error_set(error, ERROR_USAGE,
                         "the page shows functions; leave out --by %s, or use --group", flags->by);
    if (flags->html)
        return page_output_check(&flags->page, error);
    return !(flags->page.path || flags->page.open) ||
           error_set(error, ERROR_USAGE, "-o and --open are for the page; add --html");
}

static bool write_page(const Diff *diff, const Side *before, const Side *after,
                       const DiffOptions *options, const DiffFlags *flags, GError **error)
{
    g_autofree char *title = g_strjoin(" " SEPARATOR " ", options->before, options->after, NULL);
    g_autofree char *filters = view_options_describe(&flags->view);
    g_autoptr(GString) page = g_string_new(NULL);
    page_of_diff(
        diff, options->kind, side_input(before), side_input(after),
        &(PageOptions){.title = title, .full_names = options->full_names, .filters = filters},
        page);
    fflush(stdout);
    return page_output_write(&flags->page, page, error);
}

static int check_regression(const Diff *diff, double allowed)
{
    double regression = diff_regression(diff);
    if (regression <= allowed)
        return EXIT_DONE;
    fflush(stdout);
    command_note("what got slower adds %.3g%% to the whole, and --fail-above allows %g%%",
                 100 * regression, 100 * allowed);
    return EXIT_REGRESSION;
}

static bool run_diff(Invocation *call, GError **error)
{
    const DiffFlags *flags = call->flags;
    g_auto(Side) before = side_new();
    g_auto(Side) after = side_new();
    DiffOptions options = {.colour = command_wants_colour()};
    double allowed = INFINITY;
    double noise = DIFF_DEFAULT_NOISE;
    int rows = TALLY_FUNCTIONS;
    if (!command_parse_choice("--by", flags->by, subjects, &rows, error) ||
        !parse_percent("--fail-above", flags->fail_above, &allowed, error) ||
        !parse_percent("--noise", flags->noise, &noise, error) ||
        !parse_table(flags, &options, error) || !check_page(flags, rows, error) ||
        !choose_recordings(call->argc, call->argv, &flags->view, &before, &after, error) ||
        !side_open(&before, &flags->view, rows, error) ||
        !side_open(&after, &flags->view, rows, error))
        return false;
    warn_of_patterns(&before, &after);

    g_autoptr(Diff) diff = diff_new(side_input(&before), side_input(&after), rows, noise, error);
    if (!diff)
        return false;
    g_autofree char *before_name = side_name(&before);
    g_autofree char *after_name = side_name(&after);
    options.before = before_name;
    options.after = after_name;
    options.full_names = flags->view.full_names;
    for (guint i = 0; i < diff->warnings->len; i++)
        command_warn("%s", (const char *)diff->warnings->pdata[i]);
    diff_sort(diff, options.kind);
    if (g_strcmp0(flags->page.path, "-") != 0)
        print(diff, &options, flags->view.json);
    if (flags->html && !write_page(diff, &before, &after, &options, flags, error))
        return false;
    call->status = check_regression(diff, allowed);
    return true;
}

const Command command_diff = {
    .name = "diff",
    .summary = "Show what changed, and whether that is more than noise",
    .operands = "[BEFORE AFTER | BEFORE... " SEPARATOR " AFTER...]",
    .example = "qprof diff --fail-above 5 old*.data " SEPARATOR " new*.data",
    .groups = groups,
    .flags_size = sizeof(DiffFlags),
    .run = run_diff,
};
