#include "diff/comparable.h"

#include <string.h>

#include "profile/warnings.h"
#include "selection/task_filter.h"

static void warn_if_unlike(GPtrArray *warnings, const char *what, const char *a, const char *b,
                           const char *effect)
{
    if (a && b && strcmp(a, b) != 0)
        warnings_add(warnings, "the recordings differ in %s (%s and %s), which alone can move %s",
                     what, a, b, effect);
}

static bool require_alike(const char *what, const Profile *first, const char *a,
                          const Profile *other, const char *b, GError **error)
{
    return strcmp(a, b) == 0 ||
           error_set(error, ERROR_FAILED,
                     "cannot compare %s with %s: their %s differ (%s and %s); record both alike",
                     first->path, other->path, what, a, b);
}

static void warn_of_ids(GPtrArray *warnings, const Selection *first, const Selection *other)
{
    g_autofree char *a = task_filter_resolve_ids(first);
    g_autofree char *b = task_filter_resolve_ids(other);
    if (strcmp(a, b) != 0)
        warnings_add(warnings, "the ids stand for %s in %s, but for %s in %s; give names instead",
                     *a ? a : "nothing", first->profile->path, *b ? b : "nothing",
                     other->profile->path);
}

bool comparable_check(const Selection *first, const Selection *other, GPtrArray *warnings,
                      GError **error)
{
    const Profile *a = first->profile;
    const Profile *b = other->profile;
    if (!require_alike("events", a, event_name(a->setup.event), b, event_name(b->setup.event),
                       error) ||
        !require_alike("clocks", a, profile_clock_name(a), b, profile_clock_name(b), error) ||
        !require_alike("architectures", a, a->setup.arch, b, b->setup.arch, error))
        return false;
    if (profile_metric(a) != profile_metric(b))
        return error_set(error, ERROR_FAILED,
                         "%s is shown by %s, and %s by %s; choose one with --metric", a->path,
                         metric_names[profile_metric(a)], b->path, metric_names[profile_metric(b)]);
    if (other->counts.selected == 0)
        return error_set(error, ERROR_FAILED,
                         "%s has no samples to compare; record while the guest is busy, or loosen "
                         "the filters",
                         b->path);

    warn_of_ids(warnings, first, other);
    warn_if_unlike(warnings, "call graph", a->setup.call_graph, b->setup.call_graph, "totals");
    if (profile_is_exact(a))
        return true;
    warn_if_unlike(warnings, "sampler", a->setup.sampler, b->setup.sampler, "shares");
    warn_if_unlike(warnings, "accelerator", accelerator_name(a->setup.accelerator),
                   accelerator_name(b->setup.accelerator), "shares");
    warn_if_unlike(warnings, "QEMU version", a->setup.qemu_version.text, b->setup.qemu_version.text,
                   "shares");
    g_autofree char *a_cpus = g_strdup_printf("%u", a->cpu_count);
    g_autofree char *b_cpus = g_strdup_printf("%u", b->cpu_count);
    warn_if_unlike(warnings, "number of vCPUs", a_cpus, b_cpus, "shares");
    if (drift_of(b) == DRIFT_PRESENT)
        warnings_add(warnings,
                     "the %s sampler sees some time at the next device "
                     "access, so a change may show in the wrong function; "
                     "`qprof report` says what can avoid that",
                     b->setup.sampler);
    return true;
}
