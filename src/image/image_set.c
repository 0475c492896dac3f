#include "image/image_set.h"

#include <elf.h>

#include "image/image_spec.h"
#include "image/placer.h"

typedef struct {
    Image *image;
    Placer *placer;
    char *absolute_path;
    bool optional;
} Member;

typedef struct {
    const CodePage *page;
    const Claim *claim; // the one that won, or NULL
    uint32_t member;    // whose claim it is
} PageOwner;

struct ImageSet {
    GMutex lock; // never held while DWARF is read
    GPtrArray *members;
    GHashTable *owners; // page id to PageOwner
    uint32_t generation;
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
    set->members = g_ptr_array_new_with_free_func(member_free);
    set->owners = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return set;
}

void image_set_free(ImageSet *set)
{
    if (!set)
        return;
    g_hash_table_unref(set->owners);
    g_ptr_array_unref(set->members);
    g_mutex_clear(&set->lock);
    g_free(set);
}

bool image_set_add_file(ImageSet *set, const char *spec, bool optional, GError **error)
{
    ImageSpec parsed;
    if (!image_spec_parse(spec, &parsed, error))
        return false;
    g_autofree char *path = parsed.path;
    Image *image = image_open(path, error);
    if (!image)
        return false;

    Member *member = g_new(Member, 1);
    *member = (Member){.image = image,
                       .placer = placer_new(image, parsed.has_offset ? &parsed.offset : NULL),
                       .absolute_path = g_canonicalize_filename(path, NULL),
                       .optional = optional};
    LOCK_SCOPE(set);
    g_ptr_array_add(set->members, member);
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

static bool arch_runs(const Arch *arch, unsigned machine)
{
    for (size_t i = 0; i < G_N_ELEMENTS(arch->elf_machines); i++) {
        if (arch->elf_machines[i] == machine)
            return true;
    }
    return machine == EM_NONE;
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

// Where files share code, the closest match wins, and then the file of which more has run.
static bool is_better_claim(const Claim *claim, const Claim *other)
{
    int64_t lead = ((int64_t)claim->equal_bytes - claim->different_bytes) -
                   ((int64_t)other->equal_bytes - other->different_bytes);
    return lead != 0 ? lead > 0 : claim->load->matching_pages > other->load->matching_pages;
}

// Returns whether the owner changed.
static bool choose_owner(const ImageSet *set, PageOwner *owner)
{
    const Claim *before = owner->claim;
    owner->claim = NULL;
    for (uint32_t i = 0; i < set->members->len; i++) {
        const Claim *claim = placer_claim(member_at(set, i)->placer, owner->page);
        if (claim && (!owner->claim || is_better_claim(claim, owner->claim))) {
            owner->claim = claim;
            owner->member = i;
        }
    }
    return owner->claim != before;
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

void image_set_add_page(ImageSet *set, const CodePage *page)
{
    LOCK_SCOPE(set);
    if (g_hash_table_contains(set->owners, GUINT_TO_POINTER(page->id)))
        return;
    bool earlier_pages_changed = false;
    for (uint32_t i = 0; i < set->members->len; i++)
        earlier_pages_changed |= placer_add_page(member_at(set, i)->placer, page);
    if (earlier_pages_changed)
        choose_all_owners(set);

    PageOwner *owner = g_new(PageOwner, 1);
    *owner = (PageOwner){.page = page};
    choose_owner(set, owner);
    g_hash_table_insert(set->owners, GUINT_TO_POINTER(page->id), owner);
}

uint32_t image_set_generation(ImageSet *set)
{
    LOCK_SCOPE(set);
    return set->generation;
}

bool image_set_locate(ImageSet *set, const Frame *frame, Placement *placement)
{
    LOCK_SCOPE(set);
    const PageOwner *owner = g_hash_table_lookup(set->owners, GUINT_TO_POINTER(frame->page));
    if (!owner || !owner->claim)
        return false;
    Image *image = member_at(set, owner->member)->image;
    uint64_t address = frame_code_address(frame) - owner->claim->load->offset;
    if (!code_map_find(image_code_map(image), address))
        return false;
    *placement = (Placement){.image = image, .index = owner->member, .address = address};
    return true;
}

bool image_set_name(ImageSet *set, const Frame *frame, CodeName *name)
{
    Placement placement;
    if (!image_set_locate(set, frame, &placement))
        return false;
    name->image_index = placement.index;
    name->file_address = placement.address;
    name->depth =
        image_name(placement.image, placement.address, &name->function_start, name->frames);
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

static void add_placement_warnings(ImageSet *set, GPtrArray *warnings)
{
    LOCK_SCOPE(set);
    bool any_placed = false;
    for (uint32_t i = 0; i < set->members->len; i++)
        any_placed |= placer_main_load(member_at(set, i)->placer) != NULL;

    for (uint32_t i = 0; i < set->members->len; i++) {
        const Member *member = member_at(set, i);
        if (member->optional && any_placed && !placer_main_load(member->placer))
            continue;
        char *warning = placer_warning(member->placer);
        if (warning)
            g_ptr_array_add(warnings, warning);
    }
}

char **image_set_finish(ImageSet *set)
{
    g_mutex_lock(&set->lock);
    choose_all_owners(set);
    g_mutex_unlock(&set->lock);

    GPtrArray *warnings = g_ptr_array_new();
    add_placement_warnings(set, warnings);
    for (uint32_t i = 0; i < image_set_count(set); i++) {
        if (image_set_describe(set, i).placed)
            image_add_warnings(member_at(set, i)->image, warnings);
    }
    g_ptr_array_add(warnings, NULL);
    return (char **)g_ptr_array_free(warnings, false);
}
