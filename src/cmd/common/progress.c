#include "cmd/common/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "cmd/common/command.h"

#define LOW_RATE 0.9
#define NOTABLE_SHARE 0.1
#define PUSH_TITLE "\033[22;2t"
#define POP_TITLE "\033[23;2t"

static bool line_shown;
static bool title_shown;

static double seconds_of(const Session *session)
{
    return (double)session->totals.elapsed_ns / NS_PER_SECOND;
}

static uint64_t samples_of(const Session *session)
{
    return collector_sample_count(session->collector) - session->discarded;
}

// Samples of calls weigh their time.
static uint64_t events_of(const Session *session)
{
    return session->setup.event == EVENT_CALLS ? collector_call_count(session->collector)
                                               : samples_of(session);
}

static double rate_of(const Session *session)
{
    double cpu_seconds = seconds_of(session) * collector_cpu_count(session->collector);
    return cpu_seconds > 0 ? (double)events_of(session) / cpu_seconds : 0;
}

static double paused_percent(const Session *session)
{
    return 100.0 * (double)session->totals.paused_ns / (double)MAX(session->totals.elapsed_ns, 1);
}

void progress_begin(const Session *session)
{
    for (guint i = 0; i < session->notes->len; i++)
        command_note("%s", (const char *)session->notes->pdata[i]);
    if (session_counts(session))
        command_note("counting %s with the plugin", event_name(session->setup.event));
    else
        command_note("sampling with the %s sampler, %g times a second%s", session->setup.sampler,
                     session->setup.frequency,
                     session->setup.clock.instruction_ns ? " of the guest's own time" : "");
}

static bool owns_terminal(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp() &&
           g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

// QEMU takes the terminal out of line mode when it puts a console there.
static bool guest_has_console(const Session *session)
{
    struct termios modes;
    return session->guest->started && tcgetattr(STDERR_FILENO, &modes) == 0 &&
           !(modes.c_lflag & ICANON);
}

void progress_update(const Session *session)
{
    if (!owns_terminal())
        return;
    g_autofree char *state = session->guest_paused
                                 ? g_strdup("the guest is paused")
                                 : g_strdup_printf("%.0f a second, paused %.1f%%", rate_of(session),
                                                   paused_percent(session));
    g_autofree char *text = g_strdup_printf(
        "qprof: %.1f s, %" PRIu64 " %s, %s", seconds_of(session), events_of(session),
        session_counts(session) ? event_name(session->setup.event) : "samples", state);
    if (guest_has_console(session)) {
        fprintf(stderr, "%s\033]2;%s\a", title_shown ? "" : PUSH_TITLE, text);
        title_shown = true;
    } else {
        fprintf(stderr, "\r%s\033[K\r", text);
        line_shown = true;
    }
}

void progress_clear(void)
{
    if (title_shown)
        fputs(POP_TITLE, stderr);
    else if (line_shown)
        fputs("\r\033[K", stderr);
    line_shown = title_shown = false;
}

static void note_uncounted(const Session *session)
{
    uint64_t stolen = collector_weight(session->collector, SAMPLE_STOLEN);
    uint64_t missed = collector_weight(session->collector, SAMPLE_MISSED);
    double all = (double)(collector_sample_count(session->collector) + stolen + missed);
    if ((double)stolen > NOTABLE_SHARE * all)
        command_note("the host kept the guest off its cores for %.0f%% of the time, which is left "
                     "out as stolen",
                     100 * (double)stolen / all);
    if ((double)missed > NOTABLE_SHARE * all)
        command_note("%.0f%% of the samples were missed, as qprof was not in time for them",
                     100 * (double)missed / all);
}

void progress_end(const Session *session)
{
    uint32_t cpus = collector_cpu_count(session->collector);
    if (session_counts(session)) {
        command_note("counted %" PRIu64 " %s in %.2f s on %u vCPU%s", events_of(session),
                     event_name(session->setup.event), seconds_of(session), cpus,
                     cpus == 1 ? "" : "s");
        return;
    }
    command_note("%s sampler: %" PRIu64
                 " samples in %.2f s, %.0f a second on %s%u vCPU%s; the guest "
                 "was paused for %.3f s (%.1f%%)",
                 session->setup.sampler, samples_of(session), seconds_of(session), rate_of(session),
                 cpus > 1 ? "each of " : "", cpus, cpus == 1 ? "" : "s",
                 (double)session->totals.paused_ns / NS_PER_SECOND, paused_percent(session));
    note_uncounted(session);
    g_autofree char *losses = loss_warning(session->lost);
    if (losses)
        command_warn("%s", losses);
    if (session->pacer.put_off > session->pacer.taken / 10 &&
        rate_of(session) < LOW_RATE * session->setup.frequency)
        command_note(
            "the rate was lowered to keep within --max-pause; raise that for more samples");
}

const Reporter progress_reporter = {command_note, command_warn, progress_update, progress_clear,
                                    progress_end};
