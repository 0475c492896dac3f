#include "view/chart.h"

#include "html/packed.h"
#include "html/recording.h"
#include "profile/numbering.h"

static uint32_t number_text(Numbering *known, json_object *texts, const char *text)
{
    bool added;
    uint32_t number = numbering_get(known, (Key){{(uintptr_t)text}}, &added)->number;
    if (added)
        json_add_text(texts, NULL, text);
    return number;
}

void page_add_chart(const PageRecording *page, const Chart *chart, const uint32_t *thread_numbers)
{
    static const char *const keys[] = {"gapNs", "ns", "kind", "cpu", "thread", "name", "detail"};
    json_object *object = json_add_object(page->root, "chart");
    json_add_count(object, "nsPerWeight", (uint64_t)chart_ns_per_weight(page->selection->profile));
    json_object *texts = json_add_array(object, "texts");
    g_autoptr(Numbering) known = numbering_new();
    size_t count = chart->spans->len;
    g_autofree uint64_t *columns = g_new0(uint64_t, G_N_ELEMENTS(keys) * count + 1);
    for (size_t i = 0; i < count; i++) {
        const ChartSpan *span = &g_array_index(chart->spans, ChartSpan, i);
        const uint64_t values[] = {
            span->start_ns - (i ? span[-1].start_ns : 0),
            span->end_ns - span->start_ns,
            span->kind,
            span->cpu,
            thread_numbers ? thread_numbers[span->thread] : 0,
            number_text(known, texts, span->name),
            number_text(known, texts, span->detail),
        };
        for (size_t column = 0; column < G_N_ELEMENTS(keys); column++)
            columns[column * count + i] = values[column];
    }
    json_add_count(object, "count", count);
    for (size_t column = 0; column < G_N_ELEMENTS(keys); column++)
        packed_add(object, keys[column], &columns[column * count], count);
}
