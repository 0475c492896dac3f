#include "image/image_set.h"

#include <elf.h>

#include "image/finder.h"
#include "image/image_spec.h"
#include "image/page_owner.h"
#include "image/wrong_file.h"

// Each holds a file open. Beyond these, one that explains no page is closed again.
#define MAX_IDLE_CANDIDATES 128
#define UNLISTED UINT32_MAX

struct ImageSet {
    GMutex lock;           // never held while DWARF is read
    GPtrArray *candidates; // every Member
    GPtrArray *members;    // those that are listed
    GPtrArray *pages;
    GHashTable *owners; // page id to PageOwner
    uint32_t generation;

    SymbolTree *tree; // or NULL
    Finder *finder;   // NULL while searches are made on the spot
    GHashTable
        *opened; // a Lead's path to its Member, or to NULL if it is of no use; the search's own
    char *boot_image; // a guessed file that could not be opened, or NULL
};

#define LOCK_SCOPE(set) \
    g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&(set)->lock)

static void member_free(void *data)
{
    Member *member = data;
    placer_free(member->placer);
    image_free(member->image);
    g_free(member->absolute_path);
    g_free(member);
}

static Member *member_at(const ImageSet *set, uint32_t index)
{
    return set->members->pdata[index];
}

ImageSet *image_set_new(void)
{
    ImageSet *set = g_new0(ImageSet, 1);
    g_mutex_init(&set->lock);
    set->candidates = g_ptr_array_new_with_free_func(member_free);
    set->members = g_ptr_array_new();
    set->pages = g_ptr_array_new();
    set->opened = g_hash_table_new(NULL, NULL);
    set->owners = g_hash_table_new_full(NULL, NULL, NULL, page_owner_free);
    return set;
}

void image_set_free(ImageSet *set)
{
    if (!set)
        return;
    if (set->tree)
        symbol_tree_cancel(set->tree);
    g_clear_pointer(&set->finder, finder_free);
    g_clear_pointer(&set->tree, symbol_tree_free);
    g_hash_table_unref(set->opened);
    g_ptr_array_unref(set->pages);
    g_ptr_array_unref(set->candidates);
    g_hash_table_unref(set->owners);
    g_ptr_array_unref(set->members);
    g_mutex_clear(&set->lock);
    g_free(set->boot_image);
    g_free(set);
}

static void list_member(ImageSet *set, Member *member)
{
    if (member->listing != UNLISTED)
        return;
    member->listing = set->members->len;
    g_ptr_array_add(set->members, member);
}

// A debug-only file and the code that it was split from, when both are given, make one member.
static bool join_member(ImageSet *set, const Image *image, const ImageSpec *spec, bool optional)
{
    LOCK_SCOPE(set);
    for (uint32_t i = 0; i < set->members->len; i++) {
        Member *member = member_at(set, i);
        Image *joined = image_join(member->image, image);
        if (!joined)
            continue;
        placer_free(member->placer);
        image_free(member->image);
        g_free(member->absolute_path);
        const uint64_t *offset = member->has_offset ? &member->offset : NULL;
        member->image = joined;
        member->placer = placer_new(joined, spec->has_offset ? &spec->offset : offset);
        member->absolute_path = g_canonicalize_filename(image_path(joined), NULL);
        member->optional &= optional;
        return true;
    }
    return false;
}

bool image_set_add_file(ImageSet *set, const char *spec, bool optional, GError **error)
{
    ImageSpec parsed;
    if (!image_spec_parse(spec, &parsed, error))
        return false;
    g_autofree char *path = parsed.path;
    Image *image = image_open_with(path, set->tree, error);
    if (!image && optional && !set->boot_image)
        set->boot_image = g_strdup(path);
    if (!image)
        return false;

    if (join_member(set, image, &parsed, optional)) {
        image_free(image);
        return true;
    }

    Member *member = g_new(Member, 1);
    *member = (Member){.image = image,
                       .has_offset = parsed.has_offset,
                       .offset = parsed.offset,
                       .placer = placer_new(image, parsed.has_offset ? &parsed.offset : NULL),
                       .absolute_path = g_canonicalize_filename(path, NULL),
                       .optional = optional,
                       .follows = {true, true},
                       .listing = UNLISTED};
    LOCK_SCOPE(set);
    g_ptr_array_add(set->candidates, member);
    list_member(set, member);
    return true;
}

