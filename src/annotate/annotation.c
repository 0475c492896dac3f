// Decides which code an annotation shows, and takes it through its steps.
#include <inttypes.h>

#include "annotate/annotation.h"
#include "annotate/annotation_draft.h"
#include "profile/warnings.h"
#include "view/display_names.h"

#define MAX_UNSAMPLED_HOSTS 10
#define STRING_BLOCK_BYTES 4096

const char *draft_keep(const Draft *draft, const char *text)
{
    return text ? g_string_chunk_insert_const(draft->annotation->strings, text) : NULL;
}

static bool is_inlined_at(const ProfileLocation *location, uint32_t function)
{
    for (uint32_t i = 0; i + 1 < location->line_count; i++) {
        if (location->lines[i].function == function)
            return true;
    }
    return false;
}

bool draft_owns(const Draft *draft, const ProfileLocation *location)
{
    return profile_real_line(location)->function == draft->target.function ||
           (draft->with_copies && is_inlined_at(location, draft->target.function));
}

// As in the report, a function's inlined copies count for their hosts unless --inline is given.
// But they are shown if they are all that ran. Returns whether the target has any samples.
static bool choose_copies(Draft *draft)
{
    const Profile *profile = draft->selection->profile;
    bool real_ran = false;
    bool copies_ran = false;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        if (profile_real_line(location)->function == draft->target.function) {
            draft->target.real = draft->target.image != PROFILE_NO_IMAGE;
            real_ran |= draft->weights[i] > 0;
        } else if (draft->weights[i] > 0) {
            copies_ran |= is_inlined_at(location, draft->target.function);
        }
    }
    draft->with_copies = !real_ran || draft->selection->filter->inlines;
    if (copies_ran && !draft->with_copies)
        warnings_add(draft->annotation->warnings,
                     "%s also ran inlined into other functions; --inline adds those copies",
                     draft->target.name);
    return real_ran || copies_ran;
}

// Unnamed code is taken a page at a time, since programs may share an address.
static void *part_key(const Profile *profile, const ProfileLocation *location)
{
    const ProfileFunction *host = &profile->functions[profile_real_line(location)->function];
    return host->bucket ? (void *)profile_page(profile, location->frame.page) : (void *)host;
}

static CodePart *add_part_at(Draft *draft, const ProfileLocation *location)
{
    const Profile *profile = draft->selection->profile;
    const ProfileFunction *host = &profile->functions[profile_real_line(location)->function];
    uint64_t page = PAGE_START(frame_code_address(&location->frame));
    g_autofree char *name = host->bucket ? g_strdup_printf("%s near 0x%" PRIx64, host->name, page)
                                         : g_strdup(host->name);
    CodePart *part = code_part_new(draft->annotator, profile, name, host->image,
                                   host->bucket ? page : host->start);
    g_ptr_array_add(draft->parts, part);
    return part;
}

static int compare_parts(const void *left, const void *right)
{
    const CodePart *a = *(const CodePart *const *)left;
    const CodePart *b = *(const CodePart *const *)right;
    return (a->weight < b->weight) - (a->weight > b->weight);
}

static void add_recorded_parts(Draft *draft)
{
    const Profile *profile = draft->selection->profile;
    bool ran = choose_copies(draft);
    g_autoptr(GHashTable) parts = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        if ((ran && !draft->weights[i]) || !draft_owns(draft, location))
            continue;
        CodePart *part = g_hash_table_lookup(parts, part_key(profile, location));
        if (!part) {
            part = add_part_at(draft, location);
            g_hash_table_insert(parts, part_key(profile, location), part);
        }
        part->weight += draft->weights[i];
        if (!part->heaviest ||
            draft->weights[i] > draft->weights[part->heaviest - profile->locations])
            part->heaviest = location;
    }
    bool bucket = draft->target.image == PROFILE_NO_IMAGE;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        CodePart *part = g_hash_table_lookup(parts, part_key(profile, location));
        if (part && (!bucket || draft_owns(draft, location)))
            g_ptr_array_add(part->locations, (void *)location);
    }
    g_ptr_array_sort(draft->parts, compare_parts);
}

static void add_unrecorded_part(Draft *draft, uint64_t start)
{
    const Profile *profile = draft->selection->profile;
    uint32_t index = draft->target.image;
    Image *image = annotator_binary(draft->annotator, profile, index)->image;
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint32_t depth = image_name(image, start, &start, frames);
    if (depth == 0)
        return;
    CodePart *part =
        code_part_new(draft->annotator, profile, frames[depth - 1].function, index, start);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        const ProfileFunction *host = &profile->functions[profile_real_line(location)->function];
        if (host->image == index && host->start == start)
            g_ptr_array_add(part->locations, (void *)location);
    }
    g_ptr_array_add(draft->parts, part);
}

