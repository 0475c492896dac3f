// The state of the screen, for the code that draws it and the code that obeys keys.
#pragma once

#include "cmd/top/display.h"
#include "cmd/top/pages.h"

typedef enum {
    PAGE_OF_FUNCTIONS,
    PAGE_OF_NEIGHBOURS,
    PAGE_OF_ANNOTATION,
    PAGE_OF_INFORMATION,
    PAGE_OF_CONSOLE,
    PAGE_OF_HELP,
} PageKind;

typedef struct {
    PageKind kind;
    char *function; // the key of the one that it is about, or NULL
    char *chosen;   // the key of the row that the cursor follows, or NULL
    bool moved;
    int cursor;
    int scroll;
} Visit;

typedef enum {
    PROMPT_NONE,
    PROMPT_SEARCH,
    PROMPT_SAVE,
} Prompt;

typedef struct {
    Top *top;
    LiveSpan span;
    Selection *selection;
    DisplayNames *labels;
    Annotator *annotator;
    GArray *trail; // of Visit; the last is on show
    Page header;
    Page page;
    Prompt prompt;
    GString *search;
    // The process and the thread that Enter has narrowed the filter to, and what the flags had
    // said.
    char *narrowed[2][2];
    char **flag_processes, **flag_threads;
    GString *path;
    char *message;
    int64_t message_until_ns;
    int64_t due_ns;
    bool frozen;
    bool quitting;
} Screen;

static inline Visit *here(const Screen *screen)
{
    return &g_array_index(screen->trail, Visit, screen->trail->len - 1);
}

static inline const Row *row_at(const Page *page, int index)
{
    return index >= 0 && index < (int)page->rows->len ? &g_array_index(page->rows, Row, index)
                                                      : NULL;
}

static inline bool has_choices(const Page *page)
{
    for (int i = 0; row_at(page, i); i++) {
        if (row_at(page, i)->key)
            return true;
    }
    return false;
}

static inline void forget_selection(Screen *screen)
{
    g_clear_pointer(&screen->labels, display_names_free);
    g_clear_pointer(&screen->selection, selection_free);
}

static inline void forget_narrowing(Screen *screen)
{
    forget_selection(screen);
    screen->top->filter.processes = screen->flag_processes;
    screen->top->filter.threads = screen->flag_threads;
    for (size_t i = 0; i < G_N_ELEMENTS(screen->narrowed); i++)
        g_clear_pointer(&screen->narrowed[i][0], g_free);
}

// The title and the footer give way on a screen of a line or two.
static inline int body_height(const Screen *screen)
{
    return MAX(display_height() - (int)screen->header.rows->len - 2, 1);
}

// Returns whether the page must be made again.
bool screen_handle_key(Screen *screen, int key);
