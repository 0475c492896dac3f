// A seed is the hash of a short window of a file's code, taken every `stride` bytes. Every window
// of a page is looked up, and the seeds that agree on where the file lies are counted.
#include "placement/symbol_tree.h"

#include <unistd.h>

#include "base/compare.h"
#include "host/file_walk.h"
#include "host/self.h"
#include "object/image.h"
#include "placement/code_index.h"

#define MIN_STRIDE 8
#define MAX_STRIDE 256
#define SEEDS_PER_SMALL_FILE 128
#define MIN_VOTES 2
#define MAX_VOTES_PER_WINDOW 4096
#define MAX_REPEATS 4 // a window with more seeds in one file, like a prologue, places nothing
#define STRIDES_PER_READ 512
#define INDEXING_NICENESS 5 // the guest and the sampler come first

typedef struct {
    uint32_t hash;
    uint32_t address; // the low half of the window's
} FileSeed;

typedef struct {
    uint32_t hash;
    uint32_t address;
    uint32_t file;
} Seed;

typedef struct {
    const char *path;
    char *build_id;
    bool has_symbols;
    bool relocatable;
    unsigned stride;
    GArray *seeds; // of FileSeed, until they are merged
} TreeFile;

struct SymbolTree {
    char **folders;
    const Arch *arch;
    DebugSearch debug_search;
    atomic_bool cancelled;
    GMutex lock; // for `indexer`
    GThread *indexer;

    GPtrArray *paths;
    TreeFile *files;
    uint32_t file_count;
    atomic_uint next_file;
    unsigned bucket_bits;
    size_t *bucket_starts;
    Seed *seeds; // by bucket, and then by file
};

static void index_section(TreeFile *file, const ObjectOutline *outline,
                          const OutlineSection *section)
{
    uint8_t code[STRIDES_PER_READ * MAX_STRIDE + CODE_WINDOW_BYTES];
    size_t step = (size_t)STRIDES_PER_READ * file->stride;
    for (uint64_t start = 0; start < section->size; start += step) {
        size_t size = MIN(section->size - start, step + CODE_WINDOW_BYTES - 1);
        if (!outline->format->read_outline(outline, section, start, code, size))
            return;
        for (size_t at = 0; at + CODE_WINDOW_BYTES <= size; at += file->stride) {
            uint64_t hash = 0;
            if (!code_window_hash(code + at, &hash))
                continue;
            FileSeed seed = {hash >> 32, (uint32_t)(section->address + start + at)};
            g_array_append_val(file->seeds, seed);
        }
    }
}

static void index_code(TreeFile *file, const ObjectOutline *outline)
{
    const OutlineSection *sections = (const OutlineSection *)outline->sections->data;
    uint64_t total = 0;
    for (guint i = 0; i < outline->sections->len; i++)
        total += sections[i].is_code ? sections[i].size : 0;
    file->stride = CLAMP(total / SEEDS_PER_SMALL_FILE, MIN_STRIDE, MAX_STRIDE);
    file->seeds = g_array_new(false, false, sizeof(FileSeed));
    for (guint i = 0; i < outline->sections->len; i++) {
        if (sections[i].is_code)
            index_section(file, outline, &sections[i]);
    }
}

static void index_file(SymbolTree *tree, uint32_t number)
{
    TreeFile *file = &tree->files[number];
    file->path = tree->paths->pdata[number];
    // A build folder holds all of its code a second time in these, and they never run.
    if (g_str_has_suffix(file->path, ".o"))
        return;
    g_autoptr(ObjectOutline) outline = image_outline_open(file->path);
    if (!outline || (tree->arch && !arch_runs(tree->arch, outline->machine)))
        return;
    file->build_id = g_strdup(outline->build_id);
    file->has_symbols = outline->has_symbols;
    file->relocatable = outline->is_relocatable;
    index_code(file, outline);
}

static void *index_files(void *data)
{
    SymbolTree *tree = data;
    for (uint32_t next; !tree->cancelled && (next = tree->next_file++) < tree->file_count;)
        index_file(tree, next);
    return NULL;
}

