// `qprof top` on a terminal: refreshing and laying out the screen.
#include "cmd/top/screen.h"

#include "base/clock.h"
#include "base/text.h"
#include "cmd/top/display.h"

#define KEY_WAIT_MS 50
#define SOON_NS (300 * NS_PER_MS)
#define REST_FACTOR 4 // so that refreshing takes at most a fifth of a core

static void visit_clear(void *data)
{
    Visit *visit = data;
    g_free(visit->function);
    g_free(visit->chosen);
}

static bool take_samples(Screen *screen, GError **error)
{
    int64_t start_ns = clock_now_ns();
    forget_selection(screen);
    if (!live_take(screen->top->live, false, &screen->span, error))
        return false;
    int64_t now_ns = clock_now_ns();
    bool empty = screen->span.profile->sample_count == 0;
    int64_t wait_ns = empty ? MIN(SOON_NS, screen->top->interval_ns) : screen->top->interval_ns;
    // The first names of a large file take long once, which says nothing of the next refresh.
    int64_t rest_ns = MIN(REST_FACTOR * (now_ns - start_ns), 2 * NS_PER_SECOND);
    screen->due_ns = MAX(start_ns + wait_ns, now_ns + rest_ns);
    return true;
}

static void fill_page(Screen *screen, const Scene *scene)
{
    const Visit *visit = here(screen);
    Page *page = &screen->page;
    BreakdownRow function;
    if (visit->function && !scene_find_function(scene, visit->function, &function))
        page_add(page, NULL, "  This function has no samples just now. Esc goes back.");
    else if (visit->function)
        (visit->kind == PAGE_OF_NEIGHBOURS ? page_neighbours : page_annotation)(page, scene,
                                                                                &function);
    else if (visit->kind == PAGE_OF_FUNCTIONS && report_shows_tasks(&screen->top->report))
        page_tasks(page, scene);
    else if (visit->kind == PAGE_OF_FUNCTIONS)
        page_functions(page, scene, screen->search->str);
    else if (visit->kind == PAGE_OF_INFORMATION)
        page_information(page, scene);
    else if (visit->kind == PAGE_OF_CONSOLE)
        page_console(page, scene);
    else
        page_help(page);
}

// The cursor stays with its row when the rows change places.
static void find_cursor(Screen *screen)
{
    Visit *visit = here(screen);
    const Page *page = &screen->page;
    if (!visit->moved)
        visit->cursor = page->first_choice;
    int nearest = -1;
    for (int i = 0; visit->chosen && row_at(page, i); i++) {
        if (g_strcmp0(row_at(page, i)->key, visit->chosen) == 0 &&
            (nearest < 0 || abs(i - visit->cursor) < abs(nearest - visit->cursor)))
            nearest = i;
    }
    visit->cursor = MAX(MIN(nearest >= 0 ? nearest : visit->cursor, (int)page->rows->len - 1), 0);
}

static const char *state_of(const Screen *screen)
{
    if (screen->frozen)
        return "display paused";
    if (screen->top->ended)
        return screen->top->ended;
    return screen->top->guest_paused ? "the guest is paused" : NULL;
}

static void compose(Screen *screen)
{
    if (!screen->selection) {
        filter_note_matches(&screen->top->filter, screen->span.profile);
        screen->selection = selection_new(screen->span.profile, &screen->top->filter);
        screen->labels = display_names_new(screen->selection, screen->top->report.full_names);
    }
    Scene scene = {screen->top,     screen->selection, screen->labels,
                   display_width(), screen->annotator, &screen->header};
    page_clear(&screen->header);
    page_init(&screen->header);
    page_header(&screen->header, &scene, state_of(screen), display_height() / 3);
    page_clear(&screen->page);
    page_init(&screen->page);
    fill_page(screen, &scene);
    g_array_set_size(screen->header.rows,
                     MIN(screen->header.rows->len, (guint)display_height() / 2));
    find_cursor(screen);
}

