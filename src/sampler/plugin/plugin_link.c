#include "sampler/plugin/plugin_link.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "host/local_link.h"
#include "host/self.h"
#include "qemu/pause.h"
#include "qemu/qmp/qmp.h"

#define PLUGIN_NAME "qprof-plugin.so"
#define ANSWER_SECONDS 5

char *plugin_link_path(GError **error)
{
    g_autofree char *program = g_file_read_link(SELF_PROGRAM, error);
    if (!program)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(program);
    const char *places[] = {PLUGIN_NAME, "../lib/qprof/" PLUGIN_NAME};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_canonicalize_filename(places[i], folder);
        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    error_set(error, ERROR_UNAVAILABLE,
              PLUGIN_NAME " is neither in %s nor in %s/../lib/qprof; build or install qprof again",
              folder, folder);
    return NULL;
}

static bool reaches_qemu(int link, pid_t pid, Purpose purpose)
{
    ChannelName name = channel_name(pid, purpose == TO_MARK);
    pid_t peer;
    return pid > 0 && local_link_connect(link, name.text, ANSWER_SECONDS) &&
           local_link_peer(link, &peer, &(uid_t){0}) && peer == pid;
}

static int thread_of(json_object *cpus, size_t index)
{
    json_object *cpu = json_object_array_get_idx(cpus, index);
    return json_object_get_int(qmp_member(cpu, "thread-id", json_type_int));
}

static bool vcpus_share_a_thread(Qmp *qmp)
{
    g_autoptr(json_object) cpus = qmp_execute(qmp, "query-cpus-fast", NULL, NULL);
    return json_object_is_type(cpus, json_type_array) && json_object_array_length(cpus) > 1 &&
           thread_of(cpus, 0) == thread_of(cpus, 1);
}

// What would stand in the way even if QEMU had the plugin loaded.
static bool check_guest(const Guest *guest, Purpose purpose, GError **error)
{
    if (purpose == UNDER_KVM)
        return true;
    if (guest->accelerator == ACCELERATOR_KVM)
        return error_set(error, ERROR_UNAVAILABLE, "plugins work only with -accel tcg");
    if (guest->plugin_absent)
        return error_set(error, ERROR_UNAVAILABLE, "%s", guest->plugin_absent);
    if (purpose != TO_COUNT && purpose != TO_MARK && guest->qmp && vcpus_share_a_thread(guest->qmp))
        return error_set(error, ERROR_UNAVAILABLE,
                         "QEMU runs all vCPUs in one thread, where a plugin cannot tell them "
                         "apart; use -smp 1, or -accel tcg,thread=multi without -icount");
    return true;
}

bool plugin_link_may_sample(const Guest *guest, GError **error)
{
    return check_guest(guest, TO_SAMPLE, error);
}

static bool greet(int link, const Guest *guest, Purpose purpose, ChannelHello *hello,
                  GError **error)
{
    if (!check_guest(guest, purpose, error))
        return false;
    if (!guest->qmp)
        return error_set(error, ERROR_UNAVAILABLE, "it needs a QMP socket; give --qmp");
    if (!reaches_qemu(link, guest->pid, purpose)) {
        if (purpose == TO_SAMPLE && !guest->arch->opaque &&
            !qemu_version_at_least(guest->version, 9, 2))
            return error_set(error, ERROR_UNAVAILABLE,
                             "it needs QEMU 9.2 or later, built with plugins, and this is %s",
                             guest->version.text);
        if (purpose == UNDER_KVM && guest->started && guest->plugin_absent)
            return error_set(error, ERROR_UNAVAILABLE, "%s", guest->plugin_absent);
        return error_set(error, ERROR_UNAVAILABLE,
                         "this QEMU was started without it; if it was built with plugins, start "
                         "the guest by `qprof record -- "
                         "COMMAND`, or add the flags that `qprof qemu-args` prints");
    }
    if (recv(link, hello, sizeof *hello, 0) != sizeof *hello)
        return error_set(error, ERROR_UNAVAILABLE, "it does not answer; run qprof as QEMU's user");
    if (hello->version != CHANNEL_VERSION || hello->max_cpus > CHANNEL_MAX_CPUS ||
        strncmp(hello->qprof_version, QPROF_VERSION, sizeof hello->qprof_version) != 0)
        return error_set(error, ERROR_UNAVAILABLE,
                         "this QEMU has loaded that of another qprof; restart it with the flags "
                         "that `qprof qemu-args` prints");
    if (purpose == TO_SAMPLE && !guest->arch->opaque && hello->api < CHANNEL_SAMPLING_API)
        return error_set(error, ERROR_UNAVAILABLE,
                         "QEMU %s has plugin API %u, under which sampling cannot be switched on "
                         "and off; use QEMU 9.2 or later",
                         guest->version.text, hello->api);
    if (purpose == TO_SAMPLE_SHADOW && hello->api >= CHANNEL_SAMPLING_API)
        return error_set(error, ERROR_UNAVAILABLE,
                         "it is for QEMUs before 9.2; use --sampler plugin, or -e calls");
    if ((purpose == TO_SAMPLE_SHADOW || purpose == TO_TRACE) &&
        !qemu_version_at_least(guest->version, 7, 1))
        return error_set(error, ERROR_UNAVAILABLE,
                         "its shadow stack needs QEMU 7.1 or later, and this is %s",
                         guest->version.text);
    if (hello->answer != CHANNEL_READY)
        return error_set(error, ERROR_UNAVAILABLE, "another qprof is using it; end that one first");
    return true;
}

