#include "cmd/common/view_options.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/common/command.h"
#include "selection/off_cpu.h"
#include "selection/task_filter.h"

static const char *const modes[] = {
    [FILTER_MODE_ALL] = "all", [FILTER_MODE_KERNEL] = "kernel", [FILTER_MODE_USER] = "user", NULL};

static const char *const groups[] = {"process", "thread", NULL};

const Option view_options[] = {
    {"input", 'i', OPTION_FIELD(ViewFlags, input), "FILE", "The recording (default: qprof.data)",
     PATH_OF_FILE},
    {"kernel", 'k', OPTION_FIELD(ViewFlags, kernels), "FILE[@OFFSET]",
     "Name more of the code from this file; repeatable", PATH_OF_FILE},
    {"symbol-dir", 0, OPTION_FIELD(ViewFlags, symbol_dirs), "DIR",
     "Name more of the code from the files in this tree; repeatable", PATH_OF_FOLDER},
    {"focus", 0, OPTION_FIELD(ViewFlags, focus), "REGEX",
     "Keep only samples with a matching function on their stack"},
    {"ignore", 0, OPTION_FIELD(ViewFlags, ignore), "REGEX",
     "Drop samples with a matching function on their stack"},
    {"hide", 0, OPTION_FIELD(ViewFlags, hide), "REGEX",
     "Drop matching frames; their time goes to the caller"},
    {"cpu", 'C', OPTION_FIELD(ViewFlags, cpus), "CPUS", "Only these vCPUs, such as 0,2-3"},
    {"time", 0, OPTION_FIELD(ViewFlags, time), "FROM,TO",
     "Only this span of seconds; either end may be left out"},
    {"mode", 0, OPTION_FIELD(ViewFlags, mode), "MODE", "kernel, user or all (the default)",
     .choices = modes},
    {"process", 0, OPTION_FIELD(ViewFlags, processes), "PROCESS",
     "Only this process, by name or pid; repeatable"},
    {"thread", 0, OPTION_FIELD(ViewFlags, threads), "THREAD",
     "Only this thread, by name or tid; repeatable"},
    {"group", 0, OPTION_FIELD(ViewFlags, group), "TASK",
     "process or thread: put its name at the root of each stack", .choices = groups},
    {"label", 0, OPTION_FIELD(ViewFlags, labels), "KEY=TEXT",
     "Only samples with this label; repeatable"},
    {"metric", 0, OPTION_FIELD(ViewFlags, metric), "METRIC",
     "Weigh a recording of -e calls by time, calls or instructions", .choices = metric_names},
    {"off-cpu", 0, OPTION_FIELD(ViewFlags, off_cpu), NULL,
     "Show where threads waited, in place of where they ran"},
    {"wall", 0, OPTION_FIELD(ViewFlags, wall), NULL, "Show where they ran and waited, together"},
    {"idle", 0, OPTION_FIELD(ViewFlags, idle), NULL,
     "Include idle samples, and threads that waited throughout"},
    {"no-console", 0, OPTION_FIELD(ViewFlags, no_console), NULL,
     "Leave out the lines that the guest printed"},
    {"inline", 0, OPTION_FIELD(ViewFlags, inlines), NULL,
     "Give inlined functions frames of their own"},
    {"full-names", 0, OPTION_FIELD(ViewFlags, full_names), NULL,
     "Do not shorten C++, Rust and D names"},
    {"json", 0, OPTION_FIELD(ViewFlags, json), NULL, "Print JSON"},
    {NULL},
};

const Option view_source_options[] = {
    {"source-dir", 0, OPTION_FIELD(ViewFlags, source_folders), "DIR",
     "Look in this tree for sources that have moved; repeatable", PATH_OF_FOLDER},
    {NULL},
};

bool view_options_take_operand(ViewFlags *options, int argc, char **argv, GError **error)
{
    int first = argc > 1 && strcmp(argv[1], "--") == 0 ? 2 : 1;
    for (int i = first; i < argc; i++) {
        if (options->input)
            return error_set(error, ERROR_USAGE,
                             "unexpected argument '%s': `qprof %s` reads one recording, here '%s'",
                             argv[i], argv[0], options->input);
        options->input = g_strdup(argv[i]);
    }
    return true;
}

const char *view_options_input(const ViewFlags *options)
{
    return options->input ? options->input : "qprof.data";
}

// A flag that is given several times matches what any of its patterns does.
static bool parse_patterns(const char *flag, char **patterns, Pattern **pattern, GError **error)
{
    if (!patterns)
        return true;
    g_autoptr(GError) cause = NULL;
    *pattern = pattern_new((const char *const *)patterns, &cause);
    return *pattern || error_set(error, ERROR_USAGE,
                                 "%s: %s; put a backslash before a character to match it as it is",
                                 flag, cause->message);
}

static bool parse_cpu_range(const char *text, CpuRange *range)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    guint64 first = 0;
    guint64 last = 0;
    if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, UINT32_MAX, &first, NULL) ||
        !g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, first, UINT32_MAX, &last, NULL))
        return false;
    *range = (CpuRange){first, last};
    return true;
}

