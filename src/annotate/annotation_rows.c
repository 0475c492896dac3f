// Lays instructions out under their source lines and inlined calls.
#include "annotate/annotation_draft.h"
#include "base/text.h"
#include "profile/warnings.h"

// Outermost first. The strings are the annotation's, so equal pointers mean equal text.
typedef struct {
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint32_t depth;
} Chain;

typedef struct {
    Draft *draft;
    const CodePart *part;
    uint32_t heading;
    Chain open;                                    // of the instruction before
    uint32_t inlined_rows[IMAGE_MAX_INLINE_DEPTH]; // what heads each of its levels
    uint32_t source_rows[IMAGE_MAX_INLINE_DEPTH];  // each level's line, or else what heads it
    GHashTable *kept;                              // from a foreign string to its printable copy
    GHashTable *lines;                             // from "LINE FILE" to its index, plus one
    GHashTable *checked;                           // the files that were seen
    GPtrArray *missing;                            // those of them that cannot be read
} Layout;

static const char *keep_foreign(const Layout *layout, const char *text)
{
    const char *kept = text ? g_hash_table_lookup(layout->kept, text) : NULL;
    if (text && !kept) {
        g_autofree char *printable = text_printable(text);
        kept = draft_keep(layout->draft, printable);
        g_hash_table_insert(layout->kept, (void *)text, (void *)kept);
    }
    return kept;
}

static bool has_dwarf(const CodePart *part)
{
    return code_part_image(part) && image_has_dwarf(code_part_image(part));
}

static void find_chain(const Layout *layout, const CodeInstruction *instruction, Chain *chain)
{
    const CodePart *part = layout->part;
    const ProfileLocation *location = instruction->location;
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint64_t start = 0;
    chain->depth = 0;
    if (has_dwarf(part)) {
        chain->depth = image_name(code_part_image(part), instruction->file_address, &start, frames);
    } else if (location) {
        for (; chain->depth < location->line_count; chain->depth++) {
            const ProfileLine *line = &location->lines[chain->depth];
            frames[chain->depth] = (SourceFrame){part->profile->functions[line->function].name,
                                                 line->file, line->line};
        }
    }
    for (uint32_t i = 0; i < chain->depth; i++) {
        const SourceFrame *frame = &frames[chain->depth - 1 - i];
        chain->frames[i] = (SourceFrame){keep_foreign(layout, frame->function),
                                         keep_foreign(layout, frame->file), frame->line};
    }
}

// Drops the levels outside an inlined target. False if the code is not the target's.
static bool enter_target(const AnnotationTarget *target, Chain *chain)
{
    for (uint32_t i = 1; i < chain->depth; i++) {
        const SourceFrame *frame = &chain->frames[i];
        if (g_strcmp0(frame->function, target->name) == 0 &&
            (!frame->file || !target->file || g_str_equal(frame->file, target->file))) {
            chain->depth -= i;
            memmove(chain->frames, frame, chain->depth * sizeof *frame);
            return true;
        }
    }
    return false;
}

static uint32_t add_row(const Layout *layout, AnnotationRow row, uint32_t parent)
{
    row.parent = parent;
    row.line_index = ANNOTATION_NONE;
    return g_array_append_val(layout->draft->annotation->rows, row)->len - 1;
}

static void check_age(const Layout *layout, const SourceFile *source)
{
    const CodePart *part = layout->part;
    int64_t modified_us = source_modified_us(source->path);
    int64_t built_us = has_dwarf(part) ? source_modified_us(image_path(code_part_image(part))) : 0;
    const char *path = keep_foreign(layout, source->path);
    if (modified_us > part->profile->start_unix_us)
        warnings_add(layout->draft->annotation->warnings,
                     "%s has changed since the recording, so its lines may not be those that ran",
                     path);
    else if (built_us && modified_us > built_us)
        warnings_add(layout->draft->annotation->warnings,
                     "%s is newer than %s, so its lines may not be those that ran", path,
                     part->profile->images[part->image].path);
}

static const char *read_line(const Layout *layout, const SourceFrame *frame)
{
    const SourceFile *source =
        source_files_get(annotator_sources(layout->draft->annotator), frame->file);
    bool first = g_hash_table_add(layout->checked, (void *)frame->file);
    if (!source) {
        if (first)
            g_ptr_array_add(layout->missing, (void *)frame->file);
        return NULL;
    }
    if (first)
        check_age(layout, source);
    g_autofree char *text = source_file_line(source, frame->line);
    if (!text)
        warnings_add(layout->draft->annotation->warnings,
                     "%s is shorter than the file that was compiled",
                     keep_foreign(layout, source->path));
    return draft_keep(layout->draft, text);
}

static uint32_t add_source_row(const Layout *layout, const SourceFrame *frame, uint32_t level)
{
    GArray *lines = layout->draft->annotation->lines;
    g_autofree char *key = g_strdup_printf("%u %s", frame->line, frame->file);
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(layout->lines, key));
    if (!number) {
        AnnotationLine line = {frame->file, frame->line, read_line(layout, frame)};
        g_array_append_val(lines, line);
        number = lines->len;
        g_hash_table_insert(layout->lines, g_steal_pointer(&key), GUINT_TO_POINTER(number));
    }
    AnnotationRow row = {ANNOTATION_SOURCE, level,
                         g_array_index(lines, AnnotationLine, number - 1).text, frame->file,
                         frame->line};
    uint32_t index = add_row(layout, row, layout->inlined_rows[level]);
    g_array_index(layout->draft->annotation->rows, AnnotationRow, index).line_index = number - 1;
    return index;
}

