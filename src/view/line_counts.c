#include "view/line_counts.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

struct LineCounts {
    GHashTable *hits; // a set of Hit: addresses are named only at the end
};

typedef struct {
    Frame frame;
    uint64_t count;
} Hit;

typedef struct {
    char *text;
    uint64_t count;
} Row;

static guint hash_hit(gconstpointer hit)
{
    return g_int64_hash(&((const Hit *)hit)->frame.address);
}

static gboolean hits_equal(gconstpointer a, gconstpointer b)
{
    const Frame *first = &((const Hit *)a)->frame;
    const Frame *second = &((const Hit *)b)->frame;
    return first->address == second->address && first->page == second->page;
}

LineCounts *line_counts_new(void)
{
    LineCounts *counts = g_new(LineCounts, 1);
    counts->hits = g_hash_table_new_full(hash_hit, hits_equal, g_free, NULL);
    return counts;
}

void line_counts_free(LineCounts *counts)
{
    g_hash_table_unref(counts->hits);
    g_free(counts);
}

void line_counts_add(LineCounts *counts, const Sample *sample)
{
    if (!sample_kind_counts(sample->kind))
        return;
    Hit key = {sample->depth ? sample->frames[0] : (Frame){0}, 0};
    Hit *hit = g_hash_table_lookup(counts->hits, &key);
    if (!hit)
        g_hash_table_add(counts->hits, hit = g_memdup2(&key, sizeof key));
    hit->count++;
}

static char *describe(ImageSet *images, const CodeCache *code, const Frame *frame)
{
    CodeName name;
    bool placed = image_set_name(images, frame, &name);
    if (!placed || name.depth == 0) {
        const CodePage *page = code_cache_page(code, frame->page);
        return g_strdup_printf("%s at ??:0", frame_bucket_name(frame, placed ? NULL : page));
    }
    const SourceFrame *real = &name.frames[name.depth - 1];
    g_autofree char *file = g_path_get_basename(real->file ? real->file : "??");
    g_autofree char *text = g_strdup_printf("%s at %s:%u", real->function, file, real->line);
    return text_printable(text);
}

static int by_text(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Row *)a)->text, ((const Row *)b)->text);
}

static int by_count(gconstpointer a, gconstpointer b)
{
    uint64_t first = ((const Row *)a)->count;
    uint64_t second = ((const Row *)b)->count;
    return first == second ? by_text(a, b) : first < second ? 1 : -1;
}

void line_counts_text(const LineCounts *counts, ImageSet *images, const CodeCache *code,
                      GString *out)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    GHashTableIter each;
    gpointer key;
    for (g_hash_table_iter_init(&each, counts->hits); g_hash_table_iter_next(&each, &key, NULL);) {
        const Hit *hit = key;
        Row row = {describe(images, code, &hit->frame), hit->count};
        g_array_append_val(rows, row);
    }
    // Several addresses make one line.
    g_array_sort(rows, by_text);
    Row *all = (Row *)rows->data;
    for (guint i = 1; i < rows->len; i++) {
        if (by_text(&all[i - 1], &all[i]) == 0) {
            all[i].count += all[i - 1].count;
            all[i - 1].count = 0;
        }
    }
    g_array_sort(rows, by_count);
    for (guint i = 0; i < rows->len; i++) {
        if (all[i].count)
            g_string_append_printf(out, "%" PRIu64 " %s\n", all[i].count, all[i].text);
        g_free(all[i].text);
    }
}
