#include "view/line_counts.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "object/synthetic_name.h"
#include "profile/numbering.h"

// Addresses are named only at the end.
struct LineCounts {
    Numbering *hits; // by address and page
    GArray *frames;  // the first Frame of each of those
};

LineCounts *line_counts_new(void)
{
    LineCounts *counts = g_new(LineCounts, 1);
    *counts = (LineCounts){numbering_new(), g_array_new(false, false, sizeof(Frame))};
    return counts;
}

void line_counts_free(LineCounts *counts)
{
    numbering_free(counts->hits);
    g_array_unref(counts->frames);
    g_free(counts);
}

void line_counts_add(LineCounts *counts, const Sample *sample)
{
    if (!sample_kind_counts(sample->kind))
        return;
    Frame frame = sample->depth ? sample->frames[0] : (Frame){0};
    if (numbering_get(counts->hits, (Key){{frame.address, frame.page}}, NULL)->weight++ == 0)
        g_array_append_val(counts->frames, frame);
}

static char *describe(ImageSet *images, const CodeCache *code, const Frame *frame)
{
    CodeName name;
    bool placed = image_set_name(images, frame, &name);
    if (!placed)
        return g_strdup_printf("%s at ??:0",
                               frame_bucket_name(frame, code_cache_page(code, frame->page)));
    g_autofree char *bucket =
        synthetic_name_without_start(image_set_describe(images, name.image_index).path);
    if (name.depth == 0)
        name.frames[name.depth++] = (SourceFrame){bucket};
    const SourceFrame *real = &name.frames[name.depth - 1];
    g_autofree char *file = g_path_get_basename(real->file ? real->file : "??");
    g_autofree char *text = g_strdup_printf("%s at %s:%u", real->function, file, real->line);
    return text_printable(text);
}

static const char *text_of(const Numbered *line)
{
    return (const char *)(uintptr_t)line->key.parts[0];
}

static int compare_lines(gconstpointer left, gconstpointer right)
{
    const Numbered *a = *(const Numbered *const *)left;
    const Numbered *b = *(const Numbered *const *)right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return strcmp(text_of(a), text_of(b));
}

void line_counts_text(const LineCounts *counts, ImageSet *images, const CodeCache *code,
                      GString *out)
{
    // Several addresses make one line.
    g_autoptr(GStringChunk) texts = g_string_chunk_new(1 << 16);
    g_autoptr(Numbering) lines = numbering_new();
    for (guint i = 0; i < counts->frames->len; i++) {
        g_autofree char *text = describe(images, code, &g_array_index(counts->frames, Frame, i));
        Key key = {{(uintptr_t)g_string_chunk_insert_const(texts, text)}};
        numbering_get(lines, key, NULL)->weight += numbering_at(counts->hits, i)->weight;
    }
    g_autoptr(GPtrArray) sorted = numbering_sorted(lines, compare_lines);
    for (guint i = 0; i < sorted->len; i++) {
        const Numbered *line = sorted->pdata[i];
        g_string_append_printf(out, "%" PRIu64 " %s\n", line->weight, text_of(line));
    }
}
