#include "profile/store.h"

#include "base/text.h"

// With room for one, so that even an empty array has an address to which its length may be added.
#define ARRAY_OF(Type) g_array_sized_new(false, false, sizeof(Type), 1)
#define STRING_BLOCK_BYTES 65536

Profile *store_new_profile(const char *path)
{
    ProfileStore *store = g_new(ProfileStore, 1);
    *store = (ProfileStore){
        .strings = g_string_chunk_new(STRING_BLOCK_BYTES),
        .images = ARRAY_OF(ImageInfo),
        .warnings = g_ptr_array_new(),
        .warning_set = g_hash_table_new(NULL, NULL),
        .marks = ARRAY_OF(ProfileMark),
        .console = ARRAY_OF(ProfileMark),
        .spans = ARRAY_OF(ProfileSpan),
        .pages = g_ptr_array_new_with_free_func(g_free),
        .pages_by_id = g_hash_table_new(g_int_hash, g_int_equal),
        .contents =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
        .locations = ARRAY_OF(ProfileLocation),
        .names = ARRAY_OF(StoredName),
        .source_frames = ARRAY_OF(SourceFrame),
        .aliased = numbering_new(),
        .aliases = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
        .stacks = ARRAY_OF(ProfileStack),
        .samples = ARRAY_OF(ProfileSample),
        .weights = ARRAY_OF(uint64_t),
        .durations = ARRAY_OF(ProfileDurations),
        .buckets = ARRAY_OF(DurationBucket),
        .calls = ARRAY_OF(uint64_t),
        .label_pool = label_pool_new(),
        .labels = g_ptr_array_new(),
        .functions = ARRAY_OF(ProfileFunction),
        .lines = ARRAY_OF(ProfileLine),
    };
    for (size_t i = 0; i < SAMPLE_MORE_VALUES; i++)
        store->more_values[i] = ARRAY_OF(uint64_t);
    ProfileStack empty = {.end = STACK_NOT_WALKED};
    g_array_append_val(store->stacks, empty);

    Profile *profile = g_new0(Profile, 1);
    profile->store = store;
    profile->path = store_text(store, path);
    return profile;
}

void profile_free(Profile *profile)
{
    if (!profile)
        return;
    ProfileStore *store = profile->store;
    GArray *arrays[] = {store->images,        store->marks,   store->locations, store->names,
                        store->source_frames, store->stacks,  store->samples,   store->weights,
                        store->functions,     store->lines,   store->durations, store->buckets,
                        store->calls,         store->console, store->spans};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_array_unref(arrays[i]);
    for (size_t i = 0; i < SAMPLE_MORE_VALUES; i++)
        g_array_unref(store->more_values[i]);
    g_free(store->new_weights);
    g_ptr_array_unref(store->labels);
    label_pool_free(store->label_pool);
    numbering_free(store->aliased);
    g_ptr_array_unref(store->aliases);
    g_hash_table_unref(store->pages_by_id);
    g_hash_table_unref(store->contents);
    g_ptr_array_unref(store->pages);
    g_hash_table_unref(store->warning_set);
    g_ptr_array_unref(store->warnings);
    g_string_chunk_free(store->strings);
    g_free(store);
    g_free(profile);
}

const char *store_text(ProfileStore *store, const char *text)
{
    if (!text)
        return NULL;
    g_autofree char *printable = text_printable(text);
    return g_string_chunk_insert_const(store->strings, printable);
}

void store_add_warning(ProfileStore *store, const char *text)
{
    g_autofree char *printable = text_printable_lines(text);
    char *kept = g_string_chunk_insert_const(store->strings, printable);
    if (g_hash_table_add(store->warning_set, kept))
        g_ptr_array_add(store->warnings, kept);
}

void store_set_name(ProfileStore *store, uint32_t location, const CodeName *name)
{
    ProfileLocation *place = &g_array_index(store->locations, ProfileLocation, location);
    place->image = name ? name->image_index : PROFILE_NO_IMAGE;
    place->file_address = name ? name->file_address : 0;

    StoredName stored = {0};
    if (name && name->depth) {
        stored = (StoredName){name->function_start, store->source_frames->len, name->depth};
        g_array_append_vals(store->source_frames, name->frames, name->depth);
    }
    g_array_index(store->names, StoredName, location) = stored;
    if (stored.depth == IMAGE_MAX_INLINE_DEPTH)
        store_add_warning(store, "some code is inlined 63 or more calls deep; calls beyond that "
                                 "count for the function that they were inlined into");
}

void store_add_alias(ProfileStore *store, uint32_t image, uint64_t start, const char *name)
{
    uint32_t number = numbering_get(store->aliased, (Key){{image, start}}, NULL)->number;
    if (number == store->aliases->len)
        g_ptr_array_add(store->aliases, g_array_new(true, false, sizeof name));
    g_array_append_val(store->aliases->pdata[number], name);
}

const char *const *store_aliases(const ProfileStore *store, uint32_t image, uint64_t start)
{
    const Numbered *function = numbering_find(store->aliased, (Key){{image, start}});
    const GArray *names = function ? store->aliases->pdata[function->number] : NULL;
    return names ? (const char *const *)names->data : NULL;
}

static const void *elements(const GArray *array, uint32_t *count)
{
    *count = array->len;
    return array->data;
}

void store_publish(Profile *profile)
{
    const ProfileStore *store = profile->store;
    store_derive_functions(profile);
    profile->images = elements(store->images, &profile->image_count);
    profile->marks = elements(store->marks, &profile->mark_count);
    profile->console = elements(store->console, &profile->console_count);
    profile->spans = elements(store->spans, &profile->span_count);
    profile->functions = elements(store->functions, &profile->function_count);
    profile->locations = elements(store->locations, &profile->location_count);
    profile->stacks = elements(store->stacks, &profile->stack_count);
    profile->warnings = (const char *const *)store->warnings->pdata;
    profile->warning_count = store->warnings->len;
    profile->pages = (const CodePage *const *)store->pages->pdata;
    profile->page_count = store->pages->len;
    profile->samples = (const void *)store->samples->data;
    profile->sample_count = store->samples->len;
    profile->weights = profile->own_weights =
        store->weights->len ? (const void *)store->weights->data : NULL;
    for (uint32_t i = 0; i < profile->setup.more_value_count; i++)
        profile->more_values[i] = (const void *)store->more_values[i]->data;
    profile->labels = (const LabelSet *const *)store->labels->pdata;
    profile->labelled_count = store->labels->len;
    profile->durations = elements(store->durations, &profile->durations_count);
    profile->buckets = (const void *)store->buckets->data;
    if (profile_has_calls(profile))
        store_derive_calls(profile);
}

const CodePage *profile_page(const Profile *profile, uint32_t id)
{
    return id && profile->store ? g_hash_table_lookup(profile->store->pages_by_id, &id) : NULL;
}
