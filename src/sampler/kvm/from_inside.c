#include <unistd.h>

#include "base/clock.h"
#include "host/local_link.h"
#include "sampler/kvm/kvm_way.h"
#include "sampler/plugin/plugin_link.h"

#define FOLLOW_PATIENCE_NS (10 * NS_PER_SECOND)

static bool open_way(KvmSampler *self, GError **error)
{
    HeldSampler *held = &self->held;
    self->link = plugin_link_open(held->guest, UNDER_KVM, &(ChannelHello){0}, error);
    if (self->link < 0) {
        g_prefix_error(error, "it needs qprof's plugin, but ");
        return false;
    }
    int memory_fd = -1;
    bool shared = (local_link_send(self->link, REQUEST_KVM, &self->memory.fd, 1, true) &&
                   local_link_receive(self->link, &(char){0}, &memory_fd, 1)) ||
                  error_set(error, ERROR_UNAVAILABLE,
                            "the plugin could not map the shared memory, or take over the vCPUs' "
                            "signal; check QEMU's `ulimit -v`");
    held->ram =
        host_ram_open_with(held->guest->pid, memory_fd, &held->board->ram, shared ? error : NULL);
    if (!shared || !held->ram)
        return false;
    held->holder =
        holder_by_signal(held->guest->pid, KVM_SIGNAL, &self->channel->questions, self->link);
    return held_sampler_try(held, error);
}

static bool follow(KvmSampler *self, GError **error)
{
    KvmChannel *channel = self->channel;
    channel->list_serial++;
    local_link_send(self->link, 0, NULL, 0, false);
    int64_t deadline_ns = clock_now_ns() + FOLLOW_PATIENCE_NS;
    while (channel->taken_serial != channel->list_serial) {
        if (local_link_await_hangup(self->link, 1))
            return error_set(error, ERROR_GUEST_ENDED, "QEMU has ended");
        if (clock_now_ns() > deadline_ns)
            return error_set(error, ERROR_FAILED, "the plugin has stopped answering");
    }
    return true;
}

static void close_way(KvmSampler *self)
{
    if (self->link >= 0)
        close(self->link);
}

const KvmWay kvm_from_inside = {open_way, follow, close_way};
