// Brings files from the folders of --symbol-dir into the set, as pages point to them.
#include "placement/image_set_private.h"

// Each holds a file open. Beyond these, one that explains no page is closed again.
#define MAX_IDLE_CANDIDATES 128

// Whether no other file could fit the page better. A near match may be another program's, and
// a module that is in use already may have a twin.
static bool is_explained(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = owner_of(set, page->id);
    return owner->claim &&
           (!owner->member->found || (!page->space && !image_is_object(owner->member->image)));
}

static const CodePage *page_at(ImageSet *set, guint index)
{
    LOCK_SCOPE(set);
    return index < set->pages->len ? set->pages->pdata[index] : NULL;
}

static ImageEntry *open_lead(ImageSet *set, const char *path)
{
    Image *image = image_open_with(path, symbol_tree_debug_search(set->tree), NULL);
    if (!image)
        return NULL;
    ImageEntry *member = g_new(ImageEntry, 1);
    *member = (ImageEntry){.image = image,
                           .placer = placer_new(image, NULL),
                           .absolute_path = g_canonicalize_filename(path, NULL),
                           .optional = true,
                           .found = true,
                           .listing = UNLISTED};
    return member;
}

// Gives the placer the pages of one privilege from `next` on, and all later ones. Hold the lock.
static void follow_pages(ImageSet *set, ImageEntry *member, bool user, guint next,
                         GPtrArray *changed)
{
    for (; next < set->pages->len; next++) {
        const CodePage *page = set->pages->pdata[next];
        if (page->user == user)
            placer_add_page(member->placer, page, changed);
    }
    member->follows[user] = true;
}

// Appends to `changed` the pages that the file claims.
static void try_lead(ImageSet *set, const char *path, bool user, GPtrArray *changed)
{
    ImageEntry *member = g_hash_table_lookup(set->opened, path);
    if (member && !member->follows[user]) {
        LOCK_SCOPE(set);
        follow_pages(set, member, user, 0, changed);
        return;
    }
    if (g_hash_table_contains(set->opened, path))
        return;
    member = open_lead(set, path);
    g_hash_table_insert(set->opened, (void *)path, member);
    if (!member)
        return;
    // Nothing else knows this placer yet, so it catches up without holding up the sampler.
    guint next = 0;
    for (const CodePage *page; (page = page_at(set, next)); next++) {
        if (page->user == user)
            placer_add_page(member->placer, page, changed);
    }
    LOCK_SCOPE(set);
    follow_pages(set, member, user, next, changed);
    if (!placer_main_load(member->placer) &&
        set->candidates->len - set->members->len >= MAX_IDLE_CANDIDATES) {
        g_hash_table_remove(set->opened, path);
        member_free(member);
        return;
    }
    g_ptr_array_add(set->candidates, member);
}

static void search_tree(void *context, const CodePage *page)
{
    ImageSet *set = context;
    // The same bytes at another address lead to the same files, which are open by now.
    if (is_explained(set, page) ||
        !g_hash_table_add(set->searched[page->user], (void *)page->bytes))
        return;
    CandidateFile leads[SYMBOL_TREE_MAX_LEADS];
    unsigned count = symbol_tree_leads(set->tree, page, leads);
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    // Close rivals are all opened before any is listed.
    unsigned tried = 0;
    for (; tried < count && leads[tried].bytes * 2 >= leads[0].bytes; tried++)
        try_lead(set, leads[tried].path, page->user, changed);
    LOCK_SCOPE(set);
    image_set_choose_owners(set, changed);
    set->leads_left_out |= tried == SYMBOL_TREE_MAX_LEADS && !owner_of(set, page->id)->claim &&
                           leads[tried - 1].bytes >= PAGE_BYTES / 2;
}

bool image_set_add_folders(ImageSet *set, const char *const *folders, const Arch *arch,
                           GError **error)
{
    if (!folders || !*folders)
        return true;
    set->tree = symbol_tree_new(folders, arch, error);
    if (set->tree)
        set->finder = search_thread_new(search_tree, set);
    return set->tree != NULL;
}

void image_set_search_on_the_spot(ImageSet *set)
{
    if (!set->finder)
        return;
    symbol_tree_wait(set->tree);
    g_clear_pointer(&set->finder, search_thread_free);
}

void image_set_search(ImageSet *set, const CodePage *page)
{
    if (set->finder)
        search_thread_add(set->finder, page);
    else
        search_tree(set, page);
}
