#include "placement/image_set_search.h"

#include "placement/image_set_private.h"

// Each holds a file open. Beyond these, one that explains no page is closed again.
#define MAX_UNLISTED_ENTRIES 128

// Whether no other file could fit the page better. A near match may be another program's, and
// a module that is in use already may have the same code as another.
static bool is_explained(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = owner_of(set, page->id);
    return owner->hit &&
           (!owner->entry->found || (!page->space && !image_is_object(owner->entry->image)));
}

static const CodePage *page_at(ImageSet *set, guint index)
{
    LOCK_SCOPE(set);
    return index < set->pages->len ? set->pages->pdata[index] : NULL;
}

static ImageEntry *open_candidate(ImageSet *set, const char *path)
{
    Image *image = image_open_with(path, symbol_tree_debug_search(set->tree), NULL);
    if (!image)
        return NULL;
    ImageEntry *entry = g_new(ImageEntry, 1);
    *entry = (ImageEntry){.image = image,
                          .placer = placer_new(image, NULL),
                          .absolute_path = g_canonicalize_filename(path, NULL),
                          .optional = true,
                          .found = true,
                          .listing = UNLISTED};
    return entry;
}

// Gives the placer the pages of one privilege from `next` on, and all later ones. Hold the lock.
static void follow_pages(ImageSet *set, ImageEntry *entry, bool user, guint next,
                         GPtrArray *changed)
{
    for (; next < set->pages->len; next++) {
        const CodePage *page = set->pages->pdata[next];
        if (page->user == user)
            placer_add_page(entry->placer, page, changed);
    }
    entry->follows[user] = true;
}

// Appends to `changed` the pages that match the file.
static void try_candidate(ImageSet *set, const char *path, bool user, GPtrArray *changed)
{
    ImageEntry *entry = g_hash_table_lookup(set->opened, path);
    if (entry && !entry->follows[user]) {
        LOCK_SCOPE(set);
        follow_pages(set, entry, user, 0, changed);
        return;
    }
    if (g_hash_table_contains(set->opened, path))
        return;
    entry = open_candidate(set, path);
    g_hash_table_insert(set->opened, (void *)path, entry);
    if (!entry)
        return;
    // Nothing else knows this placer yet, so it catches up without holding up the sampler.
    guint next = 0;
    for (const CodePage *page; (page = page_at(set, next)); next++) {
        if (page->user == user)
            placer_add_page(entry->placer, page, changed);
    }
    LOCK_SCOPE(set);
    follow_pages(set, entry, user, next, changed);
    if (!placer_main_mapping(entry->placer) &&
        set->entries->len - set->listed->len >= MAX_UNLISTED_ENTRIES) {
        g_hash_table_remove(set->opened, path);
        image_entry_free(entry);
        return;
    }
    g_ptr_array_add(set->entries, entry);
}

void image_set_search(void *context, const void *code_page)
{
    ImageSet *set = context;
    const CodePage *page = code_page;
    // The same bytes at another address point to the same files, which are open by now.
    if (is_explained(set, page) ||
        !g_hash_table_add(set->searched[page->user], (void *)page->bytes))
        return;
    CandidateFile candidates[SYMBOL_TREE_MAX_CANDIDATES];
    unsigned count = symbol_tree_candidates(set->tree, page, candidates);
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    // Close rivals are all opened before any is listed.
    unsigned tried = 0;
    for (; tried < count && candidates[tried].bytes * 2 >= candidates[0].bytes; tried++)
        try_candidate(set, candidates[tried].path, page->user, changed);
    LOCK_SCOPE(set);
    image_set_choose_owners(set, changed);
    set->candidates_left_out |= tried == SYMBOL_TREE_MAX_CANDIDATES &&
                                !owner_of(set, page->id)->hit &&
                                candidates[tried - 1].bytes >= PAGE_BYTES / 2;
}