static bool parse_cpus(const char *text, Filter *filter, GError **error)
{
    if (!text)
        return true;
    filter->cpus = g_array_new(false, false, sizeof(CpuRange));
    g_auto(GStrv) parts = g_strsplit(text, ",", -1);
    CpuRange range;
    char **part = parts;
    for (; *part && parse_cpu_range(*part, &range); part++)
        g_array_append_val(filter->cpus, range);
    if (*part || part == parts)
        return error_set(error, ERROR_USAGE, "-C: '%s' is not a list of vCPUs, such as 0,2-3",
                         text);
    return true;
}

static bool parse_time(const char *text, Filter *filter, GError **error)
{
    if (!text)
        return true;
    g_auto(GStrv) ends = g_strsplit(text, ",", -1);
    if (g_strv_length(ends) != 2)
        return error_set(error, ERROR_USAGE,
                         "--time: '%s' is not FROM,TO; try '1,2.5', '500ms,' or ',3'", text);
    double from = 0;
    double to = 0;
    if ((*ends[0] && !command_parse_seconds("--time", ends[0], &from, error)) ||
        (*ends[1] && !command_parse_seconds("--time", ends[1], &to, error)))
        return false;
    filter->from_ns = llround(from * NS_PER_SECOND);
    filter->to_ns = llround(to * NS_PER_SECOND);
    if (*ends[1] && filter->to_ns <= filter->from_ns)
        return error_set(error, ERROR_USAGE, "--time: '%s' must end after it starts", text);
    return true;
}

bool view_options_filter(const ViewFlags *options, Filter *filter, GError **error)
{
    int mode = FILTER_MODE_ALL;
    int group = 0;
    if (!command_parse_choice("--mode", options->mode, modes, &mode, error) ||
        !command_parse_choice("--group", options->group, groups, &group, error) ||
        !command_parse_choice("--metric", options->metric, metric_names, &(int){0}, error))
        return false;
    if (options->off_cpu && options->wall)
        return error_set(error, ERROR_USAGE, "give either --off-cpu or --wall");
    if ((options->off_cpu || options->wall) && options->metric &&
        !g_str_equal(options->metric, metric_names[METRIC_TIME]))
        return error_set(error, ERROR_USAGE, "a wait has only time; leave out --metric");
    for (char **label = options->labels; label && *label; label++) {
        if (!strchr(*label, '='))
            return error_set(error, ERROR_USAGE,
                             "--label: '%s' is not KEY=TEXT; `qprof report --by-label KEY` lists "
                             "the texts",
                             *label);
    }
    *filter = (Filter){.labels = options->labels,
                       .processes = options->processes,
                       .threads = options->threads,
                       .group = options->group ? GROUP_PROCESS + group : GROUP_NONE,
                       .mode = mode,
                       .idle = options->idle,
                       .halts = options->wall,
                       .without_console = options->no_console,
                       .inlines = options->inlines};
    return parse_patterns("--focus", options->focus, &filter->focus, error) &&
           parse_patterns("--ignore", options->ignore, &filter->ignore, error) &&
           parse_patterns("--hide", options->hide, &filter->hide, error) &&
           parse_cpus(options->cpus, filter, error) && parse_time(options->time, filter, error);
}

char *view_options_describe(const ViewFlags *options)
{
    const struct {
        const char *flag;
        char *const *values;
    } filters[] = {
        {"--time", (char *[]){options->time, NULL}},
        {"-C", (char *[]){options->cpus, NULL}},
        {"--mode", (char *[]){options->mode, NULL}},
        {"--process", options->processes},
        {"--thread", options->threads},
        {"--label", options->labels},
        {"--focus", options->focus},
        {"--ignore", options->ignore},
        {"--hide", options->hide},
    };
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
        for (char *const *value = filters[i].values; value && *value; value++) {
            g_autofree char *word = text_printable_word(*value);
            g_string_append_printf(text, " %s %s", filters[i].flag, word);
        }
    }
    g_string_append(text, options->idle ? " --idle" : "");
    g_string_append(text, options->off_cpu ? " --off-cpu" : "");
    g_string_append(text, options->wall ? " --wall" : "");
    return g_strdup(g_strchug(text->str));
}

static bool check_cpus(const Filter *filter, const Profile *profile, GError **error)
{
    if (!filter->cpus || profile->cpu_count == 0)
        return true;
    for (guint i = 0; i < filter->cpus->len; i++) {
        uint32_t first = g_array_index(filter->cpus, CpuRange, i).first;
        if (first >= profile->cpu_count)
            return error_set(error, ERROR_USAGE,
                             "-C: %s has no vCPU %" PRIu32 "; its highest is %" PRIu32,
                             profile->path, first, profile->cpu_count - 1);
    }
    return true;
}

bool view_check_label(const Profile *profile, const char *flag, const char *label, GError **error)
{
    g_autofree char *key = g_strndup(label, strcspn(label, "="));
    for (size_t i = 0; i < profile->labelled_count; i++) {
        if (label_set_find(profile->labels[i], key))
            return true;
    }
    return error_set(error, ERROR_USAGE,
                     "%s: no sample in %s has the label '%s'; a guest with page tables gives '%s'",
                     flag, profile->path, key, LABEL_SPACE);
}

