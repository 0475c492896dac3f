#include "placement/wrong_file.h"

#include "host/file_walk.h"
#include "object/file_kind.h"
#include "object/image_spec.h"
#include "placement/right_file.h"

#define MAX_LOADER_CODE_BYTES (256 << 10)
#define KERNEL_TO_LOADER_RATIO 4

// A path below the working folder is shown from there.
static char *shown_path(const char *path)
{
    g_autofree char *here = g_get_current_dir();
    size_t length = strlen(here);
    bool below = g_str_has_prefix(path, here) && path[length] == '/';
    return g_strdup(below ? path + length + 1 : path);
}

static bool is_given(const char *path, const char *const *specs)
{
    for (; path && specs && *specs; specs++) {
        ImageSpec spec;
        if (!image_spec_parse(*specs, &spec, NULL))
            continue;
        g_autofree char *given = spec.path;
        if (file_is_same(path, given))
            return true;
    }
    return false;
}

// The file nearby that would name the most of these pages. One that was given is no remedy.
static RightFile prove_new_file(const char *path, const Image *image, const GPtrArray *pages,
                                const char *const *given)
{
    RightFile right = right_file_prove(path, image, pages);
    if (is_given(right.path, given))
        g_clear_pointer(&right.path, g_free);
    return right;
}

static char *with_proven_file(const char *message, const RightFile *right)
{
    if (!right->path)
        return g_strdup(message);
    g_autofree char *shown = shown_path(right->path);
    return g_strdup_printf("%s. A file nearby matches %u of the code pages that ran: use -k %s",
                           message, right->matching_pages, shown);
}

static char *with_suggestion(const char *message, const char *path, const Arch *arch,
                             const GPtrArray *pages, const char *const *given)
{
    if (pages) {
        RightFile right = prove_new_file(path, NULL, pages, given);
        char *text = with_proven_file(message, &right);
        g_free(right.path);
        return text;
    }
    g_autofree char *guess = right_file_guess(path, arch);
    if (!guess || is_given(guess, given))
        return g_strdup(message);
    g_autofree char *shown = shown_path(guess);
    return g_strdup_printf("%s. A file nearby may be the right one: try -k %s", message, shown);
}

bool wrong_file_suggest(const char *spec, const char *const *given, const Arch *arch,
                        const GPtrArray *pages, GError **error)
{
    ImageSpec parsed;
    if (!error || !*error || !image_spec_parse(spec, &parsed, NULL))
        return false;
    g_autofree char *path = parsed.path;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
        g_autofree char *message = (*error)->message;
        (*error)->message = with_suggestion(message, path, arch, pages, given);
    }
    return false;
}

// Firmware, which is rarely paged, and programs are no sign that the kernel's file is missing.
static GPtrArray *kernel_pages(const GPtrArray *pages)
{
    GPtrArray *kernel = g_ptr_array_new();
    for (unsigned i = 0; i < pages->len; i++) {
        const CodePage *page = pages->pdata[i];
        if (page->paged && !page->user)
            g_ptr_array_add(kernel, pages->pdata[i]);
    }
    return kernel;
}

// How the file is related to code that it does not match at all; NULL if that is not known.
static char *describe_relation(const Image *image, bool placed, const GPtrArray *pages,
                               const RightFile *right)
{
    const char *path = image_path(image);
    if (right->same_program && !placed)
        return g_strdup_printf("%s does not match the code that ran, so it gives no names: it is "
                               "another build of it",
                               path);
    if (right_file_is_inside(path, pages))
        return g_strdup_printf("%s is a boot wrapper: it holds the code that ran only as data, "
                               "without names; give the ELF file that was packed into it",
                               path);
    uint64_t size = image_code_map(image)->total_bytes;
    bool dwarfed = right->path && right->code_bytes >= size * KERNEL_TO_LOADER_RATIO;
    if (size > MAX_LOADER_CODE_BYTES)
        return NULL;
    if (dwarfed && (placed || file_kind_is_multiboot(path)))
        return g_strdup_printf("%s is only a boot loader: the code that ran is not in it; give "
                               "the kernel that it starts",
                               path);
    if (!placed && file_kind_is_multiboot(path))
        return g_strdup_printf("%s matches none of the code that ran, so it gives no names: it is "
                               "a boot loader, or another kernel; give the kernel that ran",
                               path);
    return NULL;
}

char *wrong_file_warning(const FileStatus *status, const GPtrArray *unnamed, unsigned named_count,
                         const char *const *given)
{
    const Image *image = status->image;
    g_autofree char *warning = g_strdup(status->warning);
    g_autoptr(GPtrArray) kernel = kernel_pages(unnamed);
    bool placed = status->placed;
    if (!warning && (!placed || kernel->len <= named_count))
        return NULL;

    const GPtrArray *pages = warning ? unnamed : kernel;
    RightFile right = prove_new_file(image_path(image), image, pages, given);
    bool refused_match = warning && status->saw_its_code;
    g_autofree char *relation =
        refused_match ? NULL : describe_relation(image, placed, pages, &right);
    const char *reason = relation ? relation : warning;
    if (!reason && right.path)
        reason = warning =
            g_strdup_printf("most of the kernel code that ran is not in %s", image_path(image));
    char *text = reason ? with_proven_file(reason, &right) : NULL;
    g_free(right.path);
    return text;
}

char *wrong_file_boot_image_warning(const char *path, const GPtrArray *unnamed)
{
    RightFile right = right_file_prove(path, NULL, unnamed);
    g_autofree char *reason = g_strdup_printf("%s, which QEMU booted, gives no names", path);
    char *text = right.path ? with_proven_file(reason, &right) : NULL;
    g_free(right.path);
    return text;
}