int plugin_link_open(const Guest *guest, Purpose purpose, ChannelHello *hello, GError **error)
{
    int link = local_link_new();
    if (link < 0) {
        error_set(error, ERROR_FAILED, "cannot make a socket: %s", g_strerror(errno));
    } else if (!greet(link, guest, purpose, hello, error)) {
        close(link);
        return -1;
    }
    return link;
}

int plugin_link_open_for_marks(const Guest *guest, bool *in_use, GError **error)
{
    ChannelHello hello = {0};
    int link = plugin_link_open(guest, TO_MARK, &hello, error);
    *in_use = hello.answer == CHANNEL_IN_USE;
    return link;
}

// A guest that its owner has paused is left so; the plugin wakes when it goes on.
static bool pause_briefly(Guest *guest, GError **error)
{
    if (guest_poll(guest) != GUEST_RUNNING)
        return true;
    if (!guest_may_pause(guest, NULL))
        return error_set(error, ERROR_UNAVAILABLE,
                         "it needs a pause to wake, and libvirt manages this guest; --sampler "
                         "plugin allows that");
    Pause pause = pause_queue(guest);
    bool answered = pause_await(&pause, error);
    return pause_end(&pause, answered ? error : NULL) && answered;
}

bool plugin_link_share(Guest *guest, int link, int code_cache_fd, int channel_fd, int *memory_fd,
                       GError **error)
{
    int fds[] = {code_cache_fd, channel_fd};
    char receipt;
    if (!local_link_send(link, REQUEST_TCG, fds, G_N_ELEMENTS(fds), true) ||
        !local_link_receive(link, &receipt, memory_fd, memory_fd ? 1 : 0))
        return error_set(error, ERROR_UNAVAILABLE,
                         "it could not map the shared memory; raise QEMU's `ulimit -v`");
    return receipt != RECEIPT_NEEDS_PAUSE || pause_briefly(guest, error);
}

// The writer of a seqlock. Both increments pair with the loads in guest_ram_update().
void plugin_link_publish(const Guest *guest, const TaskQuery *tasks, Channel *channel,
                         uint32_t *ram_serial)
{
    if (*ram_serial != guest->ram_serial || atomic_load(&channel->ram_serial) == 0) {
        atomic_fetch_add(&channel->ram_serial, 1);
        channel->ram = guest->ram;
        atomic_fetch_add(&channel->ram_serial, 1);
        *ram_serial = guest->ram_serial;
    }
    atomic_store(&channel->resets, guest->resets);
    task_query_publish(tasks, &channel->task_query);
}

bool plugin_link_check(const Channel *channel, GError **error)
{
    switch (atomic_load(&channel->counts.problem)) {
    case COUNT_NO_ROOM:
        return error_set(
            error, ERROR_FAILED,
            "the guest ran more distinct code than the plugin has counters for, so the "
            "last counts are incomplete; record a shorter run");
    case COUNT_NO_ENV:
        return error_set(error, ERROR_FAILED,
                         "the shadow stack cannot find the stack pointer in this QEMU, so nothing "
                         "that it recorded can be trusted. It needs an x86-64 or arm64 host, and "
                         "QEMU's usual code generator; --sampler gdb works without it");
    case COUNT_BEHIND:
        return error_set(error, ERROR_FAILED,
                         "qprof fell 512 MiB behind the plugin, so the last counts are incomplete; "
                         "give it a core of its own, or trace fewer functions");
    default:
        return true;
    }
}
