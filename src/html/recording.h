// One recording as the page's data: RecordingData in web/data.d.ts. For the page's own use.
#pragma once

#include "html/page_options.h"
#include "view/chart.h"
#include "view/json_writer.h"

#define PAGE_NONE UINT32_MAX
G_STATIC_ASSERT(PAGE_NONE == ANNOTATION_NONE && PAGE_NONE == PROFILE_NO_IMAGE);

// What no sample reaches is left out, so the page numbers things anew.
typedef struct {
    const Selection *selection;
    bool full_names;
    json_object *root;
    uint32_t *frames;    // by the selection's frame: the page's, or 0
    uint32_t *functions; // by the selection's function: the page's, or PAGE_NONE
    GHashTable *files;   // from a name to its index, plus one
} PageRecording;

// Appends to the array `recordings`.
void page_add_recording(json_object *recordings, const Selection *selection,
                        const PageOptions *options);

// A source file's index, or PAGE_NONE for NULL.
uint32_t page_file_index(const PageRecording *page, const char *file);

// PAGE_NONE gives null.
void page_add_index(json_object *parent, const char *key, uint32_t index);

// Lists the processes and threads that have selected samples, or spans. Returns each thread's index
// in that list plus one, which the caller frees; or NULL if the recording does not tell its tasks.
uint32_t *page_add_tasks(const PageRecording *page, const Chart *chart);

void page_add_chart(const PageRecording *page, const Chart *chart, const uint32_t *thread_numbers);

// Appends those of the hottest functions to the array `annotations`.
bool page_add_annotations(const PageRecording *page, json_object *annotations, Annotator *annotator,
                          GError **error);

// Rounds up, so that a bound keeps the same samples, whose times are whole microseconds.
uint64_t page_microseconds(int64_t ns);

// Adds "samples", "fromUs" and "toUs", and a warning if the samples had to be bundled.
void page_add_samples(const PageRecording *page, const uint32_t *thread_numbers);
