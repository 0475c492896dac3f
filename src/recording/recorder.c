#include "recording/recorder.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "recording/namer.h"
#include "recording/output.h"

// Short of the promised 250 ms, to leave room for a late wake-up and for the write itself.
#define WRITE_PERIOD_US (200 * G_TIME_SPAN_MILLISECOND)
#define NAMING_PERIOD_US (50 * G_TIME_SPAN_MILLISECOND)

// A thread that does one job at intervals, and once more when it is stopped.
typedef struct {
    Recorder *recorder;
    void (*job)(Recorder *recorder);
    int64_t period_us;
    GThread *thread;
    GMutex lock;
    GCond wake;
    bool stopping;
} Worker;

struct Recorder {
    GMutex lock; // guards the encoder
    Encoder *encoder;
    Namer *namer;
    Output *output;
    Worker naming;
    Worker writing;
    atomic_bool failed;
};

// False if the worker was told to stop.
static bool worker_wait(Worker *worker, int64_t deadline_us)
{
    g_mutex_lock(&worker->lock);
    while (!worker->stopping && g_cond_wait_until(&worker->wake, &worker->lock, deadline_us))
        continue;
    bool running = !worker->stopping;
    g_mutex_unlock(&worker->lock);
    return running;
}

static void *worker_run(void *data)
{
    Worker *worker = data;
    int64_t started_us = g_get_monotonic_time();
    for (bool running = true; running;) {
        running = worker_wait(worker, started_us + worker->period_us);
        started_us = g_get_monotonic_time();
        worker->job(worker->recorder);
    }
    return NULL;
}

static void worker_start(Worker *worker, const char *name)
{
    g_mutex_init(&worker->lock);
    g_cond_init(&worker->wake);
    // Ctrl-C must reach the thread that samples. And with SIGPIPE and SIGXFSZ blocked, a write
    // fails instead of killing qprof.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->thread = g_thread_new(name, worker_run, worker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void worker_stop(Worker *worker)
{
    g_mutex_lock(&worker->lock);
    worker->stopping = true;
    g_cond_signal(&worker->wake);
    g_mutex_unlock(&worker->lock);
    g_thread_join(worker->thread);
    g_cond_clear(&worker->wake);
    g_mutex_clear(&worker->lock);
}

static void update_names(Recorder *recorder)
{
    if (recorder_healthy(recorder))
        namer_update(recorder->namer);
}

static void write_pieces(Recorder *recorder)
{
    g_mutex_lock(&recorder->lock);
    g_autoptr(GPtrArray) pieces = encoder_take(recorder->encoder);
    g_mutex_unlock(&recorder->lock);
    if (!output_append(recorder->output, pieces))
        recorder->failed = true;
}

static void free_recorder(Recorder *recorder)
{
    namer_free(recorder->namer);
    encoder_free(recorder->encoder);
    g_mutex_clear(&recorder->lock);
    g_free(recorder);
}

bool recorder_check_path(const char *path, GError **error)
{
    return output_check_path(path, error);
}

Recorder *recorder_open(const char *path, const RecordingSetup *setup, ImageSet *images,
                        GError **error)
{
    Recorder *recorder = g_new0(Recorder, 1);
    g_mutex_init(&recorder->lock);
    recorder->encoder = encoder_new(setup, g_get_real_time());
    recorder->namer = namer_new(images, recorder->encoder, &recorder->lock);
    namer_update(recorder->namer);

    g_autoptr(GPtrArray) pieces = encoder_take(recorder->encoder);
    recorder->output = output_create(path, pieces, error);
    if (!recorder->output) {
        free_recorder(recorder);
        return NULL;
    }
    recorder->naming = (Worker){recorder, update_names, NAMING_PERIOD_US};
    recorder->writing = (Worker){recorder, write_pieces, WRITE_PERIOD_US};
    worker_start(&recorder->naming, "naming");
    worker_start(&recorder->writing, "writing");
    return recorder;
}

void recorder_add_page(Recorder *recorder, const CodePage *page)
{
    g_mutex_lock(&recorder->lock);
    encoder_add_page(recorder->encoder, page);
    g_mutex_unlock(&recorder->lock);
}

void recorder_add_sample(Recorder *recorder, const Sample *sample)
{
    g_mutex_lock(&recorder->lock);
    encoder_add_sample(recorder->encoder, sample);
    g_mutex_unlock(&recorder->lock);
}

void recorder_set_totals(Recorder *recorder, const RecordingTotals *totals)
{
    g_mutex_lock(&recorder->lock);
    encoder_set_totals(recorder->encoder, totals);
    g_mutex_unlock(&recorder->lock);
}

void recorder_add_warning(Recorder *recorder, const char *text)
{
    g_mutex_lock(&recorder->lock);
    encoder_add_warning(recorder->encoder, text);
    g_mutex_unlock(&recorder->lock);
}

void recorder_add_mark(Recorder *recorder, int64_t time_ns, const char *name)
{
    g_mutex_lock(&recorder->lock);
    encoder_add_mark(recorder->encoder, time_ns, name);
    g_mutex_unlock(&recorder->lock);
}

bool recorder_healthy(Recorder *recorder)
{
    return !recorder->failed;
}

bool recorder_close(Recorder *recorder, GError **error)
{
    // Writing goes on while the last names are found, in case qprof is killed meanwhile.
    worker_stop(&recorder->naming);
    g_mutex_lock(&recorder->lock);
    encoder_finish(recorder->encoder);
    g_mutex_unlock(&recorder->lock);
    worker_stop(&recorder->writing);

    bool written = output_close(recorder->output, error);
    free_recorder(recorder);
    return written;
}
