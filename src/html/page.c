#include "html/page.h"

#include <string.h>

#include "diff/diff_output.h"
#include "html/recording.h"
#include "html/template.h"

static json_object *start_data(const PageOptions *options)
{
    json_object *data = json_object_new_object();
    json_add_text(data, "version", QPROF_VERSION);
    json_add_text(data, "title", options->title);
    json_add_text(data, "filters", options->filters ? options->filters : "");
    json_add_array(data, "recordings");
    return data;
}

// Inside a script element only '<' means anything to HTML, and JSON has it only in strings.
static void append_escaped(GString *out, const char *json)
{
    for (const char *next; (next = strchr(json, '<')); json = next + 1) {
        g_string_append_len(out, json, next - json);
        g_string_append(out, "\\u003c");
    }
    g_string_append(out, json);
}

// Frees the data.
static void finish_page(json_object *data, GString *out)
{
    g_string_append(out, (const char *)page_before_data);
    append_escaped(out, json_text(data));
    g_string_append(out, (const char *)page_after_data);
    json_object_put(data);
}

void page_of_recording(const Selection *selection, const PageOptions *options, GString *out)
{
    json_object *data = start_data(options);
    page_add_recording(json_object_object_get(data, "recordings"), selection, options);
    json_add_text(data, "diff", NULL);
    finish_page(data, out);
}

static void add_side(json_object *data, json_object *indices, DiffInput side,
                     const PageOptions *options)
{
    json_object *recordings = json_object_object_get(data, "recordings");
    for (uint32_t i = 0; i < side.count; i++) {
        json_add_count(indices, NULL, json_object_array_length(recordings));
        page_add_recording(recordings, side.selections[i], options);
    }
}

void page_of_diff(const Diff *diff, TallyKind judged, DiffInput before, DiffInput after,
                  const PageOptions *options, GString *out)
{
    json_object *data = start_data(options);
    json_object *object = json_add_object(data, "diff");
    add_side(data, json_add_array(object, "before"), before, options);
    add_side(data, json_add_array(object, "after"), after, options);
    g_autoptr(GString) headline = g_string_new(NULL);
    diff_headline(diff, &(DiffOptions){.kind = judged}, headline);
    json_add_text(object, "headline", headline->str);
    g_autoptr(GString) result = g_string_new(NULL);
    diff_json(diff, result);
    json_object_object_add(object, "result", json_tokener_parse(result->str));
    finish_page(data, out);
}