static size_t bucket_of(const SymbolTree *tree, uint32_t hash)
{
    return hash >> (32 - tree->bucket_bits);
}

static size_t seed_count(const TreeFile *file)
{
    return file->seeds ? file->seeds->len : 0;
}

// A counting sort by bucket.
static void merge_seeds(SymbolTree *tree)
{
    size_t total = 0;
    for (uint32_t i = 0; i < tree->file_count; i++)
        total += seed_count(&tree->files[i]);
    tree->bucket_bits = MIN(g_bit_storage(total / 8), 28);
    size_t buckets = (size_t)1 << tree->bucket_bits;
    size_t *starts = tree->bucket_starts = g_new0(size_t, buckets + 1);
    tree->seeds = g_new(Seed, total + 1);
    for (const TreeFile *file = tree->files; file < tree->files + tree->file_count; file++) {
        for (size_t i = 0; i < seed_count(file); i++)
            starts[bucket_of(tree, g_array_index(file->seeds, FileSeed, i).hash)]++;
    }
    for (size_t i = 1; i <= buckets; i++)
        starts[i] += starts[i - 1];
    for (TreeFile *file = tree->files; file < tree->files + tree->file_count; file++) {
        for (size_t i = 0; i < seed_count(file); i++) {
            FileSeed seed = g_array_index(file->seeds, FileSeed, i);
            tree->seeds[--starts[bucket_of(tree, seed.hash)]] =
                (Seed){seed.hash, seed.address, (uint32_t)(file - tree->files)};
        }
        g_clear_pointer(&file->seeds, g_array_unref);
    }
}

static void *index_tree(void *data)
{
    SymbolTree *tree = data;
    // On Linux this holds for the one thread, and for those that it starts.
    self_lower_thread_priority(INDEXING_NICENESS);
    tree->paths = file_walk((const char *const *)tree->folders, &tree->cancelled);
    tree->file_count = tree->paths->len;
    tree->files = g_new0(TreeFile, tree->file_count + 1);
    g_autoptr(GPtrArray) workers = g_ptr_array_new();
    for (unsigned i = 1; i < MIN(g_get_num_processors(), tree->file_count); i++)
        g_ptr_array_add(workers, g_thread_new("symbol-dir", index_files, tree));
    index_files(tree);
    for (guint i = 0; i < workers->len; i++)
        g_thread_join(workers->pdata[i]);
    merge_seeds(tree);
    return NULL;
}

static void add_debug_files(void *tree, const char *build_id, const char *name, GPtrArray *paths)
{
    symbol_tree_add_debug_files(tree, build_id, name, paths);
}

const DebugSearch *symbol_tree_debug_search(SymbolTree *tree)
{
    return tree ? &tree->debug_search : NULL;
}

SymbolTree *symbol_tree_new(const char *const *folders, const Arch *arch, GError **error)
{
    for (const char *const *folder = folders; *folder; folder++) {
        g_autoptr(GDir) readable = g_dir_open(*folder, 0, NULL);
        if (!readable) {
            error_set(error, ERROR_FAILED,
                      "--symbol-dir: %s is not a folder that can be read; a file goes after -k",
                      *folder);
            return NULL;
        }
    }
    SymbolTree *tree = g_new0(SymbolTree, 1);
    tree->folders = g_strdupv((char **)folders);
    tree->arch = arch;
    tree->debug_search = (DebugSearch){add_debug_files, tree};
    g_mutex_init(&tree->lock);
    tree->indexer = g_thread_new("symbol-dir", index_tree, tree);
    return tree;
}

void symbol_tree_wait(SymbolTree *tree)
{
    g_mutex_lock(&tree->lock);
    if (tree->indexer)
        g_thread_join(g_steal_pointer(&tree->indexer));
    g_mutex_unlock(&tree->lock);
}

void symbol_tree_cancel(SymbolTree *tree)
{
    tree->cancelled = true;
}

