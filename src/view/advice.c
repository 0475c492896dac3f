#include "view/advice.h"

#include <string.h>

#include "arch/field_table.h"
#include "profile/short_name.h"
#include "unwind/walk.h"
#include "view/display_names.h"
#include "view/rule_coverage.h"

#define ENOUGH_WHOLE_PERCENT 90
#define HINT_PERCENT 1
// Leaving out the firmware's time must leave at least this much.
#define MIN_REST_PERCENT 10

// Why a frame has no name, or that it has one.
typedef enum {
    SITE_NAMED,
    SITE_STRIPPED,   // its file has no symbol there
    SITE_DIFFERS,    // it lies where a file's code is loaded, but the bytes are others
    SITE_UNREADABLE, // its code could not be read, so nothing can be matched with it
    SITE_UNKNOWN,    // from here on: no file matches it
    SITE_USER,
    SITE_FIRMWARE,
    SITE_KIND_COUNT,
} SiteKind;

typedef struct {
    SiteKind kind;
    uint32_t image; // for the first three kinds
} Site;

static const struct {
    const char *bucket;
    const char *meaning;
} unmatched[SITE_KIND_COUNT] = {
    [SITE_UNKNOWN] = {"[unknown]", "code"},
    [SITE_USER] = {"[user]", "user-mode code"},
    [SITE_FIRMWARE] = {"[firmware]", "unpaged code, such as firmware,"},
};

static Site site_of(const Profile *profile, const ProfileLocation *location)
{
    const ProfileFunction *function = &profile->functions[profile_real_line(location)->function];
    if (location->image != PROFILE_NO_IMAGE)
        return (Site){function->bucket || function->synthetic ? SITE_STRIPPED : SITE_NAMED,
                      location->image};
    const Frame *frame = &location->frame;
    if (frame->page == 0)
        return (Site){SITE_UNREADABLE};
    // Programs share their addresses, so there an address proves nothing.
    for (uint32_t i = 0; i < profile->image_count && !(frame->flags & FRAME_USER); i++) {
        const ImageInfo *file = &profile->images[i];
        if (file->placed && coverage_has_code(file, frame->address - file->offset))
            return (Site){SITE_DIFFERS, i};
    }
    SiteKind kind = SITE_FIRMWARE;
    while (kind > SITE_UNKNOWN && !g_str_equal(function->name, unmatched[kind].bucket))
        kind--;
    return (Site){kind};
}

// Weights are kept by place: SITE_KIND_COUNT of them for each image.
static size_t weight_count(const Profile *profile)
{
    return (size_t)MAX(profile->image_count, 1) * SITE_KIND_COUNT;
}

static size_t index_of(Site site)
{
    return (size_t)site.image * SITE_KIND_COUNT + site.kind;
}

static Site site_at(size_t index)
{
    return (Site){index % SITE_KIND_COUNT, index / SITE_KIND_COUNT};
}

// A file that was given and never placed. A guessed one, which has no warning, does not count, and
// neither does a module in which no sample fell.
static const char *refused_file(const Profile *profile)
{
    for (uint32_t i = 0; i < profile->image_count; i++) {
        const ImageInfo *file = &profile->images[i];
        for (uint32_t j = 0; !file->placed && j < profile->warning_count; j++) {
            if (g_str_has_prefix(profile->warnings[j], file->path))
                return display_base_name(file->path);
        }
    }
    return NULL;
}

// The moment from which no firmware is selected, or -1 if little would be left.
static int64_t end_of_firmware(const Selection *selection)
{
    const Profile *profile = selection->profile;
    int64_t end_ns = -1;
    for (size_t i = 0; i < profile->sample_count; i++) {
        const SelectionFrame *frame = &selection->frames[selection->sample_frames[i]];
        if (frame->location && g_str_equal(selection_function(selection, frame->function)->name,
                                           unmatched[SITE_FIRMWARE].bucket))
            end_ns = MAX(end_ns, profile->samples[i].time_ns);
    }
    uint64_t rest = 0;
    for (size_t i = 0; i < profile->sample_count; i++) {
        if (selection->sample_frames[i] != SELECTION_ROOT && profile->samples[i].time_ns > end_ns)
            rest += profile_weight(profile, i);
    }
    return percent_of(rest, selection->counts.selected) >= MIN_REST_PERCENT ? end_ns : -1;
}

