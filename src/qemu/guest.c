#include "qemu/guest.h"

#include "base/clock.h"
#include "qemu/cli/local_qemu.h"
#include "qemu/confidential.h"
#include "qemu/gdb/gdb.h"
#include "qemu/libvirt/domain.h"

// How long QEMU's process may last once its sockets have closed.
#define EXIT_PATIENCE_MS 5000

static bool read_arch(Guest *guest, GError **error)
{
    g_autoptr(json_object) target = qmp_execute(guest->qmp, "query-target", NULL, error);
    if (!target)
        return false;
    const char *name = qmp_member_text(target, "arch");
    if (!name)
        return error_set(error, ERROR_FAILED, "QEMU does not name this guest's CPU");
    guest->arch = arch_for_target(name);
    return true;
}

// Before 10.2, QEMU tells only whether it is KVM. The other that it may be on Linux is TCG.
static Accelerator read_accelerator(Guest *guest)
{
    bool names_it = qemu_version_at_least(guest->version, 10, 2);
    g_autoptr(json_object) reply =
        qmp_execute(guest->qmp, names_it ? "query-accelerators" : "query-kvm", NULL, NULL);
    json_object *is_kvm = qmp_member(reply, "enabled", json_type_boolean);
    if (is_kvm)
        return json_object_get_boolean(is_kvm) ? ACCELERATOR_KVM : ACCELERATOR_TCG;
    return accelerator_parse(qmp_member_text(reply, "enabled"));
}

static bool describe_through_qmp(Guest *guest, GError **error)
{
    guest->version = qemu_version_parse(qmp_version(guest->qmp));
    if (!read_arch(guest, error) || !confidential_check_qmp(guest->qmp, error))
        return false;
    guest->accelerator = read_accelerator(guest);
    guest->ram_watch = ram_watch_start(guest->qmp, guest->pid, guest->started);
    guest_poll(guest);
    return true;
}

bool guest_may_pause(const Guest *guest, GError **error)
{
    return !guest->pauses_forbidden ||
           error_set(error, ERROR_UNAVAILABLE,
                     "that takes a pause, and qprof pauses a guest of libvirt only if --sampler "
                     "names a sampler that pauses, such as gdb");
}

bool guest_connect_gdb(Guest *guest, const char *address, GError **error)
{
    if (!guest_may_pause(guest, error)) {
        g_prefix_error(error, "cannot connect to the gdbstub: ");
        return false;
    }
    GdbContext context = {guest->run, guest->guard, guest->qmp, guest->process};
    guest->gdb = gdb_open(&context, address, error);
    return guest->gdb != NULL;
}

static bool describe_through_gdb(Guest *guest, GError **error)
{
    if (!guest_connect_gdb(guest, guest->gdb_address, error) ||
        !confidential_check_gdb(guest->gdb, error))
        return false;
    guest->version = gdb_facts(guest->gdb)->version;
    guest->accelerator = gdb_facts(guest->gdb)->accelerator;
    guest->arch = gdb_arch(guest->gdb, error);
    return guest->arch != NULL;
}

static bool reach(Guest *guest, const GuestChoice *choice, GError **error)
{
    GuestConnection found = {0};
    bool connected = guest_connection_open(&found, choice, guest->guard, error);
    guest->qmp = found.qmp;
    guest->gdb_address = found.gdb_address;
    guest->pid = found.pid;
    guest->vcpu_thread = found.vcpu_thread;
    guest->launch = found.launch;
    guest->started = found.launch != NULL;
    guest->plugin_absent = found.plugin_absent;
    guest->relayed_domain = found.relayed_domain;
    if (!connected)
        return false;
    guest->pauses_forbidden = !choice->wants_pauses && libvirt_manages(guest->pid, guest->qmp);
    guest->run = run_state_new(guest->guard, guest->qmp);
    guest->process = process_identify(guest->pid);
    if (guest->pid)
        guard_set_qemu(guest->guard, guest->process);
    return true;
}

Guest *guest_open(const GuestChoice *choice, GError **error)
{
    g_autoptr(Guest) guest = g_new0(Guest, 1);
    guest->guard = guard_start(error);
    if (!guest->guard || !reach(guest, choice, error))
        return NULL;
    // Before a gdbstub is connected, since that pauses the guest.
    g_autoptr(LocalQemu) qemu = local_qemu_new(guest->pid);
    if (qemu && !confidential_check_command_line(qemu->arguments, error))
        return NULL;
    if (!(guest->qmp ? describe_through_qmp(guest, error) : describe_through_gdb(guest, error)))
        return NULL;
    guest->default_images = qemu ? local_qemu_elf_files(qemu) : g_new0(char *, 1);
    return g_steal_pointer(&guest);
}

