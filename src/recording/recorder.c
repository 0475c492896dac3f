#include "recording/recorder.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "recording/namer.h"
#include "recording/output.h"

// Short of the promised 250 ms, to leave room for a late wake-up and for the write itself.
#define WRITE_PERIOD_NS (200 * NS_PER_MS)
#define NAMING_PERIOD_NS (50 * NS_PER_MS)

// A thread that does one job at intervals, and once more when it is stopped.
typedef struct {
    Recorder *recorder;
    void (*job)(Recorder *recorder);
    int64_t period_ns;
    GThread *thread;
    sem_t stop;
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

static void *worker_run(void *data)
{
    Worker *worker = data;
    struct timespec due = clock_timespec(clock_now_ns() + worker->period_ns);
    for (bool running = true; running;) {
        running = sem_clockwait(&worker->stop, CLOCK_MONOTONIC, &due) != 0;
        due = clock_timespec(clock_now_ns() + worker->period_ns);
        worker->job(worker->recorder);
    }
    return NULL;
}

static void worker_start(Worker *worker, const char *name)
{
    sem_init(&worker->stop, 0, 0);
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
    sem_post(&worker->stop);
    g_thread_join(worker->thread);
    sem_destroy(&worker->stop);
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
    recorder->naming = (Worker){recorder, update_names, NAMING_PERIOD_NS};
    recorder->writing = (Worker){recorder, write_pieces, WRITE_PERIOD_NS};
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

void recorder_add_console_line(Recorder *recorder, int64_t time_ns, const char *text)
{
    g_mutex_lock(&recorder->lock);
    encoder_add_console_line(recorder->encoder, time_ns, text);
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