// Sentences on code that no file matches.
static char *advise_on_unmatched(const Selection *selection, SiteKind kind)
{
    const Profile *profile = selection->profile;
    const char *refused = refused_file(profile);
    GString *text = g_string_new(NULL);
    if (refused)
        g_string_printf(
            text,
            "%s was given, but not found running. If another file ran, name that one: -k FILE.",
            refused);
    else if (strstr(profile->setup.command_line, "--symbol-dir"))
        g_string_assign(text, "No file in the --symbol-dir folders matches it either.");
    else
        g_string_assign(text, "Add it: -k FILE, or --symbol-dir DIR.");
    int64_t end_ns = kind == SITE_FIRMWARE ? end_of_firmware(selection) : -1;
    if (end_ns >= 0)
        g_string_append_printf(text, " `--time %" G_GINT64_FORMAT "ms,` leaves it out.",
                               end_ns / 1000000 + 1);
    return g_string_free(text, false);
}

// To follow "ran" or "stop", for a site that has no name.
static char *describe_unnamed(const Selection *selection, Site site)
{
    const Profile *profile = selection->profile;
    if (site.kind == SITE_STRIPPED)
        return g_strdup_printf("where %s has no symbols. Give that file as it was before `strip`, "
                               "or its debug file; --by address shows the places.",
                               display_base_name(profile->images[site.image].path));
    if (site.kind == SITE_DIFFERS)
        return g_strdup_printf("where %s is loaded, in code that differs from that file: the guest "
                               "has rewritten it, or it is another build.",
                               display_base_name(profile->images[site.image].path));
    if (site.kind == SITE_UNREADABLE)
        return g_strdup("at addresses where no code could be read, so no file can name them; --by "
                        "address shows the places.");
    g_autofree char *advice = advise_on_unmatched(selection, site.kind);
    return g_strdup_printf("in %s that no given file matches. %s", unmatched[site.kind].meaning,
                           advice);
}

// Older recordings hold no obstacles, but their QEMU's version shows the commonest.
static char *advise_direct(const RecordingSetup *setup)
{
    const Arch *arch = arch_by_name(setup->arch);
    const FieldTable *table = arch ? arch->fields : NULL;
    bool too_old =
        table && setup->qemu_version.text &&
        !qemu_version_at_least(setup->qemu_version, table->fresh_since[0], table->fresh_since[1]);
    if (!table || too_old || setup_obstacle(setup, "direct"))
        return NULL;
    return g_strdup("record with --sampler direct on QEMU's host");
}

static char *advise_plugin(const RecordingSetup *setup)
{
    bool new_enough = qemu_version_at_least(setup->qemu_version, 9, 2);
    if (new_enough && setup_obstacle(setup, "plugin"))
        return NULL;
    return g_strconcat("start the guest with `qprof record -- COMMAND`",
                       new_enough ? "" : " on QEMU 9.2 or later", NULL);
}

char *advice_on_drift(const Profile *profile)
{
    const RecordingSetup *setup = &profile->setup;
    g_autofree char *direct = advise_direct(setup);
    g_autofree char *plugin = advise_plugin(setup);
    if (direct && plugin)
        return g_strjoin(", or ", direct, plugin, NULL);
    if (direct || plugin)
        return g_strdup(direct ? direct : plugin);
    return g_strdup_printf("none as this guest runs. The plugin: %s. The direct sampler: %s",
                           setup_obstacle(setup, "plugin"),
                           setup_obstacle(setup, "direct") ? setup_obstacle(setup, "direct")
                                                           : "it lacks this CPU");
}

static bool is_stop(const Selection *selection, const SelectionFrame *frame)
{
    return frame->location && selection->frames[frame->caller].function == selection->cut_function;
}

// For stacks that stop in a file's functions. `half` is half of all that were cut.
static char *advise_on_rules(const Selection *selection, uint32_t image, uint64_t half)
{
    const Profile *profile = selection->profile;
    const ImageInfo *file = &profile->images[image];
    g_autofree uint64_t *functions = g_new0(uint64_t, selection->function_count);
    uint64_t coverages[COVERAGE_NONE + 1] = {0};
    const SelectionFrame *heaviest[COVERAGE_NONE + 1] = {0};
    Coverage usual = COVERAGE_UNKNOWN;
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (!is_stop(selection, frame) || frame->location->image != image || frame->total == 0)
            continue;
        Coverage coverage = coverage_at(file, frame->location->file_address);
        functions[frame->function] += frame->total;
        coverages[coverage] += frame->total;
        if (!heaviest[coverage] ||
            functions[frame->function] > functions[heaviest[coverage]->function])
            heaviest[coverage] = frame;
        usual = coverages[coverage] > coverages[usual] ? coverage : usual;
    }
    const SelectionFrame *example = heaviest[usual];
    if (!example || coverages[usual] <= half)
        return NULL;
    g_autofree char *name =
        short_name(selection_function(selection, example->function)->name, (NameDetail){0});
    bool alone = functions[example->function] > half;
    g_autofree char *advice =
        usual == COVERAGE_HAS_RULES && g_str_equal(profile->setup.call_graph, "fp")
            ? g_strdup("it has unwind rules, which --call-graph fp ignores; leave that flag out")
            : coverage_advice(usual, file, example->file);
    if (!advice)
        return alone ? g_strdup_printf("most stop in %s", name) : NULL;
    return g_strdup_printf("most stop in %s%s: %s", alone ? "" : "code such as ", name, advice);
}

