// What the files behind placement/image_set.h share.
#pragma once

#include "placement/debug_fetcher.h"
#include "placement/page_owner.h"
#include "placement/search_thread.h"
#include "placement/symbol_tree.h"

#define UNLISTED UINT32_MAX

typedef struct ImageSet {
    GMutex lock;        // never held while DWARF is read
    GPtrArray *entries; // every ImageEntry
    GPtrArray *listed;  // those that callers see: given, or found and in use
    GPtrArray *pages;
    GHashTable *owners; // page id to PageOwner
    uint32_t generation;
    DebugFetcher *fetcher; // or NULL

    SymbolTree *tree;            // or NULL
    SearchThread *search_thread; // NULL while searches are made on the spot
    // The search's own: a CandidateFile's path to its ImageEntry, or to NULL if it is of no use.
    GHashTable *opened;
    GHashTable *searched[2];  // likewise; by CodePage.user, the bytes that were looked up
    bool candidates_left_out; // a page found no file, though more were like it than were tried
    char *boot_image;         // a guessed file that could not be opened, or NULL
} ImageSet;

#define LOCK_SCOPE(set) \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(set)->lock)

static inline ImageEntry *entry_at(const ImageSet *set, uint32_t index)
{
    return set->listed->pdata[index];
}

// Hold the lock.
static inline PageOwner *owner_of(const ImageSet *set, uint32_t page_id)
{
    return g_hash_table_lookup(set->owners, GUINT_TO_POINTER(page_id));
}

// The functions below need the lock too.

// Gives the entry the next index, unless it has one.
void image_set_list_entry(ImageSet *set, ImageEntry *entry);

// For an entry that owns code which ran: lists it, and has its debug file fetched.
void image_set_use_entry(ImageSet *set, ImageEntry *entry);

// Chooses a page's owner anew, and returns whether it changed.
bool image_set_choose_owner(ImageSet *set, PageOwner *owner);

// Does that for these CodePages, and starts a new generation if any changed.
void image_set_choose_owners(ImageSet *set, const GPtrArray *pages);
