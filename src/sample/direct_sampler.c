// The direct sampler: reads each vCPU's registers and stack out of QEMU's process while it runs.
#include <errno.h>

#include "base/clock.h"
#include "sample/mender.h"
#include "sample/sampler.h"

typedef struct {
    Sampler sampler;
    double max_pause;
    Glimpser *glimpser;
    CpuFinder *finder;
    Mender *mender;
} DirectSampler;

static TakeResult fail_to_read(GError **error)
{
    if (errno == ESRCH)
        error_set(error, ERROR_GUEST_ENDED, "QEMU has ended");
    else
        error_set(error, ERROR_FAILED, "cannot read QEMU's memory any more (%s); use --sampler gdb",
                  g_strerror(errno));
    return TAKE_FAILED;
}

static TakeResult take(Sampler *sampler, GError **error)
{
    DirectSampler *self = (DirectSampler *)sampler;
    if (!cpu_finder_update(self->finder, self->max_pause, &sampler->paused_ns, error))
        return TAKE_FAILED;
    for (unsigned cpu = 0; cpu < cpu_finder_count(self->finder); cpu++) {
        Glimpse glimpse;
        GlimpseResult result = glimpser_take(self->glimpser, self->finder, cpu, &glimpse);
        // An unplugged vCPU's state may be unmapped before the finder has heard of it.
        if (result == GLIMPSE_UNREADABLE && errno == EFAULT)
            sampler->lost[LOSS_UNREADABLE]++;
        else if (result == GLIMPSE_UNREADABLE)
            return fail_to_read(error);
        else if (result == GLIMPSE_TAKEN)
            mender_add(self->mender, clock_now_ns(), cpu_finder_place(self->finder, cpu)->index,
                       &glimpse);
    }
    return TAKE_SAMPLED;
}

static void close_sampler(Sampler *sampler)
{
    DirectSampler *self = (DirectSampler *)sampler;
    mender_free(self->mender);
    cpu_finder_free(self->finder);
    glimpser_free(self->glimpser);
    g_free(self);
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    g_autoptr(CpuFinder) finder = cpu_finder_new(guest, error);
    Glimpser *glimpser = finder ? glimpser_new(guest, error) : NULL;
    if (!glimpser)
        return NULL;
    DirectSampler *self = g_new(DirectSampler, 1);
    *self = (DirectSampler){{&sampler_direct},
                            options->max_pause,
                            glimpser,
                            g_steal_pointer(&finder),
                            mender_new(collector)};
    return &self->sampler;
}

const SamplerKind sampler_direct = {
    .name = "direct",
    .open = open_sampler,
    .take = take,
    .close = close_sampler,
};
