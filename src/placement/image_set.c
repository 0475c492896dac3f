#include "placement/image_set.h"

#include "arch/isa_tools.h"
#include "object/image_spec.h"
#include "placement/image_set_private.h"
#include "placement/image_set_search.h"

ImageSet *image_set_new(void)
{
    ImageSet *set = g_new0(ImageSet, 1);
    g_mutex_init(&set->lock);
    set->entries = g_ptr_array_new_with_free_func(image_entry_free);
    set->listed = g_ptr_array_new();
    set->pages = g_ptr_array_new();
    set->opened = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(set->searched); i++)
        set->searched[i] = g_hash_table_new(NULL, NULL);
    set->owners = g_hash_table_new_full(NULL, NULL, NULL, page_owner_free);
    set->fetcher = debug_fetcher_new();
    return set;
}

void image_set_free(ImageSet *set)
{
    if (!set)
        return;
    if (set->tree)
        symbol_tree_cancel(set->tree);
    g_clear_pointer(&set->search_thread, search_thread_free);
    g_clear_pointer(&set->fetcher, debug_fetcher_free);
    g_clear_pointer(&set->tree, symbol_tree_free);
    g_hash_table_unref(set->opened);
    for (size_t i = 0; i < G_N_ELEMENTS(set->searched); i++)
        g_hash_table_unref(set->searched[i]);
    g_ptr_array_unref(set->pages);
    g_ptr_array_unref(set->entries);
    g_hash_table_unref(set->owners);
    g_ptr_array_unref(set->listed);
    g_mutex_clear(&set->lock);
    g_free(set->boot_image);
    g_free(set);
}

bool image_set_add_folders(ImageSet *set, const char *const *folders, const Arch *arch,
                           GError **error)
{
    if (!folders || !*folders)
        return true;
    set->tree = symbol_tree_new(folders, arch, error);
    if (set->tree)
        set->search_thread = search_thread_new(image_set_search, set);
    return set->tree != NULL;
}

void image_set_search_on_the_spot(ImageSet *set)
{
    if (!set->search_thread)
        return;
    symbol_tree_wait(set->tree);
    g_clear_pointer(&set->search_thread, search_thread_free);
}

// A debug-only file and the code that it was split from, when both are given, make one entry.
static bool join_entry(ImageSet *set, const Image *image, const ImageSpec *spec, bool optional)
{
    LOCK_SCOPE(set);
    for (uint32_t i = 0; i < set->listed->len; i++) {
        ImageEntry *entry = entry_at(set, i);
        Image *joined = image_join(entry->image, image);
        if (!joined)
            continue;
        placer_free(entry->placer);
        image_free(entry->image);
        g_free(entry->absolute_path);
        entry->has_offset |= spec->has_offset;
        entry->offset = spec->has_offset ? spec->offset : entry->offset;
        entry->image = joined;
        entry->placer = placer_new(joined, entry->has_offset ? &entry->offset : NULL);
        entry->absolute_path = g_canonicalize_filename(image_path(joined), NULL);
        entry->optional &= optional;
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

    if (join_entry(set, image, &parsed, optional)) {
        image_free(image);
        return true;
    }

    ImageEntry *entry = g_new(ImageEntry, 1);
    *entry = (ImageEntry){.image = image,
                          .has_offset = parsed.has_offset,
                          .offset = parsed.offset,
                          .placer = placer_new(image, parsed.has_offset ? &parsed.offset : NULL),
                          .absolute_path = g_canonicalize_filename(path, NULL),
                          .optional = optional,
                          .follows = {true, true},
                          .listing = UNLISTED};
    LOCK_SCOPE(set);
    g_ptr_array_add(set->entries, entry);
    image_set_list_entry(set, entry);
    return true;
}

bool image_set_check_arch(ImageSet *set, const Arch *arch, GError **error)
{
    LOCK_SCOPE(set);
    for (uint32_t i = 0; i < set->listed->len; i++) {
        const ImageEntry *entry = entry_at(set, i);
        if (entry->optional || arch_runs(arch, image_machine(entry->image)))
            continue;
        g_autofree char *name = elf_machine_name(image_machine(entry->image));
        return error_set(error, ERROR_FAILED,
                         "%s is for another CPU architecture: it holds %s code, and the guest is "
                         "%s; give the file that this guest runs",
                         image_path(entry->image), name, arch->name);
    }
    return true;
}

// False if the page is known already.
static bool place_page(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    if (g_hash_table_contains(set->owners, GUINT_TO_POINTER(page->id)))
        return false;
    g_ptr_array_add(set->pages, (void *)page);
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    for (guint i = 0; i < set->entries->len; i++) {
        const ImageEntry *entry = set->entries->pdata[i];
        if (entry->follows[page->user])
            placer_add_page(entry->placer, page, changed);
    }
    image_set_choose_owners(set, changed);

    PageOwner *owner = g_new(PageOwner, 1);
    *owner = (PageOwner){.page = page};
    image_set_choose_owner(set, owner);
    g_hash_table_insert(set->owners, GUINT_TO_POINTER(page->id), owner);
    return true;
}

void image_set_add_page(ImageSet *set, const CodePage *page)
{
    if (!place_page(set, page) || !set->tree)
        return;
    if (set->search_thread)
        search_thread_add(set->search_thread, page);
    else
        image_set_search(set, page);
}

uint32_t image_set_generation(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->generation + (set->fetcher ? debug_fetcher_successes(set->fetcher) : 0);
}

// `alternatives`, unless NULL, gets a reference to the page's AmbiguousMatches if it has any, and
// `alternative_address` the running address that their offsets apply to.
static bool locate(ImageSet *set, const Frame *frame, Placement *placement, GArray **alternatives,
                   uint64_t *alternative_address)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = owner_of(set, frame->page);
    if (!owner || !owner->hit)
        return false;
    Image *image = owner->entry->image;
    uint64_t running = page_own_address(owner->page, frame_code_address(frame));
    uint64_t address = running - owner->hit->mapping->offset;
    if (!image_find_code(image, address) || page_owner_is_disputed(owner, running))
        return false;
    image_set_use_entry(set, owner->entry);
    if (alternatives && owner->alternatives) {
        *alternatives = g_array_ref(owner->alternatives);
        *alternative_address = running;
    }
    *placement = (Placement){.image = image, .index = owner->entry->listing, .address = address};
    return true;
}

bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement)
{
    return locate(set, frame, placement, NULL, NULL);
}

bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name)
{
    Placement placement;
    g_autoptr(GArray) alternatives = NULL;
    uint64_t alternative_address = 0;
    if (!locate(set, frame, &placement, &alternatives, &alternative_address))
        return false;
    name->image_index = placement.index;
    name->file_address = placement.address;
    Image *image = image_with_names(placement.image);
    name->depth = image_name(image, placement.address, &name->function_start, name->frames);
    name->aliases = alternatives ? NULL : image_symbol_names(image, placement.address);
    for (guint i = 0; alternatives && i < alternatives->len; i++)
        name->depth =
            ambiguous_match_keep_shared(image, g_array_index(alternatives, AmbiguousMatch, i),
                                        alternative_address, name->frames, name->depth);
    return true;
}

uint32_t image_set_count(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->listed->len;
}

Image *image_set_image(ImageSet *set, uint32_t index)
{
    LOCK_SCOPE(set);
    return entry_at(set, index)->image;
}

ImageInfo image_set_describe(ImageSet *set, uint32_t index)
{
    LOCK_SCOPE(set);
    const ImageEntry *entry = entry_at(set, index);
    const Mapping *mapping = placer_main_mapping(entry->placer);
    return (ImageInfo){.path = image_path(entry->image),
                       .absolute_path = entry->absolute_path,
                       .fingerprint = image_fingerprint(entry->image),
                       .placed = mapping != NULL,
                       .offset = mapping ? mapping->offset : 0};
}

bool image_set_offset(ImageSet *set, uint32_t index, uint64_t *offset)
{
    LOCK_SCOPE(set);
    const ImageEntry *entry = entry_at(set, index);
    const Mapping *mapping = placer_main_mapping(entry->placer);
    if (mapping || entry->has_offset)
        *offset = mapping ? mapping->offset : entry->offset;
    return mapping || entry->has_offset;
}

bool image_set_is_fetching(ImageSet *set)
{
    return set->fetcher && debug_fetcher_is_busy(set->fetcher);
}

void image_set_stop_fetching(ImageSet *set)
{
    if (set->fetcher)
        debug_fetcher_cancel(set->fetcher);
}

char **image_set_finish(ImageSet *set)
{
    if (set->search_thread)
        search_thread_wait(set->search_thread);
    g_mutex_lock(&set->lock);
    image_set_choose_owners(set, set->pages);
    g_mutex_unlock(&set->lock);
    if (set->fetcher)
        debug_fetcher_wait(set->fetcher);
    return image_set_warnings(set);
}
