// Names from files that are given to a view, after the recording was made.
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

static void name_location(ProfileStore *store, uint32_t index, ImageSet *set,
                          uint32_t *image_indexes)
{
    const ProfileLocation *location = &g_array_index(store->locations, ProfileLocation, index);
    CodeName name;
    if (g_array_index(store->names, StoredName, index).depth ||
        !image_set_name(set, &location->frame, &name) ||
        (name.depth == 0 && location->image != PROFILE_NO_IMAGE))
        return;
    if (image_indexes[name.image_index] == PROFILE_NO_IMAGE)
        image_indexes[name.image_index] =
            adopt_image(store, image_set_describe(set, name.image_index));
    name.image_index = image_indexes[name.image_index];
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

// Reads the DWARF of the locations that lack a name, on all cores.
static void prepare_names(const ProfileStore *store, ImageSet *set)
{
    g_autoptr(GPtrArray) by_image = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    for (guint i = 0; i < store->locations->len; i++) {
        const Frame *frame = &g_array_index(store->locations, ProfileLocation, i).frame;
        Placement place;
        if (g_array_index(store->names, StoredName, i).depth ||
            !image_set_locate(set, frame, &place))
            continue;
        while (by_image->len <= place.index)
            g_ptr_array_add(by_image, g_array_new(false, false, sizeof(uint64_t)));
        g_array_append_val(by_image->pdata[place.index], place.address);
    }
    for (guint i = 0; i < by_image->len; i++) {
        const GArray *addresses = by_image->pdata[i];
        image_prepare_names(image_set_image(set, i), (const uint64_t *)addresses->data,
                            addresses->len);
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

bool profile_add_names(Profile *profile, const char *const *specs, const char *const *folders,
                       GError **error)
{
    if ((!specs || !*specs) && !folders)
        return true;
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
    store_publish(profile);
    return true;
}
