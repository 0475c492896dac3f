// Decides which names are one function.
//
// A real function is known by its image, name and start. An inlined one has no start, so it is
// known by its image, name and source file, and is the same as a real function that has those.
#include "object/synthetic_name.h"
#include "profile/store.h"

typedef struct {
    const Profile *profile;
    ProfileStore *store;
    // The value of each key is a function's id.
    Numbering *by_start;
    Numbering *by_file; // under no file is the first function of each name
} Functions;

// `place` is a start or a file. The strings are the store's, so equal pointers mean equal text.
static Key key_of(uint32_t image, const char *name, uint64_t place)
{
    return (Key){{image, (uintptr_t)name, place}};
}

static void remember(Numbering *table, Key key, uint32_t id)
{
    if (!numbering_find(table, key))
        numbering_get(table, key, NULL)->value = id;
}

// The id under `key`, which becomes that of `function` if there is none yet.
static uint32_t intern(Functions *functions, Numbering *table, Key key, ProfileFunction function)
{
    const Numbered *known = numbering_find(table, key);
    if (known)
        return known->value;
    uint32_t id = functions->store->functions->len;
    g_array_append_val(functions->store->functions, function);
    remember(table, key, id);
    remember(functions->by_file, key_of(function.image, function.name, 0), id);
    return id;
}

static uint32_t real_function(Functions *functions, uint32_t image, uint64_t start,
                              const SourceFrame *frame)
{
    uint32_t id =
        intern(functions, functions->by_start, key_of(image, frame->function, start),
               (ProfileFunction){.name = frame->function,
                                 .start = start,
                                 .image = image,
                                 .synthetic = name_is_synthetic(frame->function, start),
                                 .aliases = store_aliases(functions->store, image, start)});
    ProfileFunction *function = &g_array_index(functions->store->functions, ProfileFunction, id);
    if (!function->file && frame->file) {
        function->file = frame->file;
        remember(functions->by_file, key_of(image, frame->function, (uintptr_t)frame->file), id);
    }
    return id;
}

static uint32_t inlined_function(Functions *functions, uint32_t image, const SourceFrame *frame)
{
    return intern(functions, functions->by_file,
                  key_of(image, frame->function, (uintptr_t)frame->file),
                  (ProfileFunction){.name = frame->function, .file = frame->file, .image = image});
}

static uint32_t bucket_function(Functions *functions, const ProfileLocation *location)
{
    const CodePage *page = profile_page(functions->profile, location->frame.page);
    g_autofree char *label =
        location->image == PROFILE_NO_IMAGE
            ? g_strdup(frame_bucket_name(&location->frame, page))
            : synthetic_name_without_start(
                  g_array_index(functions->store->images, ImageInfo, location->image).path);
    const char *name = store_text(functions->store, label);
    return intern(functions, functions->by_start, key_of(PROFILE_NO_IMAGE, name, 0),
                  (ProfileFunction){.name = name, .image = PROFILE_NO_IMAGE, .bucket = true});
}

// The less that is known of a frame, the later it is settled, so that it can join a function that
// is better known, whatever the order of the samples.
typedef enum {
    PASS_REAL,
    PASS_INLINED,
    PASS_INLINED_WITHOUT_FILE,
    PASS_COUNT,
} Pass;

static void settle_lines(Functions *functions, Pass pass, const ProfileLocation *location,
                         const StoredName *name, ProfileLine *lines)
{
    if (name->depth == 0 && pass == PASS_REAL)
        lines[0] = (ProfileLine){.function = bucket_function(functions, location)};

    for (uint32_t i = 0; i < name->depth; i++) {
        const SourceFrame *frame =
            &g_array_index(functions->store->source_frames, SourceFrame, name->first_frame + i);
        bool real = i == name->depth - 1;
        Pass inlined_pass = frame->file ? PASS_INLINED : PASS_INLINED_WITHOUT_FILE;
        if (pass != (real ? PASS_REAL : inlined_pass))
            continue;
        uint32_t id = real ? real_function(functions, location->image, name->function_start, frame)
                           : inlined_function(functions, location->image, frame);
        lines[i] = (ProfileLine){.function = id, .line = frame->line, .file = frame->file};
    }
}

void store_derive_functions(Profile *profile)
{
    ProfileStore *store = profile->store;
    ProfileLocation *locations = (void *)store->locations->data;
    const StoredName *names = (const void *)store->names->data;

    guint line_count = 0;
    for (guint i = 0; i < store->locations->len; i++) {
        locations[i].line_count = MAX(names[i].depth, 1);
        line_count += locations[i].line_count;
    }
    g_array_set_size(store->lines, line_count);
    g_array_set_size(store->functions, 0);

    g_autoptr(Numbering) by_start = numbering_new();
    g_autoptr(Numbering) by_file = numbering_new();
    Functions functions = {profile, store, by_start, by_file};
    for (Pass pass = 0; pass < PASS_COUNT; pass++) {
        ProfileLine *lines = (void *)store->lines->data;
        for (guint i = 0; i < store->locations->len; i++) {
            settle_lines(&functions, pass, &locations[i], &names[i], lines);
            locations[i].lines = lines;
            lines += locations[i].line_count;
        }
    }
}