static void add_unrecorded_parts(Draft *draft)
{
    const GArray *hosts = draft->target.hosts;
    if (!hosts) {
        add_unrecorded_part(draft, draft->target.start);
        return;
    }
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    for (guint i = 0; i < hosts->len; i++) {
        uint64_t *start = &g_array_index(hosts, uint64_t, i);
        if (g_hash_table_add(seen, start) && draft->parts->len < MAX_UNSAMPLED_HOSTS)
            add_unrecorded_part(draft, *start);
    }
    if (g_hash_table_size(seen) > MAX_UNSAMPLED_HOSTS)
        warnings_add(draft->annotation->warnings,
                     "%s is inlined into %u functions, of which the first %u are shown",
                     draft->target.name, g_hash_table_size(seen), MAX_UNSAMPLED_HOSTS);
}

static void warn_of_part(GPtrArray *warnings, const CodePart *part)
{
    if (!part->binary)
        return;
    const char *path = part->profile->images[part->image].path;
    if (part->binary->trouble)
        warnings_add(
            warnings,
            "%s, so this is the code that the recording holds, with lines only where samples "
            "fell; give the build that ran with -k",
            part->binary->trouble);
    else if (!image_has_code(part->binary->image))
        warnings_add(warnings, "%s holds no code, so this is the code that the recording holds",
                     path);
    else if (!image_has_dwarf(part->binary->image))
        warnings_add(warnings, "%s has no line numbers; build it with -g to see the source", path);
    if (part->guessed_mode)
        warnings_add(warnings,
                     "%s runs in several CPU modes and %s has no samples, so it may be decoded for "
                     "the wrong one",
                     path, part->name);
}

static const char *reading_note(const Profile *profile)
{
    if (profile_counts_instructions(profile))
        return NULL;
    if (profile->setup.accelerator && profile->setup.accelerator != ACCELERATOR_TCG)
        return "A sample falls a little after the instruction that took the time.";
    return "Under TCG, samples fall on block starts: a count stands for the instructions up to the "
           "next branch.";
}

static void draft_free(void *data)
{
    Draft *draft = data;
    annotation_free(draft->annotation);
    g_hash_table_unref(draft->rows);
    g_ptr_array_unref(draft->parts);
    g_free(draft);
}

static Draft *draft_new(Annotator *annotator, const Selection *selection, const uint64_t *weights,
                        const AnnotationTarget *target)
{
    const Profile *profile = selection->profile;
    Annotation *annotation = g_new(Annotation, 1);
    *annotation = (Annotation){.rows = g_array_new(false, false, sizeof(AnnotationRow)),
                               .lines = g_array_new(false, false, sizeof(AnnotationLine)),
                               .places = g_array_new(false, false, sizeof(AnnotationPlace)),
                               .warnings = g_ptr_array_new_with_free_func(g_free),
                               .note = reading_note(profile),
                               .strings = g_string_chunk_new(STRING_BLOCK_BYTES)};
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){.annotator = annotator,
                     .selection = selection,
                     .weights = weights,
                     .target = *target,
                     .parts = g_ptr_array_new_with_free_func(code_part_free),
                     .annotation = annotation,
                     .rows = g_hash_table_new(NULL, NULL)};
    annotation->name = draft_keep(draft, target->name);
    annotation->file = draft_keep(draft, target->file);
    annotation->image = draft_keep(draft, profile_image_path(profile, target->image));

    if (target->function == TARGET_NOT_RECORDED)
        add_unrecorded_parts(draft);
    else
        add_recorded_parts(draft);
    for (guint i = 0; i < draft->parts->len; i++) {
        code_part_find_spans(draft->parts->pdata[i]);
        warn_of_part(annotation->warnings, draft->parts->pdata[i]);
    }
    return draft;
}

static int compare_lines(const void *left, const void *right)
{
    const AnnotationLine *a = left;
    const AnnotationLine *b = right;
    int order = strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

// Sorts the lines, and gives out what it takes to weigh the rows again.
static void publish_links(const Draft *draft)
{
    Annotation *annotation = draft->annotation;
    g_autoptr(GArray) unsorted = g_array_copy(annotation->lines);
    g_array_sort(annotation->lines, compare_lines);
    for (guint i = 0; i < annotation->rows->len; i++) {
        AnnotationRow *row = &g_array_index(annotation->rows, AnnotationRow, i);
        if (row->line_index != ANNOTATION_NONE)
            g_array_binary_search(annotation->lines,
                                  &g_array_index(unsorted, AnnotationLine, row->line_index),
                                  compare_lines, &row->line_index);
    }
    const Profile *profile = draft->selection->profile;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        uint32_t row = GPOINTER_TO_UINT(g_hash_table_lookup(draft->rows, &profile->locations[i]));
        AnnotationPlace place = {i, row - 1};
        if (row)
            g_array_append_val(annotation->places, place);
    }
}

