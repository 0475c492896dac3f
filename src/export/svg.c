// A flame graph as a picture. It has no script and no background, and its labels are dark on light
// boxes, so it suits a page of any colour.
#include <inttypes.h>
#include <math.h>

#include "export/terms.h"
#include "profile/short_name.h"
#include "selection/call_tree.h"
#include "view/summary.h"

// In pixels.
#define WIDTH 960
#define ROW_HEIGHT 19
#define HEADING_HEIGHT 26
#define PADDING 3
#define GLYPH_WIDTH 7.3
#define NARROWEST_BOX 0.5
#define LEGEND_STEP 84

#define SHORTEST_LABEL 3
#define SHADES 4

static const struct {
    const char *name;
    const char *shades[SHADES];
} kinds[] = {
    [CODE_KERNEL] = {"kernel", {"#f6a95f", "#f8bd6b", "#f39a68", "#f7cb7c"}},
    [CODE_USER] = {"user", {"#86b9ee", "#9cc8f2", "#8fb0ea", "#a7d3ef"}},
    [CODE_INLINED] = {"inlined", {"#9fd39b", "#b3dca0", "#92cfa6", "#bfe2b0"}},
    [CODE_OTHER] = {"cut, idle", {"#c2c6cc", "#c2c6cc", "#c2c6cc", "#c2c6cc"}},
};

// Writes at most `limit` columns of the text, of which the last is an ellipsis if it is longer.
static void write_text(const char *text, long limit, FILE *out)
{
    g_autoptr(GString) kept = g_string_new(NULL);
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        limit -= g_unichar_iswide(character) ? 2 : 1;
        if (limit < (*g_utf8_next_char(text) ? 1 : 0)) {
            g_string_append(kept, "…");
            break;
        }
        bool barred_from_xml = character == 0xfffe || character == 0xffff;
        g_string_append_unichar(kept, barred_from_xml ? 0xfffd : character);
    }
    g_autofree char *escaped = g_markup_escape_text(kept->str, -1);
    fputs(escaped, out);
}

static void write_box(const Selection *selection, const CallNode *node, CodeKind kind,
                      uint64_t start, uint32_t y, FILE *out)
{
    const char *name = selection_function(selection, node->function)->name;
    double whole = (double)selection->counts.selected;
    double x = WIDTH * (double)start / whole;
    double width = WIDTH * (double)node->total / whole;
    fputs("<g><title>", out);
    write_text(name, G_MAXLONG, out);
    fprintf(out, "%s: %" PRIu64 " %s, %.2f%%</title>", node->inlined ? " (inlined)" : "",
            node->total, summary_unit(selection->profile), 100 * (double)node->total / whole);
    fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"%s\"/>", x,
            y, width - MIN(1, width / 4), ROW_HEIGHT - 1,
            kinds[kind].shades[g_str_hash(name) % SHADES]);
    long columns = (long)((width - 2 * PADDING) / GLYPH_WIDTH);
    if (columns >= SHORTEST_LABEL) {
        g_autofree char *label = short_name(name, (NameDetail){0});
        fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + PADDING, y + ROW_HEIGHT - 6);
        write_text(label, columns, out);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

// `shown` has a bit for each CodeKind in the graph.
static void write_heading(const Selection *selection, unsigned shown, FILE *out)
{
    fprintf(out, "<g fill=\"#768390\"><text y=\"14\">%" PRIu64 " %s</text>\n",
            selection->counts.selected, summary_unit(selection->profile));
    int x = WIDTH;
    for (size_t kind = G_N_ELEMENTS(kinds); kind-- > 0;) {
        if (!(shown & 1U << kind))
            continue;
        x -= LEGEND_STEP;
        fprintf(out,
                "<rect x=\"%d\" y=\"5\" width=\"10\" height=\"10\" rx=\"2\" fill=\"%s\"/>"
                "<text x=\"%d\" y=\"14\">%s</text>\n",
                x, kinds[kind].shades[0], x + 14, kinds[kind].name);
    }
    fputs("</g>\n", out);
}

// What each function is where it is not inlined.
static CodeKind *classify_functions(const Selection *selection)
{
    CodeKind *function_kinds = g_new0(CodeKind, selection->function_count);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->total > 0 && !frame->inlined)
            function_kinds[frame->function] = export_code_kind(frame);
    }
    return function_kinds;
}

static void write_svg(const Selection *selection, FILE *out)
{
    double least = ceil((double)selection->counts.selected * NARROWEST_BOX / WIDTH);
    g_autoptr(GArray) nodes =
        call_tree_new(selection, (CallTreeShape){.min_total = (uint64_t)least});
    uint32_t rows = 0;
    for (guint i = 0; i < nodes->len; i++)
        rows = MAX(rows, g_array_index(nodes, CallNode, i).depth + 1);
    uint32_t height = HEADING_HEIGHT + rows * ROW_HEIGHT;
    fprintf(out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"ui-monospace,Menlo,Consolas,monospace\" "
            "font-size=\"12\" fill=\"#1b1f24\">\n",
            WIDTH, height, WIDTH, height);

    g_autofree CodeKind *function_kinds = classify_functions(selection);
    g_autofree uint64_t *next_starts = g_new0(uint64_t, rows + 1); // for each depth
    unsigned shown = 0;
    for (guint i = 0; i < nodes->len; i++) {
        const CallNode *node = &g_array_index(nodes, CallNode, i);
        CodeKind kind = node->inlined ? CODE_INLINED : function_kinds[node->function];
        uint64_t start = next_starts[node->depth];
        write_box(selection, node, kind, start, height - (node->depth + 1) * ROW_HEIGHT, out);
        next_starts[node->depth] += node->total;
        next_starts[node->depth + 1] = start;
        shown |= 1U << kind;
    }
    write_heading(selection, shown, out);
    fputs("</svg>\n", out);
}

const ExportFormat export_svg = {.name = "svg", .write = write_svg};
