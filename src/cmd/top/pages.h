// What the screens of `qprof top` hold, as styled lines; see display.h.
#pragma once

#include "annotate/annotation.h"
#include "cmd/top/top.h"
#include "view/display_names.h"

typedef struct {
    char *text;
    // What the line stands for, the same from one refresh to the next; NULL if it cannot be chosen.
    char *key;
    bool is_function; // the key is a function's
    bool is_task; // the key is a value for --process, and after a line feed maybe one for --thread
} Row;

typedef struct {
    char *title;
    GArray *rows;     // of Row
    int first_choice; // the row that the cursor rests on until it is moved
} Page;

void page_init(Page *page);
void page_clear(Page *page);

// Takes `key`, which may be NULL.
Row *page_add(Page *page, char *key, const char *format, ...) G_GNUC_PRINTF(3, 4);
// Adds text that is not yet fit to print, folded to the width.
void page_add_folded(Page *page, int width, const char *lead, const char *text);

// What pages are made from.
typedef struct {
    const Top *top;
    const Selection *selection;
    const DisplayNames *labels;
    int width;
    Annotator *annotator;
    Page *header; // a page may add lines to it
} Scene;

// A share of the selected samples, 8 columns wide and coloured by its size.
void scene_put_share(const Scene *scene, GString *line, uint64_t weight);

// The function with this key, among those that have samples.
bool scene_find_function(const Scene *scene, const char *key, BreakdownRow *found);

// `search` narrows the rows, and is "" for all.
void page_functions(Page *page, const Scene *scene, const char *search);
// The processes, threads or traps, as the report's layout says.
void page_tasks(Page *page, const Scene *scene);
void page_neighbours(Page *page, const Scene *scene, const BreakdownRow *function);
void page_annotation(Page *page, const Scene *scene, const BreakdownRow *function);
void page_information(Page *page, const Scene *scene);
void page_console(Page *page, const Scene *scene);
void page_help(Page *page);

// The lines above every page, in at most `height` rows.
void page_header(Page *page, const Scene *scene, const char *state, int height);
