#include "session/crash_watch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "session/choose.h"
#include "session/snapshot.h"

#define RECENT 64
#define MAX_LOOP_PLACES 8
#define MIN_LOOP_RESETS 3
#define MAX_RESET_GAP_NS (3 * NS_PER_SECOND)

typedef struct {
    uint64_t pcs[RECENT];
    uint64_t odd; // a bit for each: in a trap's handler, or with no caller
    uint64_t count;
} Recent;

struct CrashWatch {
    GArray *cpus; // of Recent
};

CrashWatch *crash_watch_new(void)
{
    CrashWatch *watch = g_new(CrashWatch, 1);
    watch->cpus = g_array_new(false, true, sizeof(Recent));
    return watch;
}

void crash_watch_free(CrashWatch *watch)
{
    g_array_unref(watch->cpus);
    g_free(watch);
}

void crash_watch_add(CrashWatch *watch, const Sample *sample)
{
    if (sample->kind == SAMPLE_STOLEN || sample->kind == SAMPLE_MISSED)
        return;
    if (sample->cpu >= watch->cpus->len)
        g_array_set_size(watch->cpus, sample->cpu + 1);
    Recent *recent = &g_array_index(watch->cpus, Recent, sample->cpu);
    bool odd = false;
    if (sample->kind == SAMPLE_KERNEL && sample->depth > 0) {
        odd = sample->frames[0].page == 0 || (sample->end != STACK_NOT_WALKED &&
                                              (sample->end != STACK_WHOLE || sample->depth == 1));
        for (uint32_t i = 1; i < sample->depth; i++)
            odd |= !(sample->frames[i].flags & (FRAME_RETURN | FRAME_USER));
    }
    recent->pcs[recent->count++ % RECENT] = sample->depth ? sample->frames[0].address : 0;
    recent->odd = recent->odd << 1 | odd;
}

static bool looks_like_loop(const Recent *recent)
{
    unsigned count = MIN(recent->count, RECENT);
    unsigned places = 0;
    for (unsigned i = 0; i < count; i++) {
        unsigned first = 0;
        while (recent->pcs[first] != recent->pcs[i])
            first++;
        places += first == i;
    }
    unsigned odd = __builtin_popcountll(recent->odd);
    return odd * 2 > count || (odd > 1 && places <= MAX_LOOP_PLACES);
}

static void report_loops(Session *session, GPtrArray *warnings)
{
    SamplerOptions options = {.max_pause = 1, .stacks = true, .snapshot = true};
    g_autoptr(GPtrArray) passed_over = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) refusals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Sampler *sampler = sampler_choose(NULL, session->guest, &options, session->collector,
                                      passed_over, refusals, NULL);
    if (!sampler)
        return;
    uint64_t before = collector_sample_count(session->collector);
    g_autoptr(GArray) cpus = snapshot_take(session, sampler, NULL);
    session->discarded += collector_sample_count(session->collector) - before;
    sampler->kind->close(sampler);
    for (guint i = 0; cpus && i < cpus->len; i++) {
        const CpuSnapshot *cpu = &g_array_index(cpus, CpuSnapshot, i);
        if (cpu->fault.kind != FAULT_LOOP)
            continue;
        g_autofree char *summary = fault_summary(&cpu->fault);
        g_ptr_array_add(warnings, g_strdup_printf("vCPU %" PRIu32 " ended in a fault loop: %s. "
                                                  "`qprof dump` shows what led there",
                                                  cpu->sample.cpu, summary));
    }
}

char *crash_watch_reset_loop(const Session *session, int64_t span_ns)
{
    if (session->resets < MIN_LOOP_RESETS || span_ns / session->resets > MAX_RESET_GAP_NS)
        return NULL;
    return g_strdup_printf("the guest was reset %" PRIu32 " times in %.1f s. If that is a reset "
                           "loop, as after a triple fault, QEMU's -no-reboot -no-shutdown "
                           "stops it there for `qprof dump`",
                           session->resets, (double)span_ns / NS_PER_SECOND);
}

void crash_watch_finish(CrashWatch *watch, Session *session, GPtrArray *warnings)
{
    session_stop_sampling(session);
    char *resets = crash_watch_reset_loop(session, session->totals.elapsed_ns);
    if (resets) {
        g_ptr_array_add(warnings, resets);
        return;
    }
    bool suspect = false;
    for (guint cpu = 0; cpu < watch->cpus->len; cpu++)
        suspect |= looks_like_loop(&g_array_index(watch->cpus, Recent, cpu));
    if (suspect && session->max_pause > 0 && guest_may_pause(session->guest, NULL) &&
        guest_poll(session->guest) == GUEST_RUNNING)
        report_loops(session, warnings);
}
