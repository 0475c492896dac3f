#include "html/recording.h"

#include "base/clock.h"
#include "base/text.h"
#include "html/packed.h"
#include "selection/timing.h"
#include "view/console_output.h"
#include "view/display_names.h"
#include "view/summary.h"

enum {
    FLAG_USER = 1,
    FLAG_INLINED = 2,
    FLAG_CUT = 4,
    FLAG_IDLE = 8,
};

void page_add_index(json_object *parent, const char *key, uint32_t index)
{
    if (index == PAGE_NONE)
        json_add_text(parent, key, NULL);
    else
        json_add_count(parent, key, index);
}

uint32_t page_file_index(const PageRecording *page, const char *file)
{
    if (!file)
        return PAGE_NONE;
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(page->files, file));
    if (!number) {
        number = g_hash_table_size(page->files) + 1;
        g_hash_table_insert(page->files, g_strdup(file), GUINT_TO_POINTER(number));
        json_add_text(json_object_object_get(page->root, "files"), NULL, file);
    }
    return number - 1;
}

uint64_t page_microseconds(int64_t ns)
{
    return ((uint64_t)MAX(ns, 0) + NS_PER_US - 1) / NS_PER_US;
}

static void add_header(json_object *root, const Selection *selection)
{
    const Profile *profile = selection->profile;
    json_add_text(root, "path", profile->path);
    json_add_text(root, "unit", summary_unit(profile));
    json_object *header = json_add_array(root, "header");
    g_autoptr(GArray) lines = summary_lines(selection);
    for (guint i = 0; i < lines->len; i++) {
        const SummaryLine *line = &g_array_index(lines, SummaryLine, i);
        json_object *object = json_add_object(header, NULL);
        json_add_text(object, "topic", line->topic);
        json_add_text(object, "text", line->text->str);
        json_add_flag(object, "caution", line->caution);
    }
    summary_add_advice(root, selection);
    json_add_text(root, "whyEmpty",
                  selection->counts.selected ? NULL : summary_why_empty(selection));
    json_add_count(root, "selected", selection->counts.selected);
    json_add_real(root, "rate", timing_rate(profile));
    static const char *const weighings[] = {
        [ON_CPU] = "on-cpu", [OFF_CPU] = "off-cpu", [WALL] = "wall"};
    json_add_text(root, "weighing", weighings[profile->weighing]);
    json_add_flag(root, "inlines", selection->filter->inlines);
}

static void add_lists(json_object *root, const Selection *selection)
{
    const Profile *profile = selection->profile;
    json_object *cpus = json_add_array(root, "cpus");
    for (uint32_t cpu = 0; cpu < profile->cpu_count; cpu++) {
        if (counts_total(&selection->cpus[cpu]) > 0)
            json_add_count(cpus, NULL, cpu);
    }
    json_object *marks = json_add_array(root, "marks");
    for (uint32_t i = 0; i < profile->mark_count; i++) {
        json_object *mark = json_add_object(marks, NULL);
        json_add_count(mark, "timeUs", page_microseconds(profile->marks[i].time_ns));
        json_add_text(mark, "name", profile->marks[i].name);
    }
    json_object *console = json_add_array(root, "console");
    for (uint32_t i = 0; i < profile->console_count; i++) {
        if (!console_shows(selection, i))
            continue;
        json_object *line = json_add_object(console, NULL);
        json_add_count(line, "timeUs", page_microseconds(profile->console[i].time_ns));
        json_add_text(line, "text", profile->console[i].name);
    }
    json_object *images = json_add_array(root, "images");
    for (uint32_t i = 0; i < profile->image_count; i++)
        json_add_text(images, NULL, profile->images[i].path);
    json_add_array(root, "files");
}

