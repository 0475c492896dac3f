#include "placement/image_set_private.h"

void image_set_list_entry(ImageSet *set, ImageEntry *entry)
{
    if (entry->listing != UNLISTED)
        return;
    entry->listing = set->listed->len;
    g_ptr_array_add(set->listed, entry);
}

void image_set_use_entry(ImageSet *set, ImageEntry *entry)
{
    image_set_list_entry(set, entry);
    if (set->fetcher)
        debug_fetcher_add(set->fetcher, entry->image);
}

bool image_set_choose_owner(ImageSet *set, PageOwner *owner)
{
    bool changed = page_owner_choose(owner, set->entries);
    if (owner->hit && !page_owner_is_disputed(owner, owner->page->address + owner->page->first_pc))
        image_set_use_entry(set, owner->entry);
    return changed;
}

void image_set_choose_owners(ImageSet *set, const GPtrArray *pages)
{
    bool changed = false;
    for (guint i = 0; i < pages->len; i++) {
        PageOwner *owner = owner_of(set, ((const CodePage *)pages->pdata[i])->id);
        changed |= owner && image_set_choose_owner(set, owner);
    }
    set->generation += changed;
}
