#include "selection/task_filter.h"

#include <string.h>

#include "base/text.h"
#include "profile/numbering.h"

#define LISTED_NAMES 8

bool task_is_called(const Task *task, const char *text)
{
    gint64 id;
    return strcmp(task->name, text) == 0 || strcmp(task->plain, text) == 0 ||
           (task->id != TASK_NO_ID && g_ascii_isdigit(*text) &&
            g_ascii_string_to_signed(text, 10, 0, G_MAXINT64, &id, NULL) && id == task->id);
}

// A thread may also be given as views print it, after its process and a slash. Either name may
// itself hold slashes.
static bool matches(const Tasks *tasks, const Task *task, bool thread, const char *text)
{
    for (const char *slash = text; thread && (slash = strchr(slash, '/')); slash++) {
        g_autofree char *process = g_strndup(text, (gsize)(slash - text));
        if (task_is_called(task, slash + 1) &&
            task_is_called(&tasks->processes[task->process], process))
            return true;
    }
    return task_is_called(task, text);
}

static bool passes(const Tasks *tasks, const Task *task, bool thread, char **texts)
{
    for (char **text = texts; text && *text; text++) {
        if (matches(tasks, task, thread, *text))
            return true;
    }
    return !texts;
}

bool *task_filter_threads(const Filter *filter, const Tasks *tasks)
{
    bool *passing = g_new(bool, tasks->thread_count + 1);
    for (uint32_t i = 0; i < tasks->thread_count; i++) {
        const Task *thread = &tasks->threads[i];
        passing[i] = passes(tasks, thread, true, filter->threads) &&
                     passes(tasks, &tasks->processes[thread->process], false, filter->processes);
    }
    return passing;
}

static void add_names_of_ids(GTree *names, const Task *task, char **texts)
{
    for (char **text = texts; text && *text; text++) {
        if (task_is_called(task, *text) && strcmp(*text, task->plain) != 0)
            g_tree_insert(names, (gpointer)task->plain, NULL);
    }
}

char *task_filter_resolve_ids(const Selection *selection)
{
    const Filter *filter = selection->filter;
    const Tasks *tasks = filter_names_tasks(filter) ? selection_tasks(selection) : NULL;
    g_autoptr(GTree) names = g_tree_new((GCompareFunc)strcmp);
    for (uint32_t i = 0; tasks && i < tasks->thread_count; i++) {
        add_names_of_ids(names, &tasks->threads[i], filter->threads);
        add_names_of_ids(names, &tasks->processes[tasks->threads[i].process], filter->processes);
    }
    g_autoptr(GString) text = g_string_new(NULL);
    for (GTreeNode *node = g_tree_node_first(names); node; node = g_tree_node_next(node))
        g_string_append_printf(text, "%s%s", text->len ? " and " : "",
                               (const char *)g_tree_node_key(node));
    return text_printable(text->str);
}

bool task_filter_check_known(const Selection *selection, const char *flag, GError **error)
{
    const Profile *profile = selection->profile;
    if (profile->sample_count == 0 || selection_tasks(selection)->known)
        return true;
    return error_set(error, ERROR_FAILED,
                     "%s: %s does not tell whose its samples are; record %s with this qprof", flag,
                     profile->path,
                     profile_counts_instructions(profile) ? "time, and stacks," : "stacks");
}

// The task that a flag is matched against, for this thread. NULL if --process rules the thread out.
static const Task *candidate(const Selection *selection, const Task *thread, bool threads)
{
    const Task *process = &selection_tasks(selection)->processes[thread->process];
    if (!threads)
        return process;
    return passes(selection_tasks(selection), process, false, selection->filter->processes) ? thread
                                                                                            : NULL;
}

static int compare_heaviest_first(gconstpointer left, gconstpointer right)
{
    uint64_t a = (*(const Numbered *const *)left)->weight;
    uint64_t b = (*(const Numbered *const *)right)->weight;
    return (a < b) - (a > b);
}

// Plain names, each once.
static char *list_busiest(const Selection *selection, bool threads)
{
    const Profile *profile = selection->profile;
    const Tasks *tasks = selection_tasks(selection);
    g_autofree uint64_t *weights = g_new0(uint64_t, tasks->thread_count + 1);
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (filter_has_kind(&(Filter){0}, selection_kind(selection, &profile->samples[i])))
            weights[tasks->sample_threads[i]] += profile_weight(profile, i);
    }
    g_autoptr(Numbering) names = numbering_new();
    for (uint32_t i = 0; i < tasks->thread_count; i++) {
        const Task *task = candidate(selection, &tasks->threads[i], threads);
        if (task && weights[i])
            numbering_get(names, (Key){{(uintptr_t)task->plain}}, NULL)->weight += weights[i];
    }
    g_autoptr(GPtrArray) sorted = numbering_sorted(names, compare_heaviest_first);
    GString *list = g_string_new(sorted->len ? "the busiest: " : "none was busy");
    for (guint i = 0; i < MIN(sorted->len, LISTED_NAMES); i++) {
        const Numbered *name = sorted->pdata[i];
        g_string_append_printf(list, "%s%s", i ? ", " : "",
                               (const char *)(uintptr_t)name->key.parts[0]);
    }
    if (sorted->len > LISTED_NAMES)
        g_string_append_printf(list, " (--by %s lists all)", threads ? "thread" : "process");
    return g_string_free(list, false);
}

static bool exists(const Selection *selection, bool threads, const char *text)
{
    const Tasks *tasks = selection_tasks(selection);
    for (uint32_t i = 0; i < tasks->thread_count; i++) {
        const Task *task = candidate(selection, &tasks->threads[i], threads);
        if (task && matches(tasks, task, threads, text))
            return true;
    }
    return false;
}

static bool check_flag(const Selection *selection, bool threads, bool each, GError **error)
{
    const Filter *filter = selection->filter;
    char **texts = threads ? filter->threads : filter->processes;
    const char *flag = threads ? "--thread" : "--process";
    if (!texts)
        return true;
    if (!task_filter_check_known(selection, flag, error))
        return false;
    const char *missing = NULL;
    bool some = false;
    for (char **text = texts; *text; text++) {
        if (exists(selection, threads, *text))
            some = true;
        else if (!missing)
            missing = *text;
    }
    if (!missing || (some && !each))
        return true;
    g_autofree char *printable = text_printable(missing);
    g_autofree char *busiest = list_busiest(selection, threads);
    return error_set(error, ERROR_USAGE, "%s: %s has no %s '%s'%s; %s", flag,
                     selection->profile->path, flag + 2, printable,
                     threads && filter->processes ? " in that process" : "", busiest);
}

bool task_filter_check(const Selection *selection, bool each, GError **error)
{
    return check_flag(selection, false, each, error) && check_flag(selection, true, each, error) &&
           (!selection->filter->group || task_filter_check_known(selection, "--group", error));
}

char *task_filter_describe(const Filter *filter)
{
    if (!filter_names_tasks(filter))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (char **name = filter->processes; name && *name; name++)
        g_string_append_printf(text, "%s%s", text->len ? " or " : "process ", *name);
    if (filter->threads)
        g_string_append(text, text->len ? ", thread " : "thread ");
    for (char **name = filter->threads; name && *name; name++)
        g_string_append_printf(text, "%s%s", name == filter->threads ? "" : " or ", *name);
    return text_printable(text->str);
}
