// Tells of the files in a set that match nothing, or match badly.
#include "placement/image_set.h"
#include "placement/image_set_private.h"
#include "placement/wrong_file.h"

static GPtrArray *unnamed_pages(const ImageSet *set)
{
    GPtrArray *pages = g_ptr_array_new();
    for (unsigned i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        const PageOwner *owner = owner_of(set, page->id);
        if (!owner->hit)
            g_ptr_array_add(pages, (void *)page);
    }
    return pages;
}

static void clear_status(void *status)
{
    g_free(((FileStatus *)status)->warning);
}

// Those of the files that may deserve a warning. Hold the lock.
static GArray *take_statuses(const ImageSet *set, const GPtrArray *unnamed)
{
    bool any_placed = false;
    for (uint32_t i = 0; i < set->listed->len; i++)
        any_placed |= placer_main_mapping(entry_at(set, i)->placer) != NULL;
    GArray *statuses = g_array_new(false, false, sizeof(FileStatus));
    g_array_set_clear_func(statuses, clear_status);
    for (uint32_t i = 0; i < set->listed->len; i++) {
        const ImageEntry *entry = entry_at(set, i);
        bool placed = placer_main_mapping(entry->placer) != NULL;
        if (entry->found || (entry->optional && any_placed && !placed))
            continue;
        FileStatus status = {entry->image, placer_warning(entry->placer, unnamed), placed,
                             placer_saw_its_code(entry->placer)};
        g_array_append_val(statuses, status);
    }
    return statuses;
}

// The disk is searched without the lock, which a sampler may need while it has the guest paused.
static void add_placement_warnings(ImageSet *set, GPtrArray *warnings)
{
    g_mutex_lock(&set->lock);
    g_autoptr(GPtrArray) unnamed = unnamed_pages(set);
    unsigned named_count = g_hash_table_size(set->owners) - unnamed->len;
    g_autoptr(GArray) statuses = take_statuses(set, unnamed);
    g_autofree const char **given = g_new0(const char *, set->listed->len + 1);
    for (uint32_t i = 0; i < set->listed->len; i++)
        given[i] = entry_at(set, i)->absolute_path;
    g_mutex_unlock(&set->lock);

    if (set->boot_image && named_count == 0) {
        char *warning = wrong_file_boot_image_warning(set->boot_image, unnamed);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
    for (guint i = 0; i < statuses->len; i++) {
        char *warning = wrong_file_warning(&g_array_index(statuses, FileStatus, i), unnamed,
                                           named_count, given);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
}

static void add_ambiguity_warnings(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    for (guint i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        page_owner_add_warning(owner_of(set, page->id), warnings);
    }
    if (set->candidates_left_out)
        g_ptr_array_add(warnings,
                        g_strdup_printf("some code that ran has no names: it is like %d or more "
                                        "files under --symbol-dir, and no more than that are "
                                        "tried; give the one that ran with -k",
                                        SYMBOL_TREE_MAX_CANDIDATES));
}

// The Images that were given, and are placed.
static GPtrArray *given_images(ImageSet *set)
{
    LOCK_SCOPE(set);
    GPtrArray *images = g_ptr_array_new();
    for (uint32_t i = 0; i < set->listed->len; i++) {
        const ImageEntry *entry = entry_at(set, i);
        if (!entry->found && placer_main_mapping(entry->placer))
            g_ptr_array_add(images, entry->image);
    }
    return images;
}

char **image_set_warnings(ImageSet *set)
{
    GPtrArray *warnings = g_ptr_array_new();
    add_placement_warnings(set, warnings);
    add_ambiguity_warnings(set, warnings);
    g_autoptr(GPtrArray) images = given_images(set);
    for (guint i = 0; i < images->len; i++)
        image_add_warnings(images->pdata[i], warnings);
    for (uint32_t i = 0; i < image_set_count(set); i++)
        image_add_fetch_warnings(image_set_image(set, i), warnings);
    g_ptr_array_add(warnings, NULL);
    return (char **)g_ptr_array_free(warnings, false);
}
