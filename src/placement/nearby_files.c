#include "placement/nearby_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "object/image.h"

#define MAX_PARENTS 4     // from a compressed kernel's folder to the top of Linux's tree
#define MAX_BUILD_DEPTH 2 // below a build folder, as in target/TRIPLE/release
#define MAX_ENTRIES_PER_FOLDER 4000
#define MAX_FILES 256
#define SEARCH_NS (300 * NS_PER_MS)

typedef struct {
    char *path;
    unsigned depth; // how far down any subfolder is searched
    bool enters_build_folders;
} Folder;

typedef struct {
    const char *origin;
    GArray *folders;  // a queue, so that nearer ones come first
    GHashTable *seen; // "device:inode"
    GPtrArray *likely;
    GPtrArray *others;
    int64_t deadline_ns;
} Search;

static char *stem_of(const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    return g_ascii_strdown(name, (gssize)strcspn(name, ".-_"));
}

bool nearby_name_is_likely(const char *path, const char *candidate)
{
    g_autofree char *wanted = stem_of(path);
    g_autofree char *stem = stem_of(candidate);
    return g_str_equal(stem, "vmlinux") || g_str_equal(stem, "kernel") ||
           (*stem && g_str_equal(stem, wanted));
}

static bool is_build_folder(const char *name)
{
    static const char *const names[] = {"out",    "output", "obj",     "bin",    "target", "boot",
                                        "kernel", "debug",  "release", "images", "zig-out"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_ascii_strcasecmp(name, names[i]) == 0)
            return true;
    }
    return g_ascii_strncasecmp(name, "build", strlen("build")) == 0;
}

// Spares opening most of a source tree.
static bool is_surely_not_linked(const char *name)
{
    static const char *const endings[] = {".o", ".ko", ".a", ".c",   ".h",
                                          ".S", ".rs", ".d", ".cpp", NULL};
    const char *ending = strrchr(name, '.');
    return *name == '.' || (ending && g_strv_contains(endings, ending));
}

static bool is_first_visit(Search *search, const struct stat *status)
{
    return g_hash_table_add(search->seen, g_strdup_printf("%ju:%ju", (uintmax_t)status->st_dev,
                                                          (uintmax_t)status->st_ino));
}

static void consider_file(Search *search, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        !is_first_visit(search, &status) || !image_file_is_linked(path))
        return;
    GPtrArray *list = nearby_name_is_likely(search->origin, path) ? search->likely : search->others;
    if (list->len < MAX_FILES)
        g_ptr_array_add(list, g_strdup(path));
}

static void queue_folder(Search *search, const char *path, unsigned depth, bool enters)
{
    Folder folder = {g_strdup(path), depth, enters};
    g_array_append_val(search->folders, folder);
}

static void search_folder(Search *search, Folder folder)
{
    g_autoptr(GDir) entries = g_dir_open(folder.path, 0, NULL);
    for (unsigned i = 0; entries && i < MAX_ENTRIES_PER_FOLDER; i++) {
        const char *name = g_dir_read_name(entries);
        if (!name || clock_now_ns() > search->deadline_ns)
            return;
        if (is_surely_not_linked(name))
            continue;
        g_autofree char *path = g_build_filename(folder.path, name, NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_DIR))
            consider_file(search, path);
        else if (folder.enters_build_folders && is_build_folder(name))
            queue_folder(search, path, MAX_BUILD_DEPTH, false);
        else if (folder.depth > 0)
            queue_folder(search, path, folder.depth - 1, false);
    }
}

// What lies in such a folder, or above it, has nothing to do with the project below.
static bool is_shared_folder(const char *path)
{
    return !strchr(path + 1, '/') || g_str_equal(path, g_get_tmp_dir()) ||
           g_str_equal(path, g_get_home_dir());
}

static void queue_folder_and_parents(Search *search, const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file);
    queue_folder(search, folder, 0, true);
    for (unsigned i = 0; i < MAX_PARENTS; i++) {
        g_autofree char *repository = g_build_filename(folder, ".git", NULL);
        g_autofree char *below = g_steal_pointer(&folder);
        folder = g_path_get_dirname(below);
        if (g_file_test(repository, G_FILE_TEST_EXISTS) || is_shared_folder(below) ||
            is_shared_folder(folder))
            return;
        queue_folder(search, folder, 0, true);
    }
}

// Where distributions put the vmlinux of /boot/vmlinuz-VERSION.
static void consider_installed_kernels(Search *search, const char *path)
{
    static const char *const places[][2] = {{"/usr/lib/debug/boot/vmlinux-", ""},
                                            {"/usr/lib/debug/lib/modules/", "/vmlinux"},
                                            {"/lib/modules/", "/build/vmlinux"}};
    g_autofree char *name = g_path_get_basename(path);
    if (!g_str_has_prefix(name, "vmlinuz-"))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *file =
            g_strconcat(places[i][0], name + strlen("vmlinuz-"), places[i][1], NULL);
        consider_file(search, file);
    }
}

GPtrArray *nearby_files(const char *path)
{
    g_autoptr(GArray) folders = g_array_new(false, false, sizeof(Folder));
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Search search = {.origin = path,
                     .folders = folders,
                     .seen = seen,
                     .likely = g_ptr_array_new_with_free_func(g_free),
                     .others = g_ptr_array_new_with_free_func(g_free),
                     .deadline_ns = clock_now_ns() + SEARCH_NS};
    struct stat status;
    if (stat(path, &status) == 0)
        is_first_visit(&search, &status);

    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *target = realpath(path, NULL);
    queue_folder_and_parents(&search, absolute);
    if (target && !g_str_equal(target, absolute))
        queue_folder_and_parents(&search, target);
    consider_installed_kernels(&search, target ? target : absolute);
    for (unsigned i = 0; i < folders->len; i++) {
        Folder folder = g_array_index(folders, Folder, i);
        if (clock_now_ns() <= search.deadline_ns)
            search_folder(&search, folder);
        g_free(folder.path);
    }
    g_ptr_array_extend_and_steal(search.likely, search.others);
    return search.likely;
}
