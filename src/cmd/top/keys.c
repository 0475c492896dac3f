// What each key does.
#include "base/clock.h"
#include "base/text.h"
#include "cmd/top/screen.h"
#include "recording/output.h"

#define MESSAGE_NS (4 * NS_PER_SECOND)
#define MAX_TRAIL 64
#define CONTROL(letter) ((letter) - '@')

static void say(Screen *screen, const char *text)
{
    g_free(screen->message);
    screen->message = text_printable(text);
    screen->message_until_ns = clock_now_ns() + MESSAGE_NS;
}

static void move_cursor(Screen *screen, int distance)
{
    Visit *visit = here(screen);
    const Page *page = &screen->page;
    int last = MAX((int)page->rows->len - 1, 0);
    int target = CLAMP(visit->cursor + distance, 0, last);
    int step = distance < 0 ? -1 : 1;
    if (has_choices(page)) {
        int ahead = target;
        while (row_at(page, ahead) && !row_at(page, ahead)->key)
            ahead += step;
        while (!row_at(page, ahead) || !row_at(page, ahead)->key)
            ahead -= step;
        target = ahead;
        g_free(visit->chosen);
        visit->chosen = g_strdup(row_at(page, target)->key);
    }
    visit->cursor = target;
    // At the end of the command's output, it follows what comes.
    visit->moved = visit->kind != PAGE_OF_CONSOLE || target <= last - body_height(screen);
}

static void rest_cursor(Screen *screen)
{
    g_clear_pointer(&here(screen)->chosen, g_free);
    here(screen)->moved = false;
}

static void go_back(Screen *screen)
{
    if (screen->trail->len > 1)
        g_array_remove_index(screen->trail, screen->trail->len - 1);
    else if (screen->search->len > 0)
        g_string_truncate(screen->search, 0);
    else if (screen->narrowed[0][0])
        forget_narrowing(screen);
}

static void open_page(Screen *screen, PageKind kind, const char *function)
{
    if (here(screen)->kind == kind && g_strcmp0(here(screen)->function, function) == 0) {
        if (!function)
            go_back(screen);
        return;
    }
    Visit visit = {kind, g_strdup(function)};
    if (screen->trail->len == MAX_TRAIL)
        g_array_remove_index(screen->trail, 1);
    g_array_append_val(screen->trail, visit);
}

static void show_table(Screen *screen, ReportLayout layout)
{
    g_array_set_size(screen->trail, 1);
    if (screen->top->report.layout == layout)
        return;
    screen->top->report.layout = layout;
    g_string_truncate(screen->search, 0);
    rest_cursor(screen);
}

static void show_next_table(Screen *screen)
{
    ReportLayout layout = screen->top->report.layout;
    if (layout == REPORT_TABLE)
        show_table(screen, REPORT_PROCESSES);
    else
        show_table(screen, layout == REPORT_TRAPS ? REPORT_TABLE : layout + 1);
}

static void narrow_to_task(Screen *screen, const char *key)
{
    Filter *filter = &screen->top->filter;
    g_auto(GStrv) names = g_strsplit(key, "\n", 2);
    if (!names[0])
        return;
    forget_narrowing(screen);
    screen->narrowed[0][0] = g_strdup(names[0]);
    screen->narrowed[1][0] = g_strdup(names[1]);
    filter->processes = screen->narrowed[0];
    if (names[1])
        filter->threads = screen->narrowed[1];
    show_table(screen, REPORT_TABLE);
}

static void open_function(Screen *screen, PageKind kind)
{
    const Row *row = row_at(&screen->page, here(screen)->cursor);
    const char *function = row && row->is_function ? row->key : here(screen)->function;
    if (row && row->is_task && kind == PAGE_OF_NEIGHBOURS)
        narrow_to_task(screen, row->key);
    else if (function)
        open_page(screen, kind, function);
}

static void save(Screen *screen)
{
    g_autoptr(GError) error = NULL;
    const char *path = screen->path->str;
    bool replaces = g_file_test(path, G_FILE_TEST_IS_REGULAR);
    g_autofree char *done =
        g_strdup_printf("Wrote %zu samples to %s%s", screen->span.profile->sample_count, path,
                        replaces ? "; the earlier file now ends in .old" : "");
    say(screen, output_save(path, screen->span.pieces, &error) ? done : error->message);
}

