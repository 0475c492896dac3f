// Loads a recording piece by piece, and decides what to do with one that is damaged or too large.
#include <inttypes.h>

#include "base/clock.h"
#include "profile/load_spans.h"

// Stacks and strings are shared in the file, but a view may go through them for each use.
#define MAX_SAMPLED_FRAMES (UINT64_C(1) << 36)
#define MAX_NAME_BYTES (UINT64_C(1) << 30)

// Returns what kept the file from being read to its end, to follow its name; NULL if nothing did.
static char *load_pieces(Loader *loader, PieceReader *reader)
{
    PieceStatus status;
    PieceType type;
    Cursor records;
    while ((status = piece_read(reader, &type, &records)) == PIECE_READ) {
        if (type == PIECE_END) {
            if (piece_read(reader, &type, &records) == PIECE_NONE_LEFT)
                return NULL;
            return g_strdup_printf("is damaged: it goes on after its end, at byte %" PRIu64,
                                   piece_reader_offset(reader));
        }
        if (!load_records(loader, type, &records))
            break;
    }
    if (loader->excess)
        return g_strconcat("holds more than qprof can load: ", loader->excess, NULL);
    if (status == PIECE_NONE_LEFT || status == PIECE_CUT_SHORT)
        return g_strdup("was cut short, or is still being recorded");
    return g_strdup_printf("is damaged at byte %" PRIu64, piece_reader_offset(reader));
}

static void note_incomplete(Loader *loader, const char *fault)
{
    Profile *profile = loader->profile;
    // The totals are older than the last samples.
    profile->totals.elapsed_ns += loader->latest_ns - loader->latest_at_totals_ns;
    g_autofree char *warning = g_strdup_printf(
        "%s %s; showing the %u samples of its first %.2f s. Code may lack its name, which "
        "-k FILE restores",
        profile->path, fault, loader->store->samples->len,
        (double)loader->latest_ns / NS_PER_SECOND);
    store_add_warning(loader->store, warning);
}

static bool has_too_many_frames(const Profile *profile)
{
    g_autofree uint32_t *depths = g_new0(uint32_t, profile->stack_count);
    for (uint32_t i = PROFILE_EMPTY_STACK + 1; i < profile->stack_count; i++) {
        const ProfileStack *stack = &profile->stacks[i];
        depths[i] = depths[stack->caller] + profile->locations[stack->location].line_count;
    }
    uint64_t frames = 0;
    for (size_t i = 0; i < profile->sample_count; i++)
        frames += depths[profile->samples[i].stack];
    return frames > MAX_SAMPLED_FRAMES;
}

static bool has_too_much_text(const Profile *profile)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < profile->function_count && bytes <= MAX_NAME_BYTES; i++) {
        const ProfileFunction *function = &profile->functions[i];
        bytes += strlen(function->name) + (function->file ? strlen(function->file) : 0);
        for (const char *const *alias = function->aliases;
             alias && *alias && bytes <= MAX_NAME_BYTES; alias++)
            bytes += strlen(*alias) + 1;
    }
    return bytes > MAX_NAME_BYTES;
}

static bool check_bulk(const Profile *profile, GError **error)
{
    const char *excess = NULL;
    if (has_too_many_frames(profile))
        excess =
            "over 2^36 frames in its samples; record for less long, or with a lower --max-stack";
    else if (has_too_much_text(profile))
        excess = "over 1 GiB of function names; record again";
    return !excess || error_set(error, ERROR_FAILED, "%s holds more than qprof can load: %s",
                                profile->path, excess);
}

Profile *profile_load(const char *path, GError **error)
{
    g_autoptr(PieceReader) reader = piece_reader_open(path, error);
    if (!reader)
        return NULL;

    g_autoptr(Profile) profile = store_new_profile(path);
    g_autoptr(GArray) strings = g_array_new(false, true, sizeof(LoadedString));
    g_autoptr(GArray) cpu_times_ns = g_array_new(false, true, sizeof(int64_t));
    g_array_set_size(strings, 1); // id 0 stands for no string
    g_autoptr(GPtrArray) cpu_labels = g_ptr_array_new();
    g_autoptr(GPtrArray) label_sets = g_ptr_array_new();
    g_autoptr(GPtrArray) run_labels = g_ptr_array_new();
    Loader loader = {profile,    profile->store, strings,   cpu_times_ns,
                     cpu_labels, label_sets,     run_labels};

    g_autofree char *fault = load_pieces(&loader, reader);
    if (!loader.has_setup) {
        error_set(error, ERROR_FAILED, "%s %s, and nothing in it can be read; record again", path,
                  fault ? fault : "is damaged");
        return NULL;
    }
    if (fault)
        note_incomplete(&loader, fault);
    load_spans_finish(&loader);
    profile->complete = !fault;
    profile->cpu_count = cpu_times_ns->len;
    store_publish(profile);
    return check_bulk(profile, error) ? g_steal_pointer(&profile) : NULL;
}
