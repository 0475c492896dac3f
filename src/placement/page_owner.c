#include "placement/page_owner.h"

void member_free(void *data)
{
    ImageEntry *member = data;
    placer_free(member->placer);
    image_free(member->image);
    g_free(member->absolute_path);
    g_free(member);
}

void page_owner_free(void *data)
{
    PageOwner *owner = data;
    g_clear_pointer(&owner->twins, g_array_unref);
    g_free(owner);
}

static int64_t closeness(const PageHit *claim)
{
    return (int64_t)claim->equal_bytes - claim->different_bytes;
}

// Where files share code, the closest match wins, and then the file of which more has run.
static int64_t compare_claims(const PageHit *claim, const PageHit *other)
{
    int64_t lead = closeness(claim) - closeness(other);
    return lead != 0 ? lead : (int64_t)claim->load->matching_pages - other->load->matching_pages;
}

// Between copies of one file: the one that was given, and then the one that is not stripped.
static bool is_better_copy(const ImageEntry *member, const ImageEntry *other)
{
    size_t symbols = image_symbols(member->image)->count;
    size_t other_symbols = image_symbols(other->image)->count;
    bool adds_lines = image_has_dwarf(member->image) && !image_has_dwarf(other->image);
    return (other->found || other_symbols == 0) &&
           (symbols > other_symbols || (symbols == other_symbols && adds_lines));
}

static const char *first_name(const PageOwner *owner)
{
    uint64_t address = owner->page->address + owner->page->first_pc - owner->claim->load->offset;
    const Symbol *symbol = symbol_table_find(image_symbols(owner->member->image), address);
    return symbol ? symbol->name : NULL;
}

// Code bytes are better proof than a map's fit, but a stripped file leaves the page to its map.
static int64_t compare_owners(const PageOwner *a, const PageOwner *b)
{
    bool a_has_code = image_has_code(a->member->image);
    if (a_has_code == image_has_code(b->member->image))
        return compare_claims(a->claim, b->claim);
    return a_has_code == (first_name(a_has_code ? a : b) != NULL) ? 1 : -1;
}

// A file that was merely found, and that other pages of the process speak against, takes no page
// from one that fits it as well.
static bool is_lookalike(const PageOwner *next, const PageOwner *best)
{
    const Mapping *load = next->claim->load;
    return next->member->found && load->space && closeness(next->claim) <= closeness(best->claim) &&
           load->other_build_pages >= MAX(best->claim->load->other_build_pages, 1);
}

static Twin as_twin(const PageOwner *owner)
{
    return (Twin){owner->member->image, owner->claim->load->offset};
}

// A floating page has run in many processes, so what else ran in the first of them proves nothing.
static bool fits_as_well(const PageOwner *other, const PageOwner *best)
{
    if (best->page->floating)
        return closeness(other->claim) >= closeness(best->claim);
    return compare_claims(other->claim, best->claim) >= 0 &&
           other->claim->load->other_build_pages <= best->claim->load->other_build_pages;
}

// That the user gave one of the two settles the matter.
static bool is_twin(const PageOwner *other, const PageOwner *best)
{
    const ImageEntry *a = other->member;
    const ImageEntry *b = best->member;
    return a != b && a->found == b->found && a->optional == b->optional &&
           image_has_code(a->image) && image_has_code(b->image) && fits_as_well(other, best) &&
           !twins_are_copies(a->image, b->image);
}

static GArray *find_twins(const GPtrArray *candidates, const PageOwner *best)
{
    GArray *twins = NULL;
    for (guint i = 0; i < candidates->len; i++) {
        ImageEntry *member = candidates->pdata[i];
        PageOwner other = {best->page, placer_claim(member->placer, best->page), member, NULL};
        if (!other.claim || !is_twin(&other, best))
            continue;
        twins = twins ? twins : g_array_new(false, false, sizeof(Twin));
        Twin twin = as_twin(&other);
        g_array_append_val(twins, twin);
    }
    return twins;
}

static guint twin_count(const PageOwner *owner)
{
    return owner->twins ? owner->twins->len : 0;
}

bool page_owner_is_disputed(const PageOwner *owner, uint64_t address)
{
    for (guint i = 0; i < twin_count(owner); i++) {
        if (!twins_agree_at(as_twin(owner), g_array_index(owner->twins, Twin, i), address))
            return true;
    }
    return false;
}

bool page_owner_choose(PageOwner *owner, const GPtrArray *candidates)
{
    PageOwner best = {.page = owner->page};
    unsigned claims = 0;
    for (guint i = 0; i < candidates->len; i++) {
        ImageEntry *member = candidates->pdata[i];
        PageOwner next = {owner->page, placer_claim(member->placer, owner->page), member, NULL};
        claims += next.claim != NULL;
        if (!next.claim || (best.claim && is_lookalike(&next, &best)))
            continue;
        int64_t lead = best.claim ? compare_owners(&next, &best) : 1;
        if (lead > 0 || (lead == 0 && is_better_copy(member, best.member)))
            best = next;
    }
    if (best.claim && claims > 1)
        best.twins = find_twins(candidates, &best);
    bool changed = best.claim != owner->claim || twin_count(&best) != twin_count(owner) ||
                   (best.twins && memcmp(best.twins->data, owner->twins->data,
                                         best.twins->len * sizeof(Twin)) != 0);
    g_clear_pointer(&owner->twins, g_array_unref);
    *owner = best;
    return changed;
}

void page_owner_add_warning(const PageOwner *owner, GPtrArray *warnings)
{
    for (guint i = 0; i < twin_count(owner); i++) {
        Twin twin = g_array_index(owner->twins, Twin, i);
        if (!twins_agree_on_page(as_twin(owner), twin, owner->page)) {
            twins_add_warning(owner->member->image, twin.image, warnings);
            break;
        }
    }
}
