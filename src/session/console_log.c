#include "session/console_log.h"

#include "base/clock.h"
#include "channel/ring.h"
#include "host/shared_memory.h"

#define MAX_LINES 100000
#define MAX_LINE_BYTES 1000
#define ELLIPSIS "..."
// qprof hears of a start trigger sooner than this.
#define RECENT_NS (2 * NS_PER_SECOND)

typedef struct {
    int64_t time_ns;
    char text[MAX_LINE_BYTES + sizeof ELLIPSIS];
} Line;

typedef struct {
    _Atomic int64_t dropped_ns; // the time of the latest line for which the ring had no room
    Ring lines;
} Board;

struct ConsoleLog {
    SharedMemory shared;
    Board *board;
    GQueue early; // of Line, each cut to its length: read while the start was awaited
    unsigned count;
};

ConsoleLog *console_log_new(GError **error)
{
    SharedMemory shared;
    if (!shared_memory_create(&shared, sizeof(Board), error))
        return NULL;
    ConsoleLog *log = g_new(ConsoleLog, 1);
    *log = (ConsoleLog){shared, shared.data};
    return log;
}

void console_log_free(ConsoleLog *log)
{
    g_queue_clear_full(&log->early, g_free);
    shared_memory_clear(&log->shared);
    g_free(log);
}

void console_log_add(ConsoleLog *log, int64_t time_ns, const char *text, size_t length)
{
    Line line = {time_ns};
    char *end = mempcpy(line.text, text, MIN(length, MAX_LINE_BYTES));
    end = stpcpy(end, length > MAX_LINE_BYTES ? ELLIPSIS : "");
    // Views would show it as an escape, like any other control character.
    g_strdelimit(line.text, "\t", ' ');
    if (!ring_write(&log->board->lines, &line, (uint32_t)(end + 1 - (char *)&line)))
        atomic_store(&log->board->dropped_ns, time_ns);
}

// Stops after as many as can be kept, however fast they come.
static void read_lines(ConsoleLog *log)
{
    Line line;
    for (size_t size, count = 0;
         count <= MAX_LINES && (size = ring_read(&log->board->lines, &line, sizeof line)); count++)
        g_queue_push_tail(&log->early, g_memdup2(&line, size));
}

void console_log_forget_old(ConsoleLog *log)
{
    read_lines(log);
    int64_t recent_ns = clock_now_ns() - RECENT_NS;
    for (const Line *line; (line = g_queue_peek_head(&log->early)) && line->time_ns < recent_ns;)
        g_free(g_queue_pop_head(&log->early));
}

bool console_log_record(ConsoleLog *log, Recorder *recorder, const ConsoleWindow *window)
{
    read_lines(log);
    for (Line *line; (line = g_queue_pop_head(&log->early)); g_free(line)) {
        if (line->time_ns < window->from_ns || line->time_ns > window->to_ns)
            continue;
        if (log->count < MAX_LINES)
            recorder_add_console_line(recorder, line->time_ns - window->origin_ns, line->text);
        log->count += log->count <= MAX_LINES;
    }
    return log->count <= MAX_LINES && atomic_load(&log->board->dropped_ns) < window->from_ns;
}
