// The stand-in for the qprofiler script: its flags and its output, on qprof's samplers.
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cmd/commands.h"
#include "cmd/common/progress.h"
#include "cmd/common/session_options.h"
#include "host/interrupt.h"

#define DEFAULT_DURATION 5
#define DEFAULT_PERIOD 0.05
#define STEP_NS (100 * NS_PER_MS)
// The script has no such flag, and its users count on the period that they give.
#define DEFAULT_MAX_PAUSE "30"

typedef struct {
    SessionFlags session;
    char *duration;
    char *period;
} QprofilerFlags;

static const Option qprofiler_options[] = {
    {"path", 0, OPTION_FIELD(QprofilerFlags, session.qmp), "SOCKET", "QEMU's QMP socket",
     PATH_OF_FILE},
    {"filename", 0, OPTION_FIELD(QprofilerFlags, session.kernels), "ELF", "The guest's ELF file",
     PATH_OF_FILE},
    {"duration", 0, OPTION_FIELD(QprofilerFlags, duration), "SECONDS",
     "How long to sample (default 5)"},
    {"frequency", 0, OPTION_FIELD(QprofilerFlags, period), "SECONDS",
     "The time between samples (default 0.05)"},
    {"frecuency", 0, OPTION_FIELD(QprofilerFlags, period), NULL, NULL},
    {"max-pause", 0, OPTION_FIELD(QprofilerFlags, session.max_pause), "PERCENT",
     "The share of time that the guest may be paused (default " DEFAULT_MAX_PAUSE ")"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"Options", qprofiler_options},
    {NULL},
};

typedef struct {
    Frame frame;
    uint64_t count;
} Hit;

typedef struct {
    char *text;
    uint64_t count;
} Row;

static guint hash_hit(gconstpointer hit)
{
    return g_int64_hash(&((const Hit *)hit)->frame.address);
}

static gboolean hits_equal(gconstpointer a, gconstpointer b)
{
    const Frame *first = &((const Hit *)a)->frame;
    const Frame *second = &((const Hit *)b)->frame;
    return first->address == second->address && first->page == second->page;
}

static void ignore_page(void *hits, const CodePage *page)
{
}

static void count_sample(void *hits, const Sample *sample)
{
    if (!sample_kind_counts(sample->kind))
        return;
    Hit key = {sample->depth ? sample->frames[0] : (Frame){0}, 0};
    Hit *hit = g_hash_table_lookup(hits, &key);
    if (!hit)
        g_hash_table_add(hits, hit = g_memdup2(&key, sizeof key));
    hit->count++;
}

static char *describe(const Session *session, const Frame *frame)
{
    CodeName name;
    bool placed = image_set_name(session->images, frame, &name);
    if (!placed || name.depth == 0) {
        const CodePage *page =
            code_cache_page(collector_code_cache(session->collector)->data, frame->page);
        return g_strdup_printf("%s at ??:0", frame_bucket_name(frame, placed ? NULL : page));
    }
    const SourceFrame *real = &name.frames[name.depth - 1];
    g_autofree char *file = g_path_get_basename(real->file ? real->file : "??");
    g_autofree char *text = g_strdup_printf("%s at %s:%u", real->function, file, real->line);
    return text_printable(text);
}

static int by_text(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Row *)a)->text, ((const Row *)b)->text);
}

static int by_count(gconstpointer a, gconstpointer b)
{
    uint64_t first = ((const Row *)a)->count;
    uint64_t second = ((const Row *)b)->count;
    return first == second ? by_text(a, b) : first < second ? 1 : -1;
}

static void print_rows(const Session *session, GHashTable *hits)
{
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(Row));
    GHashTableIter each;
    gpointer key;
    for (g_hash_table_iter_init(&each, hits); g_hash_table_iter_next(&each, &key, NULL);) {
        const Hit *hit = key;
        Row row = {describe(session, &hit->frame), hit->count};
        g_array_append_val(rows, row);
    }
    // Several addresses make one line.
    g_array_sort(rows, by_text);
    Row *all = (Row *)rows->data;
    for (guint i = 1; i < rows->len; i++) {
        if (by_text(&all[i - 1], &all[i]) == 0) {
            all[i].count += all[i - 1].count;
            all[i - 1].count = 0;
        }
    }
    g_array_sort(rows, by_count);
    for (guint i = 0; i < rows->len; i++) {
        if (all[i].count)
            printf("%" PRIu64 " %s\n", all[i].count, all[i].text);
        g_free(all[i].text);
    }
}

static bool profile(const SessionOptions *options, double duration, GError **error)
{
    g_autoptr(GHashTable) hits = g_hash_table_new_full(hash_hit, hits_equal, g_free, NULL);
    g_autoptr(Session) session = session_open(options, error);
    if (!session)
        return false;
    interrupt_catch();
    progress_begin(session);
    if (!session_start(session, &(SampleSink){hits, ignore_page, count_sample}, error))
        return false;
    int64_t end_ns = session->start_ns + (int64_t)(duration * NS_PER_SECOND);
    SessionStatus status = SESSION_GOING;
    while (status == SESSION_GOING && clock_now_ns() < end_ns && !interrupt_requested()) {
        status = session_run(session, MIN(end_ns, clock_now_ns() + STEP_NS), error);
        progress_update(session);
    }
    progress_clear();
    session_leave_guest(session);
    progress_end(session);
    g_auto(GStrv) warnings = image_set_finish(session->images);
    for (char **warning = warnings; *warning; warning++)
        command_warn("%s", *warning);
    print_rows(session, hits);
    return status != SESSION_FAILED;
}

static bool run_qprofiler(Invocation *call, GError **error)
{
    QprofilerFlags *flags = call->flags;
    if (call->argc > 1 || !flags->session.qmp || !flags->session.kernels)
        return error_set(
            error, ERROR_USAGE,
            "give --path=SOCKET and --filename=ELF, and flags only; see `qprofiler --help`");
    if (!flags->session.max_pause)
        flags->session.max_pause = g_strdup(DEFAULT_MAX_PAUSE);
    SessionOptions options;
    char **no_command;
    double duration = DEFAULT_DURATION;
    double period;
    if (!session_flags_resolve(&flags->session, call->argc, call->argv, &options, &no_command,
                               error) ||
        (flags->duration &&
         !command_parse_seconds("--duration", flags->duration, &duration, error)) ||
        !session_flags_number("--frequency", flags->period, 1e-5, 1000, DEFAULT_PERIOD, &period,
                              error))
        return false;
    options.frequency = 1 / period;
    options.clock = CLOCK_WISH_HOST;
    options.call_graph = CALL_GRAPH_NONE;
    return profile(&options, duration, error);
}

const Command command_qprofiler = {
    .name = "qprofiler",
    .summary = "Count the source lines that a guest runs",
    .example = "qprofiler --path=qmp-sock --filename=Kernel --duration=5",
    .groups = groups,
    .flags_size = sizeof(QprofilerFlags),
    .run = run_qprofiler,
};