bool guest_release(Guest *guest, GError **error)
{
    if (!guest->launch)
        return true;
    ram_watch_expect_changes(&guest->ram_watch);
    return launch_release(guest->launch, guest->qmp, error);
}

GuestStatus guest_poll(Guest *guest)
{
    // Without QMP, only the gdb sampler learns of a pause or of the end.
    if (!guest->qmp)
        return GUEST_RUNNING;
    QmpState state = qmp_poll(guest->qmp);
    if (state.resets != guest->resets) {
        guest->resets = state.resets;
        ram_watch_expect_changes(&guest->ram_watch);
    }
    if (!state.gone && clock_now_ns() >= guest->ram_watch.due_ns) {
        guest->ram_serial += ram_watch_update(&guest->ram_watch, &guest->ram);
        state = qmp_poll(guest->qmp);
    }
    if (state.gone || state.shut_down)
        return GUEST_ENDED;
    return run_state_is_running(guest->run) ? GUEST_RUNNING : GUEST_PAUSED;
}

bool guest_seems_paused(Guest *guest)
{
    return guest->qmp ? guest_poll(guest) == GUEST_PAUSED : !run_state_is_running(guest->run);
}

static bool has_announced_its_end(Guest *guest)
{
    return guest->qmp ? qmp_poll(guest->qmp).shut_down : gdb_facts(guest->gdb)->saw_quit;
}

// If the QMP connection has closed, gives the guard a new one. True if that led to the same QEMU.
static bool reconnect_qmp(Guest *guest)
{
    const Socket *lost = qmp_socket(guest->qmp);
    if (guest->reconnected || !lost->address || qmp_poll(guest->qmp).shut_down ||
        !socket_is_closed(lost) || (guest->process.pid && !process_is_alive(guest->process)))
        return guest->reconnected;
    g_autoptr(Qmp) qmp = qmp_open(lost->address, SOCKET_GREETING_TIMEOUT_MS, NULL);
    // A new QEMU may have taken over the address.
    guest->reconnected = qmp && guest_connection_ask_vcpu_thread(qmp) == guest->vcpu_thread;
    if (guest->reconnected)
        guard_hold_qmp(guest->guard, qmp_socket(qmp));
    return guest->reconnected;
}

static bool answers_still(Guest *guest)
{
    if (!guest->qmp)
        return gdb_reconnect(guest->gdb);
    g_autoptr(json_object) status = qmp_execute(guest->qmp, "query-status", NULL, NULL);
    return status || reconnect_qmp(guest);
}

bool guest_check_end(Guest *guest, const GError *cause, GError **error)
{
    if (has_announced_its_end(guest))
        return true;
    if (!cause)
        cause = qmp_failure(guest->qmp);
    if (!error_is(cause, ERROR_GUEST_ENDED))
        return error_set(error, ERROR_FAILED, "%s", cause->message);
    if (answers_still(guest))
        return error_set(error, ERROR_FAILED,
                         "%s, but runs on. Check any tunnel or proxy on the way, and record again",
                         cause->message);
    return !guest->process.pid || process_await_end(guest->process, EXIT_PATIENCE_MS) ||
           error_set(error, ERROR_FAILED,
                     "%s, and cannot be reached again. If the guest is left paused, `cont` in "
                     "QEMU's monitor resumes it",
                     cause->message);
}

void guest_close(Guest *guest)
{
    if (!guest)
        return;
    if (guest->gdb)
        gdb_close(guest->gdb);
    if (guest->qmp && qmp_poll(guest->qmp).stalled)
        guard_note_stall(guest->guard);
    else if (guest->qmp)
        reconnect_qmp(guest);
    guard_finish(guest->guard);
    launch_free(guest->launch);
    ram_survey_free(guest->ram_watch.survey);
    qmp_close(guest->qmp);
    g_free(guest->run);
    g_strfreev(guest->default_images);
    g_free(guest->gdb_address);
    g_free(guest->plugin_absent);
    g_free(guest->relayed_domain);
    g_free(guest);
}