static char *footer_new(const Screen *screen)
{
    g_autofree char *search = text_printable(screen->search->str);
    g_autofree char *path = text_printable(screen->path->str);
    if (screen->prompt == PROMPT_SEARCH)
        return g_strdup_printf(BOLD "Filter: " PLAIN "%s_", search);
    if (screen->prompt == PROMPT_SAVE)
        return g_strdup_printf(BOLD "Write to: " PLAIN "%s_", path);
    if (screen->message)
        return g_strconcat(YELLOW, screen->message, NULL);
#define HINT(key, action) BOLD key PLAIN " " action "  "
    PageKind kind = here(screen)->kind;
    const char *always = HINT("p", "pause") HINT("r", "reset") HINT("w", "write") HINT("q", "quit");
    if (kind != PAGE_OF_FUNCTIONS)
        return g_strconcat(HINT("?", "help") HINT("Esc", "back"),
                           kind == PAGE_OF_NEIGHBOURS ? HINT("Enter", "follow") HINT("a", "code")
                                                      : "",
                           always, NULL);
    const ReportOptions *report = &screen->top->report;
    const char *widen = screen->narrowed[0][0] ? HINT("Esc", "all") : "";
    if (report_shows_tasks(report))
        return g_strconcat(HINT("?", "help"), widen,
                           report->layout == REPORT_TRAPS ? "" : HINT("Enter", "functions"),
                           HINT("b", "rows"), always, NULL);
    if (*search)
        return g_strdup_printf(CYAN "Filter: %s  " HINT("Esc", "all") HINT("Enter", "calls")
                                   HINT("a", "code") "%s",
                               search, always);
    return g_strconcat(HINT("?", "help") HINT("Enter", "calls") HINT("a", "code"),
                       *widen ? widen : HINT("b", "rows"), HINT("/", "filter"), always, NULL);
}

static void draw(Screen *screen)
{
    Visit *visit = here(screen);
    const Page *page = &screen->page;
    int height = body_height(screen);
    bool choices = has_choices(page);
    int last_scroll = MAX((int)page->rows->len - height, 0);
    if (!choices)
        visit->scroll = visit->cursor = MIN(visit->cursor, last_scroll);
    else if (!visit->moved &&
             (visit->cursor < visit->scroll || visit->cursor >= visit->scroll + height))
        visit->scroll = visit->cursor - height / 2;
    else
        visit->scroll = CLAMP(visit->scroll, visit->cursor - height + 1, visit->cursor);
    visit->scroll = CLAMP(visit->scroll, 0, last_scroll);

    display_erase();
    int y = 0;
    for (; row_at(&screen->header, y); y++)
        display_line(y, row_at(&screen->header, y)->text, false);
    if (display_height() - y > 2) {
        g_autofree char *title = g_strconcat(BOLD, page->title, NULL);
        display_line(y++, title, false);
    }
    for (int i = visit->scroll; i < visit->scroll + height && row_at(page, i); i++)
        display_line(y++, row_at(page, i)->text, choices && i == visit->cursor);
    g_autofree char *footer = footer_new(screen);
    if (display_height() > 1)
        display_line(display_height() - 1, footer, false);
    display_flush();
}

// The thread that samples does the stopping, so that it never falls within a pause of the guest.
static void await_suspension(Top *top)
{
    top->ready_to_suspend = true;
    while (top->ready_to_suspend && !top->leaving)
        clock_sleep_until(clock_now_ns() + KEY_WAIT_MS * NS_PER_MS);
}

static bool run(Screen *screen, GError **error)
{
    const char *shown_state = NULL;
    for (bool stale = true; !screen->quitting && !screen->top->leaving;) {
        // What is written is what was on show when it was asked for.
        bool held = screen->frozen || screen->prompt == PROMPT_SAVE;
        if (!held && clock_now_ns() >= screen->due_ns) {
            if (!take_samples(screen, error))
                return false;
            stale = true;
        }
        if (screen->message && clock_now_ns() > screen->message_until_ns)
            g_clear_pointer(&screen->message, g_free);
        if (stale || shown_state != state_of(screen)) {
            shown_state = state_of(screen);
            compose(screen);
        }
        draw(screen);
        int key = display_read_key(KEY_WAIT_MS);
        stale = key != INPUT_NONE && screen_handle_key(screen, key);
        if (display_yield()) {
            await_suspension(screen->top);
            stale = true;
        }
    }
    return true;
}

bool top_screen_run(Top *top, GError **error)
{
    Screen screen = {
        .top = top,
        .annotator = annotator_new(&(AnnotatorOptions){.source_folders = top->source_folders}),
        .trail = g_array_new(false, true, sizeof(Visit)),
        .search = g_string_new(NULL),
        .flag_processes = top->filter.processes,
        .flag_threads = top->filter.threads,
        .path = g_string_new(top->output ? top->output : "qprof.data"),
    };
    g_array_set_clear_func(screen.trail, visit_clear);
    g_array_set_size(screen.trail, 1);
    bool shown = run(&screen, error);

    forget_narrowing(&screen);
    live_span_clear(&screen.span);
    page_clear(&screen.header);
    page_clear(&screen.page);
    annotator_free(screen.annotator);
    g_array_unref(screen.trail);
    g_string_free(screen.search, true);
    g_string_free(screen.path, true);
    g_free(screen.message);
    return shown;
}
