#include <elf.h>

#include "object/image_spec.h"
#include "placement/image_set_private.h"

ImageSet *image_set_new(void)
{
    ImageSet *set = g_new0(ImageSet, 1);
    g_mutex_init(&set->lock);
    set->candidates = g_ptr_array_new_with_free_func(member_free);
    set->members = g_ptr_array_new();
    set->pages = g_ptr_array_new();
    set->opened = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(set->searched); i++)
        set->searched[i] = g_hash_table_new(NULL, NULL);
    set->owners = g_hash_table_new_full(NULL, NULL, NULL, page_owner_free);
    return set;
}

void image_set_free(ImageSet *set)
{
    if (!set)
        return;
    if (set->tree)
        symbol_tree_cancel(set->tree);
    g_clear_pointer(&set->finder, search_thread_free);
    g_clear_pointer(&set->tree, symbol_tree_free);
    g_hash_table_unref(set->opened);
    for (size_t i = 0; i < G_N_ELEMENTS(set->searched); i++)
        g_hash_table_unref(set->searched[i]);
    g_ptr_array_unref(set->pages);
    g_ptr_array_unref(set->candidates);
    g_hash_table_unref(set->owners);
    g_ptr_array_unref(set->members);
    g_mutex_clear(&set->lock);
    g_free(set->boot_image);
    g_free(set);
}

static void list_member(ImageSet *set, ImageEntry *member)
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
        ImageEntry *member = member_at(set, i);
        Image *joined = image_join(member->image, image);
        if (!joined)
            continue;
        placer_free(member->placer);
        image_free(member->image);
        g_free(member->absolute_path);
        member->has_offset |= spec->has_offset;
        member->offset = spec->has_offset ? spec->offset : member->offset;
        member->image = joined;
        member->placer = placer_new(joined, member->has_offset ? &member->offset : NULL);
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
    Image *image = image_open_with(path, symbol_tree_debug_search(set->tree), error);
    if (!image && optional && !set->boot_image)
        set->boot_image = g_strdup(path);
    if (!image)
        return false;

    if (join_member(set, image, &parsed, optional)) {
        image_free(image);
        return true;
    }

    ImageEntry *member = g_new(ImageEntry, 1);
    *member = (ImageEntry){.image = image,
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
        const ImageEntry *member = member_at(set, i);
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

void image_set_choose_owners(ImageSet *set, const GPtrArray *pages)
{
    bool changed = false;
    for (guint i = 0; i < pages->len; i++) {
        PageOwner *owner = owner_of(set, ((const CodePage *)pages->pdata[i])->id);
        changed |= owner && choose_owner(set, owner);
    }
    set->generation += changed;
}

// False if the page is known already.
static bool place_page(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    if (g_hash_table_contains(set->owners, GUINT_TO_POINTER(page->id)))
        return false;
    g_ptr_array_add(set->pages, (void *)page);
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    for (guint i = 0; i < set->candidates->len; i++) {
        const ImageEntry *member = set->candidates->pdata[i];
        if (member->follows[page->user])
            placer_add_page(member->placer, page, changed);
    }
    image_set_choose_owners(set, changed);

    PageOwner *owner = g_new(PageOwner, 1);
    *owner = (PageOwner){.page = page};
    choose_owner(set, owner);
    g_hash_table_insert(set->owners, GUINT_TO_POINTER(page->id), owner);
    return true;
}

void image_set_add_page(ImageSet *set, const CodePage *page)
{
    if (place_page(set, page) && set->tree)
        image_set_search(set, page);
}

uint32_t image_set_generation(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->generation;
}

// `twins`, unless NULL, gets a reference to the page's twins if it has any, and `twin_address` the
// running address that their offsets apply to.
static bool locate(ImageSet *set, const Frame *frame, Placement *placement, GArray **twins,
                   uint64_t *twin_address)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = owner_of(set, frame->page);
    if (!owner || !owner->claim)
        return false;
    Image *image = owner->member->image;
    uint64_t running = page_own_address(owner->page, frame_code_address(frame));
    uint64_t address = running - owner->claim->load->offset;
    if (!image_find_code(image, address) || page_owner_is_disputed(owner, running))
        return false;
    list_member(set, owner->member);
    if (twins && owner->twins) {
        *twins = g_array_ref(owner->twins);
        *twin_address = running;
    }
    *placement = (Placement){.image = image, .index = owner->member->listing, .address = address};
    return true;
}

bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement)
{
    return locate(set, frame, placement, NULL, NULL);
}

bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name)
{
    Placement placement;
    g_autoptr(GArray) twins = NULL;
    uint64_t twin_address = 0;
    if (!locate(set, frame, &placement, &twins, &twin_address))
        return false;
    name->image_index = placement.index;
    name->file_address = placement.address;
    name->depth =
        image_name(placement.image, placement.address, &name->function_start, name->frames);
    name->aliases = twins ? NULL : image_symbol_names(placement.image, placement.address);
    for (guint i = 0; twins && i < twins->len; i++)
        name->depth = twins_keep_shared(placement.image, g_array_index(twins, Twin, i),
                                        twin_address, name->frames, name->depth);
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
    const ImageEntry *member = member_at(set, index);
    const Mapping *load = placer_main_load(member->placer);
    return (ImageInfo){.path = image_path(member->image),
                       .absolute_path = member->absolute_path,
                       .fingerprint = image_fingerprint(member->image),
                       .placed = load != NULL,
                       .offset = load ? load->offset : 0};
}

bool image_set_offset(ImageSet *set, uint32_t index, uint64_t *offset)
{
    LOCK_SCOPE(set);
    const ImageEntry *member = member_at(set, index);
    const Mapping *load = placer_main_load(member->placer);
    if (load || member->has_offset)
        *offset = load ? load->offset : member->offset;
    return load || member->has_offset;
}

char **image_set_finish(ImageSet *set)
{
    if (set->finder)
        search_thread_wait(set->finder);
    g_mutex_lock(&set->lock);
    image_set_choose_owners(set, set->pages);
    g_mutex_unlock(&set->lock);
    return image_set_warnings(set);
}