static void add_functions(const PageRecording *page, const DisplayNames *labels)
{
    const Selection *selection = page->selection;
    g_autofree struct {
        bool used;
        uint64_t self;
        uint64_t suspect;
    } *sums = g_malloc0_n(selection->function_count, sizeof *sums);
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        sums[frame->function].used |= frame->total > 0;
        sums[frame->function].self += frame->self;
        sums[frame->function].suspect += frame->suspect;
    }
    json_object *functions = json_add_array(page->root, "functions");
    for (uint32_t id = 0; id < selection->function_count; id++) {
        page->functions[id] = sums[id].used ? json_object_array_length(functions) : PAGE_NONE;
        if (!sums[id].used)
            continue;
        const ProfileFunction *function = selection_function(selection, id);
        json_object *object = json_add_object(functions, NULL);
        json_add_text(object, "name", function->name);
        json_add_text(object, "label", display_names_get(labels, id));
        if (function->aliases)
            json_add_texts(object, "aliases", function->aliases);
        page_add_index(object, "image", function->image);
        page_add_index(object, "file", page_file_index(page, function->file));
        json_add_flag(object, "bucket", function->bucket);
        if (selection_is_group(selection, id))
            json_add_flag(object, "group", true);
        json_add_flag(object, "drift", drift_inflates(sums[id].suspect, sums[id].self));
    }
}

static unsigned frame_flags(const Selection *selection, const SelectionFrame *frame)
{
    if (selection_is_group(selection, frame->function))
        return 0;
    if (!frame->location)
        return frame->function == selection->cut_function ? FLAG_CUT : FLAG_IDLE;
    return ((frame->location->frame.flags & FRAME_USER) ? FLAG_USER : 0) |
           (frame->inlined ? FLAG_INLINED : 0);
}

static void add_frames(const PageRecording *page)
{
    static const char *const keys[] = {"caller", "func", "flags", "file", "line", "location"};
    const Selection *selection = page->selection;
    size_t room = selection->frame_count;
    g_autofree uint64_t *columns = g_new0(uint64_t, G_N_ELEMENTS(keys) * room);
    uint32_t count = 1;
    for (uint32_t i = SELECTION_ROOT + 1; i < selection->frame_count; i++) {
        const SelectionFrame *frame = &selection->frames[i];
        if (!frame->total)
            continue;
        const uint64_t values[] = {
            page->frames[frame->caller],
            page->functions[frame->function],
            frame_flags(selection, frame),
            frame->file ? page_file_index(page, frame->file) + 1 : 0,
            frame->line,
            frame->location ? frame->location - selection->profile->locations + 1 : 0,
        };
        for (size_t column = 0; column < G_N_ELEMENTS(keys); column++)
            columns[column * room + count] = values[column];
        page->frames[i] = count++;
    }
    json_object *frames = json_add_object(page->root, "frames");
    json_add_count(frames, "count", count);
    for (size_t column = 0; column < G_N_ELEMENTS(keys); column++)
        packed_add(frames, keys[column], &columns[column * room], count);
}

void page_add_recording(json_object *recordings, const Selection *selection,
                        const PageOptions *options)
{
    g_autofree uint32_t *frames = g_new0(uint32_t, selection->frame_count);
    g_autofree uint32_t *functions = g_new0(uint32_t, selection->function_count);
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    PageRecording page = {.selection = selection,
                          .full_names = options->full_names,
                          .root = json_add_object(recordings, NULL),
                          .frames = frames,
                          .functions = functions,
                          .files = files};
    add_header(page.root, selection);
    add_lists(page.root, selection);
    g_autoptr(DisplayNames) labels = display_names_new(selection, options->full_names);
    add_functions(&page, labels);
    add_frames(&page);
    g_auto(Chart) chart = chart_make(selection, labels);
    g_autofree uint32_t *thread_numbers = page_add_tasks(&page, &chart);
    page_add_chart(&page, &chart, thread_numbers);
    page_add_samples(&page, thread_numbers);

    g_autoptr(GError) error = NULL;
    json_object *annotations = json_add_array(page.root, "annotations");
    if (options->annotator && !profile_has_calls(selection->profile) &&
        !page_add_annotations(&page, annotations, options->annotator, &error)) {
        g_autofree char *cause = text_printable_lines(error->message);
        char *warning = g_strconcat("the page has no source or disassembly: ", cause, NULL);
        json_add_text(json_object_object_get(page.root, "warnings"), NULL, warning);
        g_ptr_array_add(options->warnings, warning);
    }
}
