// Names from files that are given to a view, after the recording was made.
#include "object/debuginfod.h"
#include "object/synthetic_name.h"
#include "placement/wrong_file.h"
#include "profile/store.h"

// The file's index among the profile's images. One that the recording knows keeps its entry.
static uint32_t adopt_image(ProfileStore *store, ImageInfo info)
{
    info.path = store_text(store, info.path);
    info.absolute_path = g_string_chunk_insert_const(store->strings, info.absolute_path);
    info.fingerprint = store_text(store, info.fingerprint);
    for (guint i = 0; i < store->images->len; i++) {
        ImageInfo *known = &g_array_index(store->images, ImageInfo, i);
        bool elsewhere = known->placed && info.placed && known->offset != info.offset;
        if (known->fingerprint != info.fingerprint || elsewhere)
            continue;
        if (!known->placed)
            *known = info;
        return i;
    }
    g_array_append_val(store->images, info);
    return store->images->len - 1;
}

// A name replaces only one that says less.
typedef enum {
    KNOWN_NOTHING,
    KNOWN_FILE,
    KNOWN_START,
    KNOWN_SYMBOL,
} Known;

static Known known_in_file(const SourceFrame *frames, uint32_t depth, uint64_t start)
{
    if (depth == 0)
        return KNOWN_FILE;
    return name_is_synthetic(frames[depth - 1].function, start) ? KNOWN_START : KNOWN_SYMBOL;
}

static Known known_of(const ProfileStore *store, uint32_t index)
{
    if (g_array_index(store->locations, ProfileLocation, index).image == PROFILE_NO_IMAGE)
        return KNOWN_NOTHING;
    const StoredName *name = &g_array_index(store->names, StoredName, index);
    return name->depth == 0
               ? KNOWN_FILE
               : known_in_file(&g_array_index(store->source_frames, SourceFrame, name->first_frame),
                               name->depth, name->function_start);
}

static bool says_more(const ProfileStore *store, uint32_t index, const CodeName *name)
{
    return known_in_file(name->frames, name->depth, name->function_start) > known_of(store, index);
}

// The name's image is one of the profile's.
static void take_name(ProfileStore *store, uint32_t index, CodeName name)
{
    for (uint32_t i = 0; i < name.depth; i++) {
        name.frames[i].function = store_text(store, name.frames[i].function);
        name.frames[i].file = store_text(store, name.frames[i].file);
    }
    store_set_name(store, index, &name);
    if (!name.aliases || name.depth == 0 ||
        store_aliases(store, name.image_index, name.function_start))
        return;
    for (const char *const *alias = name.aliases; *alias; alias++) {
        const char *text = store_text(store, *alias);
        if (text != name.frames[name.depth - 1].function)
            store_add_alias(store, name.image_index, name.function_start, text);
    }
}

static void name_location(ProfileStore *store, uint32_t index, ImageSet *set,
                          uint32_t *image_indexes)
{
    const ProfileLocation *location = &g_array_index(store->locations, ProfileLocation, index);
    CodeName name;
    if (known_of(store, index) == KNOWN_SYMBOL || !image_set_name(set, &location->frame, &name) ||
        !says_more(store, index, &name))
        return;
    // A program that ran at many addresses may now be placed at another of them.
    if (location->image != PROFILE_NO_IMAGE &&
        g_str_equal(g_array_index(store->images, ImageInfo, location->image).fingerprint,
                    image_set_describe(set, name.image_index).fingerprint)) {
        name.image_index = location->image;
        take_name(store, index, name);
        return;
    }
    if (image_indexes[name.image_index] == PROFILE_NO_IMAGE)
        image_indexes[name.image_index] =
            adopt_image(store, image_set_describe(set, name.image_index));
    name.image_index = image_indexes[name.image_index];
    take_name(store, index, name);
}

// Reads the DWARF of the locations that lack a name, on all cores.
static void prepare_names(const ProfileStore *store, ImageSet *set)
{
    g_autoptr(GPtrArray) by_image = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (guint i = 0; i < store->locations->len; i++) {
        const Frame *frame = &g_array_index(store->locations, ProfileLocation, i).frame;
        Placement place;
        if (known_of(store, i) == KNOWN_SYMBOL || !image_set_locate(set, frame, &place))
            continue;
        while (by_image->len <= place.index)
            g_ptr_array_add(by_image, g_array_new(false, false, sizeof(uint64_t)));
        g_array_append_val(by_image->pdata[place.index], place.address);
    }
    for (guint i = 0; i < by_image->len; i++) {
        const GArray *addresses = by_image->pdata[i];
        image_prepare_names(image_with_names(image_set_image(set, i)),
                            (const uint64_t *)addresses->data, addresses->len);
    }
}