static void edit_prompt(Screen *screen, int key)
{
    bool searching = screen->prompt == PROMPT_SEARCH;
    GString *text = searching ? screen->search : screen->path;
    if (key == CONTROL('U') || (key == INPUT_ESCAPE && searching)) {
        g_string_truncate(text, 0);
    } else if (key == INPUT_ERASE && text->len > 0) {
        const char *last = g_utf8_find_prev_char(text->str, text->str + text->len);
        g_string_truncate(text, last ? (gsize)(last - text->str) : 0);
    } else if (key > 0 && g_unichar_isprint((gunichar)key)) {
        g_string_append_unichar(text, (gunichar)key);
    } else if (key == '\n' && !searching) {
        save(screen);
    }
    if (searching)
        rest_cursor(screen);
    if (key == '\n' || key == INPUT_ESCAPE || (searching && key == INPUT_DOWN))
        screen->prompt = PROMPT_NONE;
}

static void reset(Screen *screen)
{
    if (screen->top->ended) {
        say(screen, "No more samples will come, so these are kept");
        return;
    }
    live_reset(screen->top->live);
    screen->frozen = false;
    screen->due_ns = 0;
}

// How far the key moves the cursor; 0 for any other key.
static int distance_of(const Screen *screen, int key)
{
    int all = (int)screen->page.rows->len + 1;
    int page = body_height(screen);
    const int moves[][2] = {
        {INPUT_UP, -1},         {'k', -1},          {INPUT_DOWN, 1}, {'j', 1},
        {INPUT_PAGE_UP, -page}, {INPUT_HOME, -all}, {'g', -all},     {INPUT_PAGE_DOWN, page},
        {INPUT_END, all},       {'G', all},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(moves); i++) {
        if (moves[i][0] == key)
            return moves[i][1];
    }
    return 0;
}

static void change_counting(Screen *screen, int key)
{
    Filter *filter = &screen->top->filter;
    forget_selection(screen);
    if (key == 'm')
        filter->mode = (filter->mode + 1) % (FILTER_MODE_USER + 1);
    filter->idle ^= key == 'z';
    filter->inlines ^= key == 'n';
}

static void obey(Screen *screen, int key)
{
    ReportOptions *report = &screen->top->report;
    switch (key) {
    case '\n':
    case INPUT_RIGHT:
        open_function(screen, PAGE_OF_NEIGHBOURS);
        break;
    case 'a':
        open_function(screen, PAGE_OF_ANNOTATION);
        break;
    case INPUT_ESCAPE:
    case INPUT_LEFT:
    case INPUT_ERASE:
        go_back(screen);
        break;
    case 's':
        report->order = report->order == BREAKDOWN_BY_SELF ? BREAKDOWN_BY_TOTAL : BREAKDOWN_BY_SELF;
        rest_cursor(screen);
        break;
    case 'b':
        show_next_table(screen);
        break;
    case '/':
        show_table(screen, REPORT_TABLE);
        screen->prompt = PROMPT_SEARCH;
        break;
    case 'm':
    case 'z':
    case 'n':
        change_counting(screen, key);
        break;
    case 'p':
    case ' ':
        screen->frozen = !screen->frozen;
        break;
    case 'r':
        reset(screen);
        break;
    case 'w':
        screen->prompt = PROMPT_SAVE;
        break;
    case 'i':
        open_page(screen, PAGE_OF_INFORMATION, NULL);
        break;
    case 'o':
        if (screen->top->console)
            open_page(screen, PAGE_OF_CONSOLE, NULL);
        else
            say(screen, "There is no output to show, since no command follows --");
        break;
    case '?':
    case 'h':
        open_page(screen, PAGE_OF_HELP, NULL);
        break;
    case CONTROL('L'):
        display_distrust();
        break;
    default:
        screen->quitting = key == 'q';
    }
}

bool screen_handle_key(Screen *screen, int key)
{
    g_clear_pointer(&screen->message, g_free);
    int distance = distance_of(screen, key);
    if (key == INPUT_HUNG_UP) {
        screen->quitting = true;
    } else if (screen->prompt != PROMPT_NONE) {
        edit_prompt(screen, key);
    } else if (distance) {
        move_cursor(screen, distance);
        return false;
    } else {
        obey(screen, key);
    }
    return true;
}
