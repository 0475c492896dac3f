#include "view/next_step.h"

#include "base/text.h"
#include "profile/short_name.h"

char *next_step(const Selection *selection, const BreakdownRow *leader)
{
    const Profile *profile = selection->profile;
    g_autofree char *path = text_printable_word(profile->path);
    const SampleCounts *counts = &selection->counts;
    if (profile->weighing != ON_CPU)
        return NULL;
    if (profile->setup.off_cpu && counts->kinds[SAMPLE_IDLE] > counts_total(counts) / 2)
        return g_strdup_printf("To see what it waits for: qprof report -i %s --off-cpu", path);
    // Code without a name has advice of its own.
    if (leader->function->bucket)
        return NULL;
    g_autofree char *name = short_name(leader->function->name, (NameDetail){0});
    g_autofree char *word = text_printable_word(name);
    if (profile_has_calls(profile) || (!leader->function->file && selection_walked(selection)))
        return g_strdup_printf("To see who calls the first: qprof report -i %s --peek %s", path,
                               word);
    return g_strdup_printf("To see inside the first: qprof annotate -i %s %s%s", path,
                           *name == '-' ? "-- " : "", word);
}
