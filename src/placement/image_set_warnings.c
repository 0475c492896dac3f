// Tells of the files in a set that match nothing, or match badly.
#include "placement/image_set_private.h"
#include "placement/wrong_file.h"

static GPtrArray *unnamed_pages(const ImageSet *set)
{
    GPtrArray *pages = g_ptr_array_new();
    for (unsigned i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        const PageOwner *owner = owner_of(set, page->id);
        if (!owner->claim)
            g_ptr_array_add(pages, (void *)page);
    }
    return pages;
}

static void clear_standing(void *standing)
{
    g_free(((FileStanding *)standing)->warning);
}

// Those of the files that may deserve a warning. Hold the lock.
static GArray *take_standings(const ImageSet *set)
{
    bool any_placed = false;
    for (uint32_t i = 0; i < set->members->len; i++)
        any_placed |= placer_main_load(member_at(set, i)->placer) != NULL;
    GArray *standings = g_array_new(false, false, sizeof(FileStanding));
    g_array_set_clear_func(standings, clear_standing);
    for (uint32_t i = 0; i < set->members->len; i++) {
        const ImageEntry *member = member_at(set, i);
        bool placed = placer_main_load(member->placer) != NULL;
        if (member->found || (member->optional && any_placed && !placed))
            continue;
        FileStanding standing = {member->image, placer_warning(member->placer), placed,
                                 placer_saw_its_code(member->placer)};
        g_array_append_val(standings, standing);
    }
    return standings;
}

// The disk is searched without the lock, which a sampler may need while it has the guest paused.
static void add_placement_warnings(ImageSet *set, GPtrArray *warnings)
{
    g_mutex_lock(&set->lock);
    g_autoptr(GPtrArray) unnamed = unnamed_pages(set);
    unsigned named_count = g_hash_table_size(set->owners) - unnamed->len;
    g_autoptr(GArray) standings = take_standings(set);
    g_autofree const char **given = g_new0(const char *, set->members->len + 1);
    for (uint32_t i = 0; i < set->members->len; i++)
        given[i] = member_at(set, i)->absolute_path;
    g_mutex_unlock(&set->lock);

    if (set->boot_image && named_count == 0) {
        char *warning = wrong_file_boot_image_warning(set->boot_image, unnamed);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
    for (guint i = 0; i < standings->len; i++) {
        char *warning = wrong_file_warning(&g_array_index(standings, FileStanding, i), unnamed,
                                           named_count, given);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
}

static void add_twin_warnings(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    for (guint i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        page_owner_add_warning(owner_of(set, page->id), warnings);
    }
}

static void add_search_warning(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    if (set->leads_left_out)
        g_ptr_array_add(warnings,
                        g_strdup_printf("some code that ran has no names: it is like %d or more "
                                        "files under --symbol-dir, and no more than that are "
                                        "tried; give the one that ran with -k",
                                        SYMBOL_TREE_MAX_LEADS));
}

// The Images that were given, and are placed.
static GPtrArray *given_images(ImageSet *set)
{
    LOCK_SCOPE(set);
    GPtrArray *images = g_ptr_array_new();
    for (uint32_t i = 0; i < set->members->len; i++) {
        const ImageEntry *member = member_at(set, i);
        if (!member->found && placer_main_load(member->placer))
            g_ptr_array_add(images, member->image);
    }
    return images;
}

char **image_set_warnings(ImageSet *set)
{
    GPtrArray *warnings = g_ptr_array_new();
    add_placement_warnings(set, warnings);
    add_twin_warnings(set, warnings);
    add_search_warning(set, warnings);
    g_autoptr(GPtrArray) images = given_images(set);
    for (guint i = 0; i < images->len; i++)
        image_add_warnings(images->pdata[i], warnings);
    g_ptr_array_add(warnings, NULL);
    return (char **)g_ptr_array_free(warnings, false);
}
