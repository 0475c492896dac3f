#include "view/advice.h"

#include "profile/short_name.h"
#include "view/labels.h"
#include "view/summary.h"

#define ENOUGH_WHOLE_PERCENT 90
#define HINT_PERCENT 1

#define BUILD_CURE "build the guest with -g, or with -fno-omit-frame-pointer"
#define FIRMWARE "[firmware]"

// Weights, by where the frames that were added lie.
typedef struct {
    const Selection *selection;
    uint64_t *functions; // of a bucket, only what lies in no file
    uint64_t *stripped;  // by image: what lies in it and has no name
} Places;

static Places places_new(const Selection *selection)
{
    return (Places){selection, g_new0(uint64_t, selection->function_count),
                    g_new0(uint64_t, selection->profile->image_count)};
}

static void places_clear(Places *places)
{
    g_free(places->functions);
    g_free(places->stripped);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Places, places_clear)

static void places_add(Places *places, const SelectionFrame *frame, uint64_t weight)
{
    uint32_t image = frame->location ? frame->location->image : PROFILE_NO_IMAGE;
    if (image != PROFILE_NO_IMAGE && selection_function(places->selection, frame->function)->bucket)
        places->stripped[image] += weight;
    else
        places->functions[frame->function] += weight;
}

static uint64_t bucket_weight(const Places *places, const char *name)
{
    uint64_t weight = 0;
    for (uint32_t id = 0; id < places->selection->function_count; id++) {
        const ProfileFunction *function = selection_function(places->selection, id);
        if (function->bucket && g_str_equal(function->name, name))
            weight += places->functions[id];
    }
    return weight;
}

// The recording does not say whether qprof started the guest, so its QEMU may be all that lacked.
static const char *plugin_condition(const Profile *profile)
{
    char *rest;
    const char *version = profile->setup.qemu_version;
    uint64_t major = g_ascii_strtoull(version ? version : "", &rest, 10);
    uint64_t minor = *rest == '.' ? g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    return major > 9 || (major == 9 && minor >= 2) ? "" : " on QEMU 9.2 or later";
}

char *advice_on_drift(const Profile *profile)
{
    return g_strconcat(drift_cure(profile), plugin_condition(profile), NULL);
}

// For stacks that the code is to blame for. `half` is half of all that were cut.
static char *advise_by_place(const Selection *selection, StackEnd commonest, uint64_t half)
{
    g_auto(Places) stops = places_new(selection);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (selection->frames[frame->caller].function == selection->cut_function)
            places_add(&stops, frame, frame->total);
    }
    const Profile *profile = selection->profile;
    for (uint32_t i = 0; i < profile->image_count; i++) {
        if (stops.stripped[i] > half)
            return g_strdup_printf("most stop where %s has no symbols; record with that file as it "
                                   "was before `strip`",
                                   labels_base_name(profile->images[i].path));
    }
    if (bucket_weight(&stops, FIRMWARE) > half)
        return g_strdup("most stop in firmware; leave it out with --time, or record with its file");
    if (selection->cut_in_unnamed_code > half)
        return g_strdup("most stop in code that has no name; record with -k FILE for that code");
    if (commonest == STACK_CUT_IN_USER)
        return g_strdup("record with its file, by -k FILE or --symbol-dir DIR; build it with -g");
    for (uint32_t id = 0; id < profile->function_count; id++) {
        if (stops.functions[id] <= half || profile->functions[id].bucket)
            continue;
        g_autofree char *name = short_name(profile->functions[id].name, (NameDetail){0});
        return g_strdup_printf("most stop in %s; unless the stack begins there, " BUILD_CURE, name);
    }
    return g_strdup(BUILD_CURE);
}

char *advice_on_stacks(const Selection *selection)
{
    uint64_t walked = summary_walked(selection);
    uint64_t whole = selection->ends[STACK_WHOLE];
    if (walked == 0 || summary_percent(whole, walked) >= ENOUGH_WHOLE_PERCENT)
        return NULL;
    StackEnd commonest = STACK_CUT_DEPTH;
    for (StackEnd end = commonest; end < STACK_END_COUNT; end++) {
        if (selection->ends[end] > selection->ends[commonest])
            commonest = end;
    }
    if (commonest == STACK_CUT_DEPTH)
        return g_strdup("record with a higher --max-stack");
    if (commonest == STACK_CUT_TORN)
        return g_strdup_printf("use the plugin: start the guest with `qprof record -- COMMAND`%s",
                               plugin_condition(selection->profile));
    return advise_by_place(selection, commonest, (walked - whole) / 2);
}

char **advice_on_names(const Selection *selection)
{
    static const struct {
        const char *bucket;
        const char *hint;
    } buckets[] = {
        {"[unknown]", "is code that no given file names. Add its ELF file, with symbols: -k FILE, "
                      "or --symbol-dir DIR."},
        {"[user]",
         "is user-mode code that no given file names. Add it: -k FILE, or --symbol-dir DIR."},
        {FIRMWARE, "is firmware or a boot loader. Leave it out with --time, or name it with "
                   "-k FILE."},
    };
    g_auto(Places) self = places_new(selection);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++)
        places_add(&self, &selection->frames[i], selection->frames[i].self);

    g_autoptr(GStrvBuilder) hints = g_strv_builder_new();
    for (uint32_t i = 0; i < selection->profile->image_count; i++) {
        double percent = summary_percent(self.stripped[i], selection->counts.selected);
        if (percent < HINT_PERCENT)
            continue;
        g_autofree char *hint = g_strdup_printf(
            "%.1f%% ran where %s has no symbols. Give that file as it was before `strip`, or its "
            "debug file; --by address shows the places.",
            percent, labels_base_name(selection->profile->images[i].path));
        g_strv_builder_add(hints, hint);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(buckets); i++) {
        uint64_t weight = bucket_weight(&self, buckets[i].bucket);
        if (summary_percent(weight, selection->counts.selected) < HINT_PERCENT)
            continue;
        g_autofree char *hint = g_strjoin(" ", buckets[i].bucket, buckets[i].hint, NULL);
        g_strv_builder_add(hints, hint);
    }
    return g_strv_builder_end(hints);
}