// For stacks that the code is to blame for. `half` is half of all that were cut.
static char *advise_by_site(const Selection *selection, uint64_t half)
{
    const Profile *profile = selection->profile;
    g_autofree uint64_t *weights = g_new0(uint64_t, weight_count(profile));
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (is_stop(selection, frame))
            weights[index_of(site_of(profile, frame->location))] += frame->total;
    }
    for (size_t i = 0; i < weight_count(profile); i++) {
        Site site = site_at(i);
        if (weights[i] <= half)
            continue;
        if (site.kind == SITE_NAMED)
            return advise_on_rules(selection, site.image, half);
        g_autofree char *where = describe_unnamed(selection, site);
        return g_strconcat("most stop ", where, NULL);
    }
    return NULL;
}

static char *advise_on_depth(const Profile *profile)
{
    for (uint32_t i = 0; i < profile->stack_count; i++) {
        if (profile->stacks[i].depth >= WALK_MAX_DEPTH)
            return g_strdup_printf("no --max-stack goes beyond %d frames", WALK_MAX_DEPTH);
    }
    return g_strdup(ADVICE_CURE "record with a higher --max-stack");
}

bool advice_stacks_are_poor(const Selection *selection)
{
    uint64_t walked = selection_walked(selection);
    return walked > 0 && percent_of(selection->ends[STACK_WHOLE], walked) < ENOUGH_WHOLE_PERCENT;
}

char *advice_on_stacks(const Selection *selection)
{
    if (!advice_stacks_are_poor(selection))
        return NULL;
    StackEnd commonest = STACK_CUT_DEPTH;
    for (StackEnd end = commonest; end < STACK_END_COUNT; end++) {
        if (selection->ends[end] > selection->ends[commonest])
            commonest = end;
    }
    if (commonest == STACK_CUT_UNSEEN)
        return g_strdup("the shadow stack knows only the calls that it saw a thread make, so none "
                        "from before a "
                        "fork or from before qprof came; `qprof record -- COMMAND` sees a guest "
                        "from its start");
    if (commonest == STACK_CUT_DEPTH)
        return advise_on_depth(selection->profile);
    if (commonest == STACK_CUT_TORN && selection->profile->setup.accelerator == ACCELERATOR_KVM)
        return g_strdup("too little of them was copied; qprof copies more once it has met such a "
                        "stack, up to 128 KiB");
    if (commonest == STACK_CUT_TORN) {
        g_autofree char *plugin = advise_plugin(&selection->profile->setup);
        return plugin ? g_strconcat(ADVICE_CURE "use the plugin: ", plugin, NULL)
                      : g_strdup(ADVICE_CURE "--sampler gdb, which pauses the guest to read it");
    }
    return advise_by_site(selection,
                          (selection_walked(selection) - selection->ends[STACK_WHOLE]) / 2);
}

// Telling the sites apart may open files, which a trace of unnamed code is not worth.
static bool has_unnamed_share(const Selection *selection)
{
    uint64_t unnamed = 0;
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (!frame->location)
            continue;
        const ProfileFunction *function = selection_function(selection, frame->function);
        if (function->bucket || function->synthetic)
            unnamed += frame->self;
    }
    return percent_of(unnamed, selection->counts.selected) >= HINT_PERCENT;
}

char **advice_on_names(const Selection *selection)
{
    const Profile *profile = selection->profile;
    if (!has_unnamed_share(selection))
        return g_new0(char *, 1);
    g_autofree uint64_t *weights = g_new0(uint64_t, weight_count(profile));
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->location && frame->self > 0)
            weights[index_of(site_of(profile, frame->location))] += frame->self;
    }
    g_autoptr(GStrvBuilder) hints = g_strv_builder_new();
    for (size_t i = 0; i < weight_count(profile); i++) {
        Site site = site_at(i);
        double percent = percent_of(weights[i], selection->counts.selected);
        if (site.kind == SITE_NAMED || percent < HINT_PERCENT)
            continue;
        const char *bucket = unmatched[site.kind].bucket;
        g_autofree char *rest =
            bucket ? advise_on_unmatched(selection, site.kind) : describe_unnamed(selection, site);
        g_autofree char *hint = bucket ? g_strdup_printf("%s is %s that no given file names. %s",
                                                         bucket, unmatched[site.kind].meaning, rest)
                                       : g_strdup_printf("%.1f%% ran %s", percent, rest);
        g_strv_builder_add(hints, hint);
    }
    return g_strv_builder_end(hints);
}
