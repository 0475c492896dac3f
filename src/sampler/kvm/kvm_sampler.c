// The kvm sampler: has one vCPU at a time return from KVM for a moment, to copy its registers and
// its stack. The machine is never stopped, so its timers and devices notice nothing.
#include <errno.h>
#include <string.h>

#include "arch/kvm_ops.h"
#include "base/clock.h"
#include "host/kvm_files.h"
#include "sampler/kvm/kvm_way.h"

// How often to look for vCPUs that were added or removed.
#define LIST_PERIOD_NS (500 * NS_PER_MS)
// One may come or go between the two lists that have to agree.
#define LIST_TRIES 20
#define LIST_GAP_NS (10 * NS_PER_MS)

typedef struct {
    GArray *cpus; // of CpuThread, by index
    GArray *fds;  // in the same order, since KVM's ids rise with QEMU's indices
} VcpuList;

static void vcpu_list_clear(VcpuList *list)
{
    g_clear_pointer(&list->cpus, g_array_unref);
    g_clear_pointer(&list->fds, g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(VcpuList, vcpu_list_clear)

static int compare_indices(const void *left, const void *right)
{
    return (int)((const CpuThread *)left)->index - (int)((const CpuThread *)right)->index;
}

static GArray *ask_threads(const Guest *guest, GError **error)
{
    g_autoptr(json_object) reply = qmp_execute(guest->qmp, "query-cpus-fast", NULL, error);
    if (!reply)
        return NULL;
    GArray *cpus = g_array_new(false, false, sizeof(CpuThread));
    size_t count =
        json_object_is_type(reply, json_type_array) ? json_object_array_length(reply) : 0;
    for (size_t i = 0; i < count; i++) {
        json_object *entry = json_object_array_get_idx(reply, i);
        CpuThread cpu = {json_object_get_int(qmp_member(entry, "cpu-index", json_type_int)),
                         json_object_get_int(qmp_member(entry, "thread-id", json_type_int))};
        g_array_append_val(cpus, cpu);
    }
    g_array_sort(cpus, compare_indices);
    return cpus;
}

static bool list_vcpus(const Guest *guest, VcpuList *list, GError **error)
{
    for (unsigned tries = 0; tries < LIST_TRIES; tries++) {
        vcpu_list_clear(list);
        clock_sleep_until(clock_now_ns() + (tries ? LIST_GAP_NS : 0));
        list->fds = kvm_files_list(guest->pid, error);
        list->cpus = list->fds ? ask_threads(guest, error) : NULL;
        if (!list->cpus)
            return false;
        if (list->cpus->len > HOLDER_SLOTS)
            return error_set(error, ERROR_UNAVAILABLE, "the guest has more than %d vCPUs",
                             HOLDER_SLOTS);
        if (list->cpus->len > 0 && list->cpus->len == list->fds->len)
            return true;
    }
    return error_set(error, ERROR_UNAVAILABLE, "QEMU has %u vCPUs, but KVM's files for %u",
                     list->cpus->len, list->fds->len);
}

static void publish(KvmSampler *self, const VcpuList *list)
{
    CopyBoard *board = self->held.board;
    self->ram_serial = self->held.guest->ram_serial;
    board->ram = self->held.guest->ram;
    board->count = list->cpus->len;
    memcpy(board->cpus, list->cpus->data, board->count * sizeof(CpuThread));
    memcpy(self->channel->vcpu_fds, list->fds->data, board->count * sizeof(int));
    held_sampler_note_list(&self->held);
}

static bool is_current(const KvmSampler *self, const GArray *cpus)
{
    const CopyBoard *board = self->held.board;
    return self->ram_serial == self->held.guest->ram_serial && cpus->len == board->count &&
           memcmp(board->cpus, cpus->data, board->count * sizeof(CpuThread)) == 0;
}

// Sets *current to false if samples must wait for a change that could not be made yet.
static bool follow_changes(KvmSampler *self, bool *current, GError **error)
{
    const Guest *guest = self->held.guest;
    if (self->ram_serial == guest->ram_serial && clock_now_ns() - self->listed_ns < LIST_PERIOD_NS)
        return true;
    self->listed_ns = clock_now_ns();
    g_auto(VcpuList) list = {ask_threads(guest, error)};
    if (!list.cpus || is_current(self, list.cpus))
        return list.cpus != NULL;
    if (!held_sampler_settle(&self->held, current, error))
        return false;
    if (!*current)
        return true;
    if (!list_vcpus(guest, &list, error))
        return false;
    publish(self, &list);
    return self->way->follow(self, error);
}

static TakeResult take(Sampler *sampler, GError **error)
{
    KvmSampler *self = (KvmSampler *)sampler;
    bool current = true;
    if (!follow_changes(self, &current, error) ||
        (current && !held_sampler_take(&self->held, error)))
        return TAKE_FAILED;
    if (self->held.refusal == ECHILD) {
        bool ended = self->way == &kvm_from_inside;
        error_set(error, ended ? ERROR_GUEST_ENDED : ERROR_FAILED, "%s",
                  ended ? "QEMU has ended" : "the process that holds vCPUs was killed");
        return TAKE_FAILED;
    }
    return sampler->inspect && guest_poll(self->held.guest) != GUEST_RUNNING ? TAKE_GUEST_PAUSED
                                                                             : TAKE_SAMPLED;
}

static char *describe_shortfall(const Sampler *sampler)
{
    int refusal = ((const HeldSampler *)sampler)->refusal;
    return refusal == EPERM
               ? g_strconcat("at times a vCPU could not be held: ", held_sampler_explain(refusal),
                             NULL)
               : NULL;
}

static void close_sampler(Sampler *sampler)
{
    KvmSampler *self = (KvmSampler *)sampler;
    if (self->way)
        self->way->close(self);
    held_sampler_clear(&self->held);
    shared_memory_clear(&self->memory);
    g_free(self);
}

static bool may_serve(const Guest *guest, GError **error)
{
    if (guest->accelerator != ACCELERATOR_KVM)
        return error_set(error, ERROR_UNAVAILABLE, "the guest does not run under KVM");
    if (!guest->arch->kvm || !guest->arch->kvm->ask)
        return error_set(error, ERROR_UNAVAILABLE, "it does not know %s", guest->arch->name);
    if (!guest->qmp)
        return error_set(error, ERROR_UNAVAILABLE, "it needs a QMP socket; give it with --qmp");
    return process_has_thread(guest->pid, guest->vcpu_thread) ||
           error_set(error, ERROR_UNAVAILABLE,
                     "QEMU's threads are not visible from here; run qprof on its host, in the same "
                     "container if there is one, and give it QEMU's own unix QMP socket");
}

// A pause does no harm to a guest that stands still, and shows more of some.
static bool check_options(Guest *guest, const SamplerOptions *options, GError **error)
{
    if (options->max_pause <= 0)
        return error_set(error, ERROR_UNAVAILABLE,
                         "it has to hold each vCPU for a moment; allow that with --max-pause");
    if (!options->snapshot || options->named)
        return true;
    if (!guest->started && guest_poll(guest) != GUEST_RUNNING)
        return error_set(error, ERROR_UNAVAILABLE, "the guest is paused already");
    return guest->arch->kvm->monitor_shows_faults ||
           error_set(error, ERROR_UNAVAILABLE,
                     "it cannot tell the cause of a crash on %s; name it with --sampler to dump "
                     "without a pause",
                     guest->arch->name);
}

static bool try_way(KvmSampler *self, const KvmWay *way, GError **error)
{
    if (way->open(self, error)) {
        self->way = way;
        return true;
    }
    way->close(self);
    g_clear_pointer(&self->held.holder, holder_free);
    g_clear_pointer(&self->held.ram, host_ram_free);
    return false;
}

static bool choose_way(KvmSampler *self, GError **error)
{
    if (!self->held.guest->arch->kvm->read_stored)
        return try_way(self, &kvm_from_inside, error);
    g_autoptr(GError) inside = NULL;
    g_autoptr(GError) outside = NULL;
    return try_way(self, &kvm_from_inside, &inside) || try_way(self, &kvm_from_outside, &outside) ||
           error_set(error, ERROR_UNAVAILABLE, "%s. Without that right %s", outside->message,
                     inside->message);
}

static Sampler *open_sampler(Guest *guest, const SamplerOptions *options, Collector *collector,
                             GError **error)
{
    g_auto(VcpuList) list = {0};
    if (!may_serve(guest, error) || !check_options(guest, options, error) ||
        !list_vcpus(guest, &list, error))
        return NULL;
    KvmSampler *self = g_new0(KvmSampler, 1);
    held_sampler_init(&self->held, &sampler_kvm, guest, options, collector, true);
    self->listed_ns = clock_now_ns();
    if (shared_memory_create(&self->memory, sizeof(KvmChannel), error)) {
        self->channel = self->memory.data;
        self->held.board = &self->channel->board;
        g_strlcpy(self->channel->arch, guest->arch->name, sizeof self->channel->arch);
        publish(self, &list);
        if (choose_way(self, error))
            return &self->held.sampler;
    }
    close_sampler(&self->held.sampler);
    return NULL;
}

const SamplerKind sampler_kvm = {
    .name = "kvm",
    .default_frequency = 1000,
    .only_under = ACCELERATOR_KVM,
    .needs_plugin = true,
    .takes_snapshots = true,
    .may_serve = may_serve,
    .open = open_sampler,
    .take = take,
    .describe_shortfall = describe_shortfall,
    .close = close_sampler,
};