static Annotation *draft_finish(Draft *draft)
{
    bool has_code = false;
    for (guint i = 0; i < draft->parts->len; i++) {
        CodePart *part = draft->parts->pdata[i];
        code_part_list_instructions(part);
        has_code |= part->instructions->len > 0;
    }
    if (!has_code)
        return NULL;
    draft_add_rows(draft);
    draft_weigh(draft);
    publish_links(draft);
    return g_steal_pointer(&draft->annotation);
}

static GPtrArray *annotate_targets(Annotator *annotator, const Selection *selection,
                                   const AnnotationTarget *targets, size_t count, GError **error)
{
    g_autofree uint64_t *weights = g_new0(uint64_t, selection->profile->location_count);
    for (uint32_t i = 0; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (frame->location)
            weights[frame->location - selection->profile->locations] += frame->total;
    }
    g_autoptr(GPtrArray) drafts = g_ptr_array_new_with_free_func(draft_free);
    g_autoptr(GPtrArray) jobs = g_ptr_array_new();
    for (size_t i = 0; i < count; i++) {
        Draft *draft = draft_new(annotator, selection, weights, &targets[i]);
        g_ptr_array_add(drafts, draft);
        for (guint j = 0; j < draft->parts->len; j++)
            code_part_add_jobs(draft->parts->pdata[j], jobs);
    }
    if (!disassembler_run(jobs, error))
        return NULL;
    GPtrArray *annotations = g_ptr_array_new_with_free_func((GDestroyNotify)annotation_free);
    for (guint i = 0; i < drafts->len; i++)
        g_ptr_array_add(annotations, draft_finish(drafts->pdata[i]));
    return annotations;
}

static AnnotationTarget recorded_target(const Selection *selection, uint32_t id)
{
    const ProfileFunction *function = selection_function(selection, id);
    return (AnnotationTarget){.name = (char *)function->name,
                              .file = (char *)function->file,
                              .image = function->image,
                              .function = id,
                              .start = function->start};
}

Annotation *annotation_new_for(Annotator *annotator, const Selection *selection,
                               const AnnotationTarget *target, GError **error)
{
    g_autoptr(GPtrArray) one = annotate_targets(annotator, selection, target, 1, error);
    if (!one)
        return NULL;
    if (!one->pdata[0])
        error_set(error, ERROR_FAILED, "the recording holds no code of %s%s", target->name,
                  target->real ? ", nor does its file; give the ELF file that ran with -k" : "");
    return g_ptr_array_steal_index(one, 0);
}

Annotation *annotation_new(Annotator *annotator, const Selection *selection, uint32_t function,
                           GError **error)
{
    AnnotationTarget target = recorded_target(selection, function);
    return annotation_new_for(annotator, selection, &target, error);
}

GPtrArray *annotation_new_many(Annotator *annotator, const Selection *selection,
                               const uint32_t *functions, size_t count, GError **error)
{
    g_autofree AnnotationTarget *targets = g_new(AnnotationTarget, count);
    for (size_t i = 0; i < count; i++)
        targets[i] = recorded_target(selection, functions[i]);
    return annotate_targets(annotator, selection, targets, count, error);
}

void annotation_free(Annotation *annotation)
{
    if (!annotation)
        return;
    g_array_unref(annotation->rows);
    g_array_unref(annotation->lines);
    g_array_unref(annotation->places);
    g_ptr_array_unref(annotation->warnings);
    g_string_chunk_free(annotation->strings);
    g_free(annotation);
}

const char *const annotation_kind_names[] = {
    [ANNOTATION_HEADING] = "heading",         [ANNOTATION_GAP] = "gap",
    [ANNOTATION_INLINED] = "inlined",         [ANNOTATION_SOURCE] = "source",
    [ANNOTATION_INSTRUCTION] = "instruction",
};

char *annotation_row_label(const AnnotationRow *row)
{
    int indent = 2 * (int)row->depth;
    switch (row->kind) {
    case ANNOTATION_HEADING:
        return g_strconcat(row->text, ":", NULL);
    case ANNOTATION_INLINED:
        return g_strdup_printf("%*s  inlined %s:", indent, "", row->text);
    case ANNOTATION_SOURCE:
        return g_strdup_printf("%*s%s:%" PRIu32 "%s%s", indent, "", display_base_name(row->file),
                               row->line, row->text ? "  " : "", row->text ? row->text : "");
    case ANNOTATION_INSTRUCTION:
        return g_strdup_printf("%*s    %" PRIx64 ":  %s", indent, "", row->address,
                               row->text ? row->text : "(code not recorded)");
    default:
        return g_strdup("    ...");
    }
}