static char *machine_name(unsigned machine)
{
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {
        {EM_X86_64, "x86-64"}, {EM_386, "i386"},  {EM_AARCH64, "aarch64"}, {EM_ARM, "arm"},
        {EM_RISCV, "riscv"},   {EM_MIPS, "mips"}, {EM_PPC, "powerpc"},     {EM_PPC64, "ppc64"},
        {EM_S390, "s390"},     {EM_68K, "m68k"},  {EM_SPARCV9, "sparc64"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (names[i].machine == machine)
            return g_strdup(names[i].name);
    }
    return g_strdup_printf("ELF machine %u", machine);
}

bool image_set_check_arch(ImageSet *set, const Arch *arch, GError **error)
{
    LOCK_SCOPE(set);
    for (uint32_t i = 0; i < set->members->len; i++) {
        const Member *member = member_at(set, i);
        if (member->optional || arch_runs(arch, image_machine(member->image)))
            continue;
        g_autofree char *name = machine_name(image_machine(member->image));
        return error_set(error, ERROR_FAILED,
                         "%s is for another CPU architecture: it holds %s code, and the guest is "
                         "%s; give the file that this guest runs",
                         image_path(member->image), name, arch->name);
    }
    return true;
}

// Returns whether the owner changed.
static bool choose_owner(ImageSet *set, PageOwner *owner)
{
    bool changed = page_owner_choose(owner, set->candidates);
    if (owner->claim &&
        !page_owner_is_disputed(owner, owner->page->address + owner->page->first_pc))
        list_member(set, owner->member);
    return changed;
}

static void choose_all_owners(ImageSet *set)
{
    GHashTableIter pages;
    void *owner = NULL;
    bool changed = false;
    g_hash_table_iter_init(&pages, set->owners);
    while (g_hash_table_iter_next(&pages, NULL, &owner))
        changed |= choose_owner(set, owner);
    set->generation += changed;
}

// Whether no other file could fit the page better. A near match may be another program's, and
// a module that is in use already may have a twin.
static bool is_explained(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = g_hash_table_lookup(set->owners, GUINT_TO_POINTER(page->id));
    return owner->claim &&
           (!owner->member->found || (!page->space && !image_is_object(owner->member->image)));
}

static const CodePage *page_at(ImageSet *set, guint index)
{
    LOCK_SCOPE(set);
    return index < set->pages->len ? set->pages->pdata[index] : NULL;
}

static Member *open_lead(ImageSet *set, const char *path)
{
    Image *image = image_open_with(path, set->tree, NULL);
    if (!image)
        return NULL;
    Member *member = g_new(Member, 1);
    *member = (Member){.image = image,
                       .placer = placer_new(image, NULL),
                       .absolute_path = g_canonicalize_filename(path, NULL),
                       .optional = true,
                       .found = true,
                       .listing = UNLISTED};
    return member;
}

// Gives the placer the pages of one privilege from `next` on, and all later ones. Hold the lock.
static void follow_pages(ImageSet *set, Member *member, bool user, guint next)
{
    for (; next < set->pages->len; next++) {
        const CodePage *page = set->pages->pdata[next];
        if (page->user == user)
            placer_add_page(member->placer, page);
    }
    member->follows[user] = true;
}

// Returns whether the set may have a new claim.
static bool try_lead(ImageSet *set, const char *path, bool user)
{
    Member *member = g_hash_table_lookup(set->opened, path);
    if (member && !member->follows[user]) {
        LOCK_SCOPE(set);
        follow_pages(set, member, user, 0);
        return true;
    }
    if (g_hash_table_contains(set->opened, path))
        return false;
    member = open_lead(set, path);
    g_hash_table_insert(set->opened, (void *)path, member);
    if (!member)
        return false;
    // Nothing else knows this placer yet, so it catches up without holding up the sampler.
    guint next = 0;
    for (const CodePage *page; (page = page_at(set, next)); next++) {
        if (page->user == user)
            placer_add_page(member->placer, page);
    }
    LOCK_SCOPE(set);
    follow_pages(set, member, user, next);
    if (!placer_main_load(member->placer) &&
        set->candidates->len - set->members->len >= MAX_IDLE_CANDIDATES) {
        g_hash_table_remove(set->opened, path);
        member_free(member);
        return false;
    }
    g_ptr_array_add(set->candidates, member);
    return true;
}

static void search_tree(void *context, const CodePage *page)
{
    ImageSet *set = context;
    if (is_explained(set, page))
        return;
    Lead leads[SYMBOL_TREE_MAX_LEADS];
    unsigned count = symbol_tree_leads(set->tree, page, leads);
    bool news = false;
    // Close rivals are all opened before any is listed.
    for (unsigned i = 0; i < count && leads[i].bytes * 2 >= leads[0].bytes; i++)
        news |= try_lead(set, leads[i].path, page->user);
    LOCK_SCOPE(set);
    if (news)
        choose_all_owners(set);
}

bool image_set_add_folders(ImageSet *set, const char *const *folders, const Arch *arch,
                           GError **error)
{
    if (!folders || !*folders)
        return true;
    set->tree = symbol_tree_new(folders, arch, error);
    if (set->tree)
        set->finder = finder_new(search_tree, set);
    return set->tree != NULL;
}

void image_set_search_on_the_spot(ImageSet *set)
{
    if (!set->finder)
        return;
    symbol_tree_wait(set->tree);
    g_clear_pointer(&set->finder, finder_free);
}

// False if the page is known already.
static bool place_page(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    if (g_hash_table_contains(set->owners, GUINT_TO_POINTER(page->id)))
        return false;
    g_ptr_array_add(set->pages, (void *)page);
    bool earlier_pages_changed = false;
    for (guint i = 0; i < set->candidates->len; i++) {
        const Member *member = set->candidates->pdata[i];
        if (member->follows[page->user])
            earlier_pages_changed |= placer_add_page(member->placer, page);
    }
    if (earlier_pages_changed)
        choose_all_owners(set);

    PageOwner *owner = g_new(PageOwner, 1);
    *owner = (PageOwner){.page = page};
    choose_owner(set, owner);
    g_hash_table_insert(set->owners, GUINT_TO_POINTER(page->id), owner);
    return true;
}

void image_set_add_page(ImageSet *set, const CodePage *page)
{
    if (!place_page(set, page) || !set->tree)
        return;
    if (set->finder)
        finder_add(set->finder, page);
    else
        search_tree(set, page);
}

uint32_t image_set_generation(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->generation;
}

// `twins`, unless NULL, gets a reference to the page's twins if it has any.
static bool locate(ImageSet *set, const Frame *frame, Placement *placement, GArray **twins)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = g_hash_table_lookup(set->owners, GUINT_TO_POINTER(frame->page));
    if (!owner || !owner->claim)
        return false;
    Image *image = owner->member->image;
    uint64_t address = frame_code_address(frame) - owner->claim->load->offset;
    if (!code_map_find(image_code_map(image), address) ||
        page_owner_is_disputed(owner, frame_code_address(frame)))
        return false;
    list_member(set, owner->member);
    if (twins && owner->twins)
        *twins = g_array_ref(owner->twins);
    *placement = (Placement){.image = image, .index = owner->member->listing, .address = address};
    return true;
}

bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement)
{
    return locate(set, frame, placement, NULL);
}

bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name)
{
    Placement placement;
    g_autoptr(GArray) twins = NULL;
    if (!locate(set, frame, &placement, &twins))
        return false;
    name->image_index = placement.index;
    name->file_address = placement.address;
    name->depth =
        image_name(placement.image, placement.address, &name->function_start, name->frames);
    for (guint i = 0; twins && i < twins->len; i++)
        name->depth = twins_keep_shared(placement.image, g_array_index(twins, Twin, i),
                                        frame_code_address(frame), name->frames, name->depth);
    return true;
}

uint32_t image_set_count(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->members->len;
}

Image *image_set_image(ImageSet *set, uint32_t index)
{
    LOCK_SCOPE(set);
    return member_at(set, index)->image;
}

ImageInfo image_set_describe(ImageSet *set, uint32_t index)
{
    LOCK_SCOPE(set);
    const Member *member = member_at(set, index);
    const Load *load = placer_main_load(member->placer);
    return (ImageInfo){.path = image_path(member->image),
                       .absolute_path = member->absolute_path,
                       .fingerprint = image_fingerprint(member->image),
                       .placed = load != NULL,
                       .offset = load ? load->offset : 0};
}

bool image_set_offset(ImageSet *set, uint32_t index, uint64_t *offset)
{
    LOCK_SCOPE(set);
    const Member *member = member_at(set, index);
    const Load *load = placer_main_load(member->placer);
    if (load || member->has_offset)
        *offset = load ? load->offset : member->offset;
    return load || member->has_offset;
}

