#include "placement/page_owner.h"

void image_entry_free(void *data)
{
    ImageEntry *entry = data;
    placer_free(entry->placer);
    image_free(entry->image);
    g_free(entry->absolute_path);
    g_free(entry);
}

void page_owner_free(void *data)
{
    PageOwner *owner = data;
    g_clear_pointer(&owner->alternatives, g_array_unref);
    g_free(owner);
}

static int64_t closeness(const PageHit *hit)
{
    return (int64_t)hit->equal_bytes - hit->different_bytes;
}

// Where files share code, the closest match wins, and then the file of which more has run.
static int64_t compare_hits(const PageHit *hit, const PageHit *other)
{
    int64_t margin = closeness(hit) - closeness(other);
    return margin != 0 ? margin
                       : (int64_t)hit->mapping->matching_pages - other->mapping->matching_pages;
}

// Between copies of one file: the one that was given, and then the one that is not stripped.
static bool is_better_copy(const ImageEntry *entry, const ImageEntry *other)
{
    size_t symbols = image_symbols(entry->image)->count;
    size_t other_symbols = image_symbols(other->image)->count;
    bool adds_lines = image_has_dwarf(entry->image) && !image_has_dwarf(other->image);
    return (other->found || other_symbols == 0) &&
           (symbols > other_symbols || (symbols == other_symbols && adds_lines));
}

static const char *first_name(const PageOwner *owner)
{
    uint64_t address = owner->page->address + owner->page->first_pc - owner->hit->mapping->offset;
    const Symbol *symbol = symbol_table_find(image_symbols(owner->entry->image), address);
    return symbol ? symbol->name : NULL;
}

// Code bytes are better proof than a map's fit, but a stripped file leaves the page to its map.
static int64_t compare_owners(const PageOwner *a, const PageOwner *b)
{
    bool a_has_code = image_has_code(a->entry->image);
    if (a_has_code == image_has_code(b->entry->image))
        return compare_hits(a->hit, b->hit);
    return a_has_code == (first_name(a_has_code ? a : b) != NULL) ? 1 : -1;
}

// A file that was merely found, and that other pages of the process speak against, takes no page
// from one that fits it as well.
static bool is_lookalike(const PageOwner *next, const PageOwner *best)
{
    const Mapping *mapping = next->hit->mapping;
    return next->entry->found && mapping->space && closeness(next->hit) <= closeness(best->hit) &&
           mapping->other_build_pages >= MAX(best->hit->mapping->other_build_pages, 1);
}

static AmbiguousMatch as_alternative(const PageOwner *owner)
{
    return (AmbiguousMatch){owner->entry->image, owner->hit->mapping->offset};
}

// A floating page has run in many processes, so what else ran in the first of them proves nothing.
static bool fits_as_well(const PageOwner *other, const PageOwner *best)
{
    if (best->page->floating)
        return closeness(other->hit) >= closeness(best->hit);
    return compare_hits(other->hit, best->hit) >= 0 &&
           other->hit->mapping->other_build_pages <= best->hit->mapping->other_build_pages;
}

// That the user gave one of the two settles the matter.
static bool is_alternative(const PageOwner *other, const PageOwner *best)
{
    const ImageEntry *a = other->entry;
    const ImageEntry *b = best->entry;
    return a != b && a->found == b->found && a->optional == b->optional &&
           image_has_code(a->image) && image_has_code(b->image) && fits_as_well(other, best) &&
           !ambiguous_match_is_copy(a->image, b->image);
}

static GArray *find_alternatives(const GPtrArray *entries, const PageOwner *best)
{
    GArray *alternatives = NULL;
    for (guint i = 0; i < entries->len; i++) {
        ImageEntry *entry = entries->pdata[i];
        PageOwner other = {best->page, placer_find_hit(entry->placer, best->page), entry, NULL};
        if (!other.hit || !is_alternative(&other, best))
            continue;
        alternatives =
            alternatives ? alternatives : g_array_new(false, false, sizeof(AmbiguousMatch));
        AmbiguousMatch alternative = as_alternative(&other);
        g_array_append_val(alternatives, alternative);
    }
    return alternatives;
}

static guint alternative_count(const PageOwner *owner)
{
    return owner->alternatives ? owner->alternatives->len : 0;
}

bool page_owner_is_disputed(const PageOwner *owner, uint64_t address)
{
    for (guint i = 0; i < alternative_count(owner); i++) {
        if (!ambiguous_match_agrees_at(as_alternative(owner),
                                       g_array_index(owner->alternatives, AmbiguousMatch, i),
                                       address))
            return true;
    }
    return false;
}

bool page_owner_choose(PageOwner *owner, const GPtrArray *entries)
{
    PageOwner best = {.page = owner->page};
    unsigned hits = 0;
    for (guint i = 0; i < entries->len; i++) {
        ImageEntry *entry = entries->pdata[i];
        PageOwner next = {owner->page, placer_find_hit(entry->placer, owner->page), entry, NULL};
        hits += next.hit != NULL;
        if (!next.hit || (best.hit && is_lookalike(&next, &best)))
            continue;
        int64_t margin = best.hit ? compare_owners(&next, &best) : 1;
        if (margin > 0 || (margin == 0 && is_better_copy(entry, best.entry)))
            best = next;
    }
    if (best.hit && hits > 1)
        best.alternatives = find_alternatives(entries, &best);
    bool changed =
        best.hit != owner->hit || alternative_count(&best) != alternative_count(owner) ||
        (best.alternatives && memcmp(best.alternatives->data, owner->alternatives->data,
                                     best.alternatives->len * sizeof(AmbiguousMatch)) != 0);
    g_clear_pointer(&owner->alternatives, g_array_unref);
    *owner = best;
    return changed;
}

void page_owner_add_warning(const PageOwner *owner, GPtrArray *warnings)
{
    for (guint i = 0; i < alternative_count(owner); i++) {
        AmbiguousMatch alternative = g_array_index(owner->alternatives, AmbiguousMatch, i);
        if (!ambiguous_match_agrees_on_page(as_alternative(owner), alternative, owner->page)) {
            ambiguous_match_add_warning(owner->entry->image, alternative.image, warnings);
            break;
        }
    }
}
