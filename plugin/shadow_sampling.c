#include "shadow_sampling.h"

#include "shadowing.h"
#include "ticker.h"
#include "vcpu.h"

static const Attachment *attached;

static void send_stack(unsigned index, const ShadowCpu *shadow, CaptureKind kind)
{
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    if (vcpu_begin_capture(cpu, kind, (GuestTicks){0}))
        capturer_send_shadow(cpu->capturer, attached, index, shadow);
    vcpu_release(cpu);
}

static void on_nudge(unsigned index, const ShadowCpu *shadow, bool stepped)
{
    if (!stepped)
        send_stack(index, shadow, CAPTURE_BLOCK);
}

static void on_halt(unsigned index, const ShadowCpu *shadow)
{
    atomic_store(&vcpu_words(index)->latest, HALTED);
    send_stack(index, shadow, CAPTURE_HALT);
}

// These QEMUs may announce a vCPU from another thread than its own.
static void on_run(unsigned index)
{
    if (!vcpu_find(index))
        vcpu_add(index);
    atomic_store(&vcpu_words(index)->latest, UNLISTED_BLOCK);
}

void shadow_sampling_attach(const Attachment *attachment)
{
    static const ShadowUse use = {NULL, on_nudge, on_halt, on_run};
    attached = attachment;
    shadowing_attach(attachment, &use);
    if (!shadowing_is_ready())
        atomic_store(&attachment->channel->counts.problem, COUNT_TOO_LATE);
    ticker_start(attachment->channel, false, shadowing_nudge);
    ticker_expect_cores();
}

void shadow_sampling_detach(void)
{
    shadowing_detach();
    vcpus_forget_attachment();
}
