// What the files behind placement/image_set.h share.
#pragma once

#include "placement/image_set.h"
#include "placement/page_owner.h"
#include "placement/search_thread.h"
#include "placement/symbol_tree.h"

#define UNLISTED UINT32_MAX

struct ImageSet {
    GMutex lock;           // never held while DWARF is read
    GPtrArray *candidates; // every ImageEntry
    GPtrArray *members;    // those that are listed
    GPtrArray *pages;
    GHashTable *owners; // page id to PageOwner
    uint32_t generation;

    SymbolTree *tree;     // or NULL
    SearchThread *finder; // NULL while searches are made on the spot
    // The search's own: a CandidateFile's path to its ImageEntry, or to NULL if it is of no use.
    GHashTable *opened;
    GHashTable *searched[2]; // likewise; by CodePage.user, the bytes that were looked up
    bool leads_left_out;     // a page found no file, though more were like it than were tried
    char *boot_image;        // a guessed file that could not be opened, or NULL
};

#define LOCK_SCOPE(set) \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(set)->lock)

static inline ImageEntry *member_at(const ImageSet *set, uint32_t index)
{
    return set->members->pdata[index];
}

// Hold the lock.
static inline PageOwner *owner_of(const ImageSet *set, uint32_t page_id)
{
    return g_hash_table_lookup(set->owners, GUINT_TO_POINTER(page_id));
}

// Chooses the owners of these CodePages anew. Hold the lock.
void image_set_choose_owners(ImageSet *set, const GPtrArray *pages);

// Looks in the tree for the file of a page that has been added, now or on the finder's thread.
void image_set_search(ImageSet *set, const CodePage *page);