// Adds the rows by which a chain differs from the one before.
static void open_chain(Layout *layout, const Chain *chain)
{
    const Chain *open = &layout->open;
    bool same = true;
    for (uint32_t i = 0; i < chain->depth; i++) {
        const SourceFrame *frame = &chain->frames[i];
        same = same && i < open->depth && open->frames[i].function == frame->function;
        if (i == 0)
            layout->inlined_rows[i] = layout->heading;
        else if (!same)
            layout->inlined_rows[i] =
                add_row(layout, (AnnotationRow){ANNOTATION_INLINED, i - 1, frame->function},
                        layout->source_rows[i - 1]);
        same = same && open->frames[i].file == frame->file && open->frames[i].line == frame->line;
        if (!same)
            layout->source_rows[i] = frame->file && frame->line ? add_source_row(layout, frame, i)
                                                                : layout->inlined_rows[i];
    }
    layout->open = *chain;
}

static uint32_t add_instruction_row(Layout *layout, const CodeInstruction *instruction,
                                    const Chain *chain)
{
    if (chain->depth > 0)
        open_chain(layout, chain);
    uint32_t level = MAX(layout->open.depth, 1) - 1;
    AnnotationRow row = {.kind = ANNOTATION_INSTRUCTION,
                         .depth = level,
                         .text = draft_keep(layout->draft, instruction->text),
                         .file = chain->depth ? chain->frames[level].file : NULL,
                         .line = chain->depth ? chain->frames[level].line : 0,
                         .address = instruction->address,
                         .file_address = instruction->file_address,
                         .names_target = instruction->names_target};
    return add_row(layout, row, layout->open.depth ? layout->source_rows[level] : layout->heading);
}

// Marks the instructions that hold one of the target's locations.
static bool *find_owned(const Draft *draft, const CodePart *part)
{
    bool *owned = g_new0(bool, part->instructions->len);
    for (guint i = 0; i < part->locations->len; i++) {
        const ProfileLocation *location = part->locations->pdata[i];
        owned[code_part_find(part, code_part_place(part, location))] |= draft_owns(draft, location);
    }
    return owned;
}

static void add_part(Layout *layout, const CodePart *part)
{
    Draft *draft = layout->draft;
    const AnnotationTarget *target = &draft->target;
    bool is_host = part->binary && !(target->real && target->start == part->start);
    g_autofree char *title =
        g_strdup_printf(is_host ? "%s, inlined into %s" : "%.0s%s", target->name, part->name);
    layout->part = part;
    layout->open.depth = 0;
    layout->heading = ANNOTATION_NONE;
    if (is_host || draft->parts->len > 1)
        layout->heading =
            add_row(layout, (AnnotationRow){ANNOTATION_HEADING, 0, draft_keep(draft, title)},
                    ANNOTATION_NONE);

    g_autofree bool *owned = find_owned(draft, part);
    g_autofree uint32_t *rows = g_new0(uint32_t, part->instructions->len);
    const CodeInstruction *last = NULL;
    bool inside = !is_host;
    for (guint i = 0; i < part->instructions->len; i++) {
        const CodeInstruction *instruction = &g_array_index(part->instructions, CodeInstruction, i);
        Chain chain;
        find_chain(layout, instruction, &chain);
        if (is_host && chain.depth > 0)
            inside = enter_target(target, &chain) || owned[i];
        if (!inside)
            continue;
        if (last && last->file_address + last->size != instruction->file_address) {
            add_row(layout, (AnnotationRow){ANNOTATION_GAP}, ANNOTATION_NONE);
            layout->open.depth = 0;
        }
        rows[i] = add_instruction_row(layout, instruction, &chain) + 1;
        last = instruction;
    }
    for (guint i = 0; i < part->locations->len; i++) {
        void *location = part->locations->pdata[i];
        uint32_t row = rows[code_part_find(part, code_part_place(part, location))];
        if (draft_owns(draft, location))
            g_hash_table_insert(draft->rows, location, GUINT_TO_POINTER(row));
    }
}

void draft_add_rows(Draft *draft)
{
    g_autoptr(GHashTable) kept = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) checked = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    Layout layout = {
        .draft = draft, .kept = kept, .lines = lines, .checked = checked, .missing = missing};
    for (guint i = 0; i < draft->parts->len; i++)
        add_part(&layout, draft->parts->pdata[i]);
    if (missing->len == 0)
        return;
    g_autofree char *others = g_strdup_printf(" and %u more", missing->len - 1);
    warnings_add(draft->annotation->warnings,
                 "cannot read %s%s; if the sources have moved, give --source-dir DIR",
                 (const char *)missing->pdata[0], missing->len > 1 ? others : "");
}
