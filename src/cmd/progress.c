#include "cmd/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "cmd/command.h"

#define LOW_RATE 0.9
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

static double rate_of(const Session *session)
{
    double cpu_seconds = seconds_of(session) * collector_cpu_count(session->collector);
    return cpu_seconds > 0 ? (double)samples_of(session) / cpu_seconds : 0;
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
        command_note("counting instructions with the plugin");
    else
        command_note("sampling with the %s sampler, %g times a second", session->setup.sampler,
                     session->setup.frequency);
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
        "qprof: %.1f s, %" PRIu64 " %s, %s", seconds_of(session), samples_of(session),
        session_counts(session) ? "instructions" : "samples", state);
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

// Only the plugin takes samples faster than qprof may fetch them.
static void warn_of_loss(const Session *session)
{
    uint64_t lost = session->totals.lost_samples;
    if (strcmp(session->setup.sampler, "plugin") != 0)
        command_warn("%" PRIu64 " samples were lost because a vCPU could not be read", lost);
    else
        command_warn("%" PRIu64 " samples were lost; if qprof fell behind, a lower -F helps%s",
                     lost,
                     strcmp(session->setup.arch, "aarch64") == 0
                         ? ". The plugin also loses all AArch32 code; for that use --sampler gdb"
                         : "");
}

void progress_end(const Session *session)
{
    uint32_t cpus = collector_cpu_count(session->collector);
    if (session_counts(session)) {
        command_note("counted %" PRIu64 " instructions in %.2f s on %u vCPU%s", samples_of(session),
                     seconds_of(session), cpus, cpus == 1 ? "" : "s");
        return;
    }
    command_note("%s sampler: %" PRIu64
                 " samples in %.2f s, %.0f a second on %s%u vCPU%s; the guest "
                 "was paused for %.3f s (%.1f%%)",
                 session->setup.sampler, samples_of(session), seconds_of(session), rate_of(session),
                 cpus > 1 ? "each of " : "", cpus, cpus == 1 ? "" : "s",
                 (double)session->totals.paused_ns / NS_PER_SECOND, paused_percent(session));
    if (session->totals.lost_samples)
        warn_of_loss(session);
    if (session->pacer.put_off > session->pacer.taken / 10 &&
        rate_of(session) < LOW_RATE * session->setup.frequency)
        command_note(
            "the rate was lowered to keep within --max-pause; raise that for more samples");
}