static bool add_file(const Profile *profile, ImageSet *set, const char *spec,
                     const char *const *specs, GError **error)
{
    const Arch *arch = arch_by_name(profile->setup.arch);
    if (image_set_add_file(set, spec, false, error) &&
        (!arch || image_set_check_arch(set, arch, error)))
        return true;
    g_autoptr(GPtrArray) pages = g_ptr_array_new();
    for (uint32_t i = 0; i < profile->page_count; i++)
        g_ptr_array_add(pages, (void *)profile->pages[i]);
    return wrong_file_suggest(spec, specs, arch, pages, error);
}

static bool add_given_names(Profile *profile, const char *const *specs, const char *const *folders,
                            GError **error)
{
    g_autoptr(ImageSet) set = image_set_new();
    const Arch *arch = arch_by_name(profile->setup.arch);
    if (!image_set_add_folders(set, folders, arch, error))
        return false;
    for (const char *const *spec = specs; spec && *spec; spec++) {
        if (!add_file(profile, set, *spec, specs, error))
            return false;
    }

    ProfileStore *store = profile->store;
    uint32_t given_count = image_set_count(set);
    for (uint32_t i = 0; i < profile->page_count; i++)
        image_set_add_page(set, profile->pages[i]);
    g_auto(GStrv) warnings = image_set_finish(set);
    for (char **warning = warnings; warning && *warning; warning++)
        store_add_warning(store, *warning);

    prepare_names(store, set);
    uint32_t image_count = image_set_count(set);
    g_autofree uint32_t *image_indexes = g_new(uint32_t, image_count);
    // A file from a folder is adopted only when it gives a name.
    for (uint32_t i = 0; i < image_count; i++)
        image_indexes[i] =
            i < given_count ? adopt_image(store, image_set_describe(set, i)) : PROFILE_NO_IMAGE;
    for (uint32_t i = 0; i < profile->location_count; i++)
        name_location(store, i, set, image_indexes);
    return true;
}

// The recording does not say whether a fingerprint is a build id, so this needs the file itself.
static void add_fetched_names(ProfileStore *store, uint32_t image_index, GPtrArray *warnings)
{
    const ProfileLocation *locations = (const void *)store->locations->data;
    g_autoptr(GArray) lacking = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t i = 0; i < store->locations->len; i++) {
        if (locations[i].image == image_index && known_of(store, i) != KNOWN_SYMBOL)
            g_array_append_val(lacking, i);
    }
    const ImageInfo *info = &g_array_index(store->images, ImageInfo, image_index);
    g_autoptr(Image) image = lacking->len ? image_open(info->absolute_path, NULL) : NULL;
    if (!image || !g_str_equal(image_fingerprint(image), info->fingerprint))
        return;
    if (!image_fetch_debug_file(image, NULL)) {
        image_add_fetch_warnings(image, warnings);
        return;
    }
    Image *named = image_with_names(image);
    for (guint i = 0; i < lacking->len; i++) {
        uint32_t index = g_array_index(lacking, uint32_t, i);
        CodeName name = {image_index, locations[index].file_address};
        name.depth = image_name(named, name.file_address, &name.function_start, name.frames);
        name.aliases = image_symbol_names(named, name.file_address);
        if (says_more(store, index, &name))
            take_name(store, index, name);
    }
}

bool profile_add_names(Profile *profile, const char *const *specs, const char *const *folders,
                       GError **error)
{
    bool any_given = (specs && *specs) || folders;
    if (!any_given && !debuginfod_is_wanted())
        return true;
    if (any_given && !add_given_names(profile, specs, folders, error))
        return false;
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    for (uint32_t i = 0; debuginfod_is_wanted() && i < profile->store->images->len; i++)
        add_fetched_names(profile->store, i, warnings);
    for (guint i = 0; i < warnings->len; i++)
        store_add_warning(profile->store, warnings->pdata[i]);
    store_publish(profile);
    return true;
}