void symbol_tree_free(SymbolTree *tree)
{
    symbol_tree_cancel(tree);
    symbol_tree_wait(tree);
    for (uint32_t i = 0; i < tree->file_count; i++)
        g_free(tree->files[i].build_id);
    g_free(tree->files);
    g_free(tree->seeds);
    g_free(tree->bucket_starts);
    g_ptr_array_unref(tree->paths);
    g_mutex_clear(&tree->lock);
    g_strfreev(tree->folders);
    g_free(tree);
}

// A vote holds a file's number, and below it the address in that file at which the page begins.
// Seeds must agree on all of it: in a large file, some always agree on the offset within a page.
static void vote_for_file(const SymbolTree *tree, const CodePage *page, unsigned at,
                          const Seed *seed, GArray *votes)
{
    uint32_t address = seed->address - at;
    // Programs are linked, and mapped by whole pages.
    if (page->space && (PAGE_OFFSET(address) != 0 || tree->files[seed->file].relocatable))
        return;
    uint64_t choice = (uint64_t)seed->file << 32 | address;
    g_array_append_val(votes, choice);
}

static void vote(const SymbolTree *tree, const CodePage *page, unsigned at, GArray *votes)
{
    uint64_t hash = 0;
    if (!code_window_hash(page->bytes + at, &hash))
        return;
    const size_t *bucket = &tree->bucket_starts[bucket_of(tree, hash >> 32)];
    const Seed *seed = tree->seeds + bucket[0];
    const Seed *end = tree->seeds + MIN(bucket[1], bucket[0] + MAX_VOTES_PER_WINDOW);
    while (seed < end) {
        guint earlier_votes = votes->len;
        unsigned repeats = 0;
        for (uint32_t file = seed->file; seed < end && seed->file == file; seed++) {
            if (seed->hash == hash >> 32 && ++repeats <= MAX_REPEATS)
                vote_for_file(tree, page, at, seed, votes);
        }
        if (repeats > MAX_REPEATS)
            g_array_set_size(votes, earlier_votes);
    }
}

// Keeps the best candidates in order, and returns their new number.
static unsigned add_candidate(CandidateFile *candidates, unsigned count, CandidateFile candidate)
{
    unsigned i = 0;
    while (i < count && candidates[i].path != candidate.path)
        i++;
    if (i == count && count < SYMBOL_TREE_MAX_CANDIDATES)
        candidates[count++] = candidate;
    i = MIN(i, count - 1);
    if (candidates[i].bytes > candidate.bytes)
        return count;
    for (; i > 0 && candidates[i - 1].bytes < candidate.bytes; i--)
        candidates[i] = candidates[i - 1];
    candidates[i] = candidate;
    return count;
}

unsigned symbol_tree_candidates(SymbolTree *tree, const CodePage *page,
                                CandidateFile candidates[SYMBOL_TREE_MAX_CANDIDATES])
{
    symbol_tree_wait(tree);
    g_autoptr(GArray) votes = g_array_new(false, false, sizeof(uint64_t));
    for (unsigned at = 0; at + CODE_WINDOW_BYTES <= PAGE_BYTES; at++)
        vote(tree, page, at, votes);
    g_array_sort(votes, compare_leading_u64);

    unsigned count = 0;
    for (guint first = 0, end = 0; first < votes->len; first = end) {
        uint64_t choice = g_array_index(votes, uint64_t, first);
        while (end < votes->len && g_array_index(votes, uint64_t, end) == choice)
            end++;
        const TreeFile *file = &tree->files[choice >> 32];
        if (end - first >= MIN_VOTES)
            count = add_candidate(candidates, count,
                                  (CandidateFile){file->path, (end - first) * file->stride});
    }
    return count;
}

void symbol_tree_add_debug_files(SymbolTree *tree, const char *build_id, const char *name,
                                 GPtrArray *paths)
{
    symbol_tree_wait(tree);
    g_autofree char *ending = name ? g_strconcat("/", name, NULL) : NULL;
    for (const TreeFile *file = tree->files; file < tree->files + tree->file_count; file++) {
        if (!file->has_symbols)
            continue;
        if (build_id && file->build_id ? g_str_equal(build_id, file->build_id)
                                       : ending && g_str_has_suffix(file->path, ending))
            g_ptr_array_add(paths, g_strdup(file->path));
    }
}