static void warn_of_pattern(const char *flag, const Pattern *pattern)
{
    g_auto(GStrv) texts = pattern_unmatched(pattern);
    for (char **text = texts; *text; text++) {
        g_autofree char *printable = text_printable(*text);
        command_warn("%s: no function that was sampled matches '%s', as a name or as a regular "
                     "expression",
                     flag, printable);
    }
}

void view_warn_of_patterns(const Filter *filter)
{
    warn_of_pattern("--focus", filter->focus);
    warn_of_pattern("--ignore", filter->ignore);
    warn_of_pattern("--hide", filter->hide);
}

void view_warn_of_missing_stacks(const Filter *filter, const Profile *profile)
{
    g_auto(GStrv) warnings = filter_stack_warnings(filter, profile);
    for (char **warning = warnings; *warning; warning++)
        command_warn("%s: %s", profile->path, *warning);
}

static bool weigh(View *view, const ViewFlags *options, GError **error)
{
    if (options->off_cpu || options->wall) {
        if (!view->profile->setup.off_cpu)
            return error_set(error, ERROR_FAILED,
                             "%s does not tell where threads waited; record with --off-cpu",
                             view->profile->path);
        off_cpu_weigh(view->profile, &view->filter, options->wall ? WALL : OFF_CPU);
        return true;
    }
    int metric = METRIC_TIME;
    if (!command_parse_choice("--metric", options->metric, metric_names, &metric, error))
        return false;
    if (options->metric && !profile_weigh_by(view->profile, metric))
        return error_set(error, ERROR_USAGE, "--metric: %s has only %s; record with -e calls",
                         view->profile->path, event_name(view->profile->setup.event));
    view->filter.without_interrupts = options->sets_interrupts_apart &&
                                      profile_has_calls(view->profile) &&
                                      profile_is_exact(view->profile);
    return true;
}

bool view_check_lines(const Profile *profile, GError **error)
{
    return !profile_has_calls(profile) ||
           error_set(error, ERROR_USAGE,
                     "%s knows functions and their calls, but not their lines; record without -e, "
                     "or with -e instructions alone",
                     profile->path);
}

static bool open_view(View *view, const ViewFlags *options, bool alone, GError **error)
{
    if (!view_options_filter(options, &view->filter, error))
        return false;
    view->filter.plain_groups = !alone;
    view->profile = profile_load(view_options_input(options), error);
    if (!view->profile || !check_cpus(&view->filter, view->profile, error))
        return false;
    for (char **label = options->labels; label && *label; label++) {
        if (!view_check_label(view->profile, "--label", *label, error))
            return false;
    }
    if (!profile_add_names(view->profile, (const char *const *)options->kernels,
                           (const char *const *)options->symbol_dirs, error) ||
        !weigh(view, options, error))
        return false;
    for (uint32_t i = 0; i < view->profile->warning_count; i++)
        command_warn("%s", view->profile->warnings[i]);
    view_warn_of_missing_stacks(&view->filter, view->profile);
    view->selection = selection_new(view->profile, &view->filter);
    return task_filter_check(view->selection, alone, error);
}

bool view_open(View *view, const ViewFlags *options, GError **error)
{
    if (!open_view(view, options, true, error))
        return false;
    filter_note_matches(&view->filter, view->profile);
    view_warn_of_patterns(&view->filter);
    return true;
}

bool view_open_one_of_several(View *view, const ViewFlags *options, GError **error)
{
    return open_view(view, options, false, error);
}

Coverage *view_coverage(const View *view, const ViewFlags *options, GError **error)
{
    if (options->focus || options->ignore || options->hide) {
        error_set(error, ERROR_USAGE,
                  "code that is filtered out by name would seem never to have run; leave out "
                  "--focus, --ignore and --hide");
        return NULL;
    }
    if (!view_check_lines(view->profile, error) ||
        !view_check_source_folders(options->source_folders, error))
        return NULL;
    g_autoptr(Annotator) annotator = annotator_new(
        &(AnnotatorOptions){options->kernels, options->symbol_dirs, options->source_folders});
    Coverage *coverage = coverage_new(view->selection, annotator, error);
    for (guint i = 0; coverage && i < coverage->warnings->len; i++)
        command_warn("%s", (const char *)coverage->warnings->pdata[i]);
    return coverage;
}

void view_clear(View *view)
{
    g_clear_pointer(&view->selection, selection_free);
    g_clear_pointer(&view->profile, profile_free);
    filter_clear(&view->filter);
}

bool view_check_source_folders(char **folders, GError **error)
{
    for (; folders && *folders; folders++) {
        if (!g_file_test(*folders, G_FILE_TEST_IS_DIR))
            return error_set(error, ERROR_USAGE,
                             "--source-dir: %s is not a folder; give the root of the sources",
                             *folders);
    }
    return true;
}
