// Sums a selection's weight into an annotation's rows and lines.
#include "annotate/annotation_draft.h"
#include "profile/short_name.h"

typedef struct {
    const Draft *draft;
    uint32_t *rows;    // by frame: its row, plus one; 0 if it is not the target's
    uint32_t *nearest; // by frame: the innermost of the target's among it and its callers
    // The stack whose weight each row and line has last had under `calls`, against recursion.
    uint32_t *row_stacks;
    uint32_t *line_stacks;
    uint32_t *line_self_stacks; // a line may be inlined into itself
} Scales;

static void add_weight(const Scales *scales, uint32_t index, uint32_t stack, bool innermost)
{
    const Draft *draft = scales->draft;
    uint64_t weight = draft->selection->frames[stack].self;
    while (index != ANNOTATION_NONE) {
        AnnotationRow *row = &g_array_index(draft->annotation->rows, AnnotationRow, index);
        if (innermost) {
            row->self += weight;
        } else if (scales->row_stacks[index] != stack) {
            scales->row_stacks[index] = stack;
            row->calls += weight;
        }
        uint32_t *seen = innermost ? scales->line_self_stacks : scales->line_stacks;
        if (row->line_index != ANNOTATION_NONE && seen[row->line_index] != stack) {
            AnnotationLine *line =
                &g_array_index(draft->annotation->lines, AnnotationLine, row->line_index);
            seen[row->line_index] = stack;
            *(innermost ? &line->self : &line->calls) += weight;
        }
        index = row->parent;
    }
}

// With --inline, one location makes several frames.
static bool shares_location_with_caller(const SelectionFrame *frames, uint32_t frame)
{
    return frames[frame].inlined && frames[frames[frame].caller].location == frames[frame].location;
}

static void weigh_stack(const Scales *scales, uint32_t stack)
{
    const SelectionFrame *frames = scales->draft->selection->frames;
    Annotation *annotation = scales->draft->annotation;
    annotation->total += frames[stack].self;
    annotation->self += scales->rows[stack] ? frames[stack].self : 0;
    for (uint32_t i = scales->nearest[stack]; i; i = scales->nearest[frames[i].caller]) {
        add_weight(scales, scales->rows[i] - 1, stack, i == stack);
        while (shares_location_with_caller(frames, i))
            i = frames[i].caller;
    }
}

// Where an instruction does not tell what it calls, the samples do.
static void name_callees(const Scales *scales)
{
    const Draft *draft = scales->draft;
    const SelectionFrame *frames = draft->selection->frames;
    guint count = draft->annotation->rows->len;
    g_autofree uint32_t *heaviest = g_new0(uint32_t, count);
    g_autofree bool *several = g_new0(bool, count);
    for (uint32_t i = SELECTION_ROOT + 1; i < draft->selection->frame_count; i++) {
        uint32_t row = scales->rows[frames[i].caller];
        if (!row-- || !frames[i].total || shares_location_with_caller(frames, i) ||
            !(frames[frames[i].caller].location->frame.flags & FRAME_RETURN))
            continue;
        several[row] |= heaviest[row] && frames[heaviest[row]].function != frames[i].function;
        if (!heaviest[row] || frames[i].total > frames[heaviest[row]].total)
            heaviest[row] = i;
    }
    for (guint i = 0; i < count; i++) {
        AnnotationRow *row = &g_array_index(draft->annotation->rows, AnnotationRow, i);
        if (!heaviest[i] || !row->text || row->names_target)
            continue;
        const char *callee =
            selection_function(draft->selection, frames[heaviest[i]].function)->name;
        g_autofree char *name = short_name(callee, (NameDetail){0});
        g_autofree char *text =
            g_strdup_printf("%s -> %s%s", row->text, name, several[i] ? " and others" : "");
        row->text = draft_keep(draft, text);
    }
}

void draft_weigh(Draft *draft)
{
    const Selection *selection = draft->selection;
    g_autofree uint32_t *rows = g_new0(uint32_t, selection->frame_count);
    g_autofree uint32_t *nearest = g_new0(uint32_t, selection->frame_count);
    g_autofree uint32_t *row_stacks = g_new0(uint32_t, draft->annotation->rows->len);
    g_autofree uint32_t *line_stacks = g_new0(uint32_t, draft->annotation->lines->len);
    g_autofree uint32_t *line_self_stacks = g_new0(uint32_t, draft->annotation->lines->len);
    Scales scales = {draft, rows, nearest, row_stacks, line_stacks, line_self_stacks};
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->total)
            rows[i] = GPOINTER_TO_UINT(g_hash_table_lookup(draft->rows, frame->location));
        nearest[i] = rows[i] ? i : nearest[frame->caller];
        if (frame->self && nearest[i])
            weigh_stack(&scales, i);
    }
    name_callees(&scales);
}