static GPtrArray *unnamed_pages(const ImageSet *set)
{
    GPtrArray *pages = g_ptr_array_new();
    for (unsigned i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        const PageOwner *owner = g_hash_table_lookup(set->owners, GUINT_TO_POINTER(page->id));
        if (!owner->claim)
            g_ptr_array_add(pages, (void *)page);
    }
    return pages;
}

static void add_placement_warnings(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    g_autoptr(GPtrArray) unnamed = unnamed_pages(set);
    unsigned named_count = g_hash_table_size(set->owners) - unnamed->len;
    if (set->boot_image && named_count == 0) {
        char *warning = wrong_file_boot_image_warning(set->boot_image, unnamed);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
    bool any_placed = false;
    for (uint32_t i = 0; i < set->members->len; i++)
        any_placed |= placer_main_load(member_at(set, i)->placer) != NULL;

    for (uint32_t i = 0; i < set->members->len; i++) {
        const Member *member = member_at(set, i);
        if (member->found)
            continue;
        if (member->optional && any_placed && !placer_main_load(member->placer))
            continue;
        char *warning = wrong_file_warning(member->image, member->placer, unnamed, named_count);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
}

static void add_twin_warnings(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    for (guint i = 0; i < set->pages->len; i++) {
        const CodePage *page = set->pages->pdata[i];
        page_owner_add_warning(g_hash_table_lookup(set->owners, GUINT_TO_POINTER(page->id)),
                               warnings);
    }
}

char **image_set_finish(ImageSet *set)
{
    if (set->finder)
        finder_wait(set->finder);
    g_mutex_lock(&set->lock);
    choose_all_owners(set);
    g_mutex_unlock(&set->lock);
    return image_set_warnings(set);
}

char **image_set_warnings(ImageSet *set)
{
    GPtrArray *warnings = g_ptr_array_new();
    add_placement_warnings(set, warnings);
    add_twin_warnings(set, warnings);
    for (uint32_t i = 0; i < image_set_count(set); i++) {
        if (image_set_describe(set, i).placed && !member_at(set, i)->found)
            image_add_warnings(member_at(set, i)->image, warnings);
    }
    g_ptr_array_add(warnings, NULL);
    return (char **)g_ptr_array_free(warnings, false);
}
