#include "qemu/gdb/gdb.h"

#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "host/sleeping_threads.h"
#include "qemu/gdb/gdb_packet.h"
#include "qemu/rsp/gdb_phrases.h"

// Every exchange starts with this question. A running QEMU takes any byte as an interrupt and
// drops the packet that it starts, so the answer comes only if the guest was paused already. A stop
// reply could not tell that: the owner's pause sends the same one.
#define PROBE "$vCont?#49"
#define PROBE_ANSWER "vCont;"

// QEMU ignores an interrupt while a reply is unacknowledged, and would take the `$` as one if the
// owner had resumed the guest meanwhile. This leaves the guest running from any state.
#define RESUME "+\x03" GDB_CONTINUE

#define RECEIVE_BYTES 16384
#define MIN_PACKET_BYTES 0x400
#define MAX_DOCUMENT_BYTES ((size_t)4 * 1024 * 1024)
#define MAX_OUTPUT_BYTES ((size_t)4 * 1024 * 1024)
#define MAX_UNASKED_PACKETS 100000

struct Gdb {
    GdbContext context;
    GdbFacts facts;
    Socket *socket;
    int timeout_ms;
    TargetXml *target;
    struct {
        uint32_t first_cpu;
        TargetXml *target;
    } clusters[GDB_MAX_CLUSTERS - 1]; // after the first, by cpu-index
    unsigned cluster_count;
    size_t packet_bytes;

    bool physical_as_found;
    bool physical_queued;

    GString *outgoing;
    unsigned queued;
    GString *incoming;
    size_t consumed;
    GString *packet;
    GPtrArray *replies; // of GString, reused
    GString *output;    // of a monitor command

    bool saw_stop; // a stop reply has come
    bool broken;   // replies can no longer be matched to packets
    bool greeted;  // from then on, a broken connection is left to the guard
    bool reconnected;
};

unsigned gdb_queue(Gdb *gdb, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *payload = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    gdb_packet_append(gdb->outgoing, payload);
    return gdb->queued++;
}

void gdb_queue_addressing(Gdb *gdb, bool physical)
{
    if (physical != gdb->physical_queued)
        gdb_queue(gdb, "Qqemu.PhyMemMode:%d", physical);
    gdb->physical_queued = physical;
}

static bool fail_on_nonsense(const Gdb *gdb, GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "%s does not answer as QEMU's gdbstub does; --gdb takes the address of QEMU's "
                     "-gdb, and --qmp that of its -qmp",
                     gdb->socket->name);
}

static bool receive_more(Gdb *gdb, GError **error)
{
    char bytes[RECEIVE_BYTES];
    ssize_t size = socket_receive(gdb->socket, bytes, sizeof bytes, gdb->timeout_ms, error);
    if (size < 0)
        return false;
    if (size == 0 && !gdb->packet_bytes)
        return error_set(error, ERROR_UNAVAILABLE,
                         "the gdbstub at %s does not answer; it is busy if a debugger is attached, "
                         "so detach that or use --qmp",
                         gdb->socket->name);
    if (size == 0) {
        guard_note_stall(gdb->context.guard);
        return error_set(error, ERROR_FAILED,
                         "the gdbstub at %s has not answered for %d s; see whether QEMU is stopped",
                         gdb->socket->name, gdb->timeout_ms / 1000);
    }
    g_string_erase(gdb->incoming, 0, (gssize)gdb->consumed);
    gdb->consumed = 0;
    g_string_append_len(gdb->incoming, bytes, size);
    return true;
}

// The next acknowledgement or packet; GDB_MALFORMED after an error. Stop replies are only noted:
// they come unasked, and no answer that this client needs starts like one.
static GdbToken receive(Gdb *gdb, GError **error)
{
    for (unsigned stops = 0; stops < MAX_UNASKED_PACKETS;) {
        size_t used;
        GdbToken token = gdb_packet_decode(gdb->incoming->str + gdb->consumed,
                                           gdb->incoming->len - gdb->consumed, &used, gdb->packet);
        gdb->consumed += used;
        if (token == GDB_MALFORMED)
            break;
        if (token == GDB_INCOMPLETE) {
            if (!receive_more(gdb, error))
                return GDB_MALFORMED;
        } else if (token == GDB_PACKET && gdb->packet->str[0] == 'W') {
            gdb->facts.saw_quit = true;
            error_set(error, ERROR_GUEST_ENDED, "QEMU has quit");
            return GDB_MALFORMED;
        } else if (token == GDB_PACKET && gdb->packet->str[0] == 'T') {
            gdb->saw_stop = true;
            stops++;
        } else {
            return token;
        }
    }
    fail_on_nonsense(gdb, error);
    return GDB_MALFORMED;
}

static void clear_replies(Gdb *gdb, unsigned count)
{
    while (gdb->replies->len < count)
        g_ptr_array_add(gdb->replies, g_string_new(NULL));
    for (unsigned i = 0; i < count; i++)
        g_string_truncate(gdb->replies->pdata[i], 0);
    g_string_truncate(gdb->output, 0);
}

// A reply belongs to the packet that was acknowledged last, since QEMU leaves some unanswered.
static bool gather_replies(Gdb *gdb, unsigned count, bool *was_paused, GError **error)
{
    unsigned acknowledged = 0;
    bool answered = false;
    while (acknowledged < count || !answered) {
        GdbToken token = receive(gdb, error);
        const char *packet = gdb->packet->str;
        if (token == GDB_MALFORMED)
            return false;
        if (token == GDB_ACK) {
            answered = false;
            if (++acknowledged > count)
                return fail_on_nonsense(gdb, error);
        } else if (acknowledged == 0 || answered) {
            return fail_on_nonsense(gdb, error);
        } else if (acknowledged == 1 && !*was_paused && g_str_has_prefix(packet, PROBE_ANSWER)) {
            *was_paused = true;
            acknowledged = 0;
        } else if (packet[0] == 'O' && packet[1] != 'K') {
            if (!packet[1] || !gdb_hex_decode_text(packet + 1, gdb->output) ||
                gdb->output->len > MAX_OUTPUT_BYTES)
                return fail_on_nonsense(gdb, error);
        } else {
            g_string_assign(gdb->replies->pdata[acknowledged - 1], packet);
            answered = true;
        }
    }
    return true;
}

static void begin_pause(Gdb *gdb)
{
    run_state_claim(gdb->context.run, PAUSE_BY_GDB);
}

static void disown_pause(Gdb *gdb)
{
    run_state_disown(gdb->context.run, PAUSE_BY_GDB);
}

bool gdb_exchange(Gdb *gdb, GError **error)
{
    gdb_queue_addressing(gdb, gdb->physical_as_found);
    unsigned count = gdb->queued;
    clear_replies(gdb, count);
    bool begins = !gdb_holds_guest(gdb) && !gdb->broken;
    bool was_paused = false;
    bool seemed_paused = !gdb->context.qmp && !run_state_is_running(gdb->context.run);
    if (begins)
        begin_pause(gdb);
    if (gdb->broken)
        fail_on_nonsense(gdb, error);
    else
        gdb->broken = !socket_send(gdb->socket, gdb->outgoing->str, gdb->outgoing->len, error) ||
                      !gather_replies(gdb, count, &was_paused, error);
    g_string_assign(gdb->outgoing, PROBE);
    gdb->queued = 0;
    // Without an answer, a guest that was paused a moment ago is taken to be so still.
    if (begins && (was_paused || (gdb->broken && seemed_paused)))
        disown_pause(gdb);
    return !gdb->broken;
}

const char *gdb_reply(const Gdb *gdb, unsigned index)
{
    return ((const GString *)gdb->replies->pdata[index])->str;
}

char *gdb_monitor(Gdb *gdb, const char *line, GError **error)
{
    g_autoptr(GString) hex = g_string_new(NULL);
    for (const char *next = line; *next; next++)
        g_string_append_printf(hex, "%02x", (uint8_t)*next);
    gdb_queue(gdb, "qRcmd,%s", hex->str);
    return gdb_exchange(gdb, error) ? g_strdup(gdb->output->str) : NULL;
}

bool gdb_holds_guest(const Gdb *gdb)
{
    return run_state_is_held(gdb->context.run, PAUSE_BY_GDB);
}

static bool await_acknowledgement(Gdb *gdb, GError **error)
{
    GdbToken token = receive(gdb, error);
    return token == GDB_ACK || (token == GDB_PACKET && fail_on_nonsense(gdb, error));
}

bool gdb_adopt_trap(Gdb *gdb, GError **error)
{
    g_autofree char *status = gdb_monitor(gdb, "info status", error);
    if (status && strstr(status, "(debug)") && !gdb_holds_guest(gdb))
        begin_pause(gdb);
    else
        run_state_rule_out_trap(gdb->context.run);
    return status != NULL;
}

// Whether one is among the packets that have come. They are all consumed.
static bool take_stop_replies(Gdb *gdb)
{
    bool found = false;
    for (GdbToken token = GDB_ACK; token == GDB_ACK || token == GDB_PACKET;) {
        size_t used;
        token = gdb_packet_decode(gdb->incoming->str + gdb->consumed,
                                  gdb->incoming->len - gdb->consumed, &used, gdb->packet);
        gdb->consumed += used;
        found |= token == GDB_PACKET && gdb->packet->str[0] == 'T';
    }
    return found;
}

bool gdb_step(Gdb *gdb, uint32_t cpu, GError **error)
{
    g_autofree char *payload = g_strdup_printf("vCont;s:%x", cpu + 1);
    g_autoptr(GString) wire = g_string_new(NULL);
    gdb_packet_append(wire, payload);
    bool stepped =
        socket_send(gdb->socket, wire->str, wire->len, error) && await_acknowledgement(gdb, error);
    while (stepped && !take_stop_replies(gdb))
        stepped = receive_more(gdb, error);
    gdb->broken |= !stepped;
    return stepped;
}

void gdb_drop_stop_replies(Gdb *gdb)
{
    char bytes[RECEIVE_BYTES];
    ssize_t size = socket_receive(gdb->socket, bytes, sizeof bytes, 0, NULL);
    if (size <= 0)
        return;
    g_string_append_len(gdb->incoming, bytes, size);
    take_stop_replies(gdb);
    g_string_erase(gdb->incoming, 0, (gssize)gdb->consumed);
    gdb->consumed = 0;
}

bool gdb_release(Gdb *gdb, int64_t *paused_ns, GError **error)
{
    if (!gdb_holds_guest(gdb))
        return true;
    bool sent = socket_send(gdb->socket, RESUME, strlen(RESUME), error);
    if (sent)
        run_state_expect_resume(gdb->context.run);
    // QEMU acknowledges the packet just before it resumes, which times the end of the pause.
    gdb->broken = !sent || gdb->broken || !await_acknowledgement(gdb, error);
    *paused_ns += run_state_end(gdb->context.run, PAUSE_BY_GDB, gdb->greeted ? !gdb->broken : sent);
    return !gdb->broken || (error && *error ? false : fail_on_nonsense(gdb, error));
}

static bool read_features(Gdb *gdb, GError **error)
{
    static const char size_key[] = "PacketSize=";
    // Without "multiprocess+", which could never be taken back.
    unsigned supported = gdb_queue(gdb, "qSupported");
    unsigned mode = gdb_queue(gdb, "qqemu.PhyMemMode");
    if (!gdb_exchange(gdb, error))
        return false;
    const char *size = strstr(gdb_reply(gdb, supported), size_key);
    guint64 bytes = size ? g_ascii_strtoull(size + strlen(size_key), NULL, 16) : 0;
    if (bytes < MIN_PACKET_BYTES)
        return fail_on_nonsense(gdb, error);
    gdb->packet_bytes = MIN(bytes, GDB_PACKET_MAX_BYTES);
    gdb->facts.max_read = gdb->packet_bytes / 2;
    gdb->timeout_ms = SOCKET_REPLY_TIMEOUT_MS;
    gdb->physical_as_found = strcmp(gdb_reply(gdb, mode), "1") == 0;
    gdb->physical_queued = gdb->physical_as_found;
    gdb->facts.reads_physical = gdb->physical_as_found || strcmp(gdb_reply(gdb, mode), "0") == 0;
    return true;
}

static bool first_vcpu_slept(pid_t qemu, GHashTable *sleeping_threads, const char *cpus)
{
    static const char key[] = "thread_id=";
    const char *id = strstr(cpus, key);
    return id && sleeping_threads_slept_through(sleeping_threads, qemu,
                                                (pid_t)g_ascii_strtoll(id + strlen(key), NULL, 10));
}

static bool describe_kvm(Gdb *gdb, GError **error)
{
    gdb->facts.accelerator = ACCELERATOR_KVM;
    g_autofree char *support =
        gdb_monitor(gdb, "qom-get /machine confidential-guest-support", error);
    if (!support)
        return false;
    gdb->facts.confidential = g_str_has_prefix(support, "\"/");
    g_autofree char *devices = gdb_monitor(gdb, "qom-list /machine/unattached", error);
    gdb->facts.has_kernel_pit = devices && strstr(devices, "child<kvm-pit>");
    return devices != NULL;
}

// Learns from the monitor what QMP would have told. Connecting has paused the guest, and only
// traces show whether it ran before: QEMU names every kind of pause but the plain one; up to
// version 7 it announces ours; and to pause a running guest it wakes each vCPU, even a halted one.
static bool describe_without_qmp(Gdb *gdb, GHashTable *sleeping_threads, GError **error)
{
    g_autofree char *status = gdb_monitor(gdb, "info status", error);
    g_autofree char *version = status ? gdb_monitor(gdb, "info version", error) : NULL;
    g_autofree char *kvm = version ? gdb_monitor(gdb, "info kvm", error) : NULL;
    g_autofree char *cpus = kvm ? gdb_monitor(gdb, "info cpus", error) : NULL;
    if (!cpus)
        return false;
    version[strspn(version, "0123456789.")] = '\0';
    QemuVersion parsed = qemu_version_parse(version);
    unsigned major = parsed.major;
    if (strstr(status, "paused (") || (major > 0 && major < 8 && !gdb->saw_stop) ||
        first_vcpu_slept(gdb->context.qemu.pid, sleeping_threads, cpus))
        disown_pause(gdb);
    if (major > 0)
        gdb->facts.version = parsed;
    return !strstr(kvm, "support: enabled") || describe_kvm(gdb, error);
}

static char *fetch_document(void *context, const char *name, GError **error)
{
    Gdb *gdb = context;
    g_autoptr(GString) text = g_string_new(NULL);
    while (text->len < MAX_DOCUMENT_BYTES) {
        unsigned part = gdb_queue(gdb, "qXfer:features:read:%s:%zx,%zx", name, (size_t)text->len,
                                  gdb->packet_bytes);
        if (!gdb_exchange(gdb, error))
            return NULL;
        const char *reply = gdb_reply(gdb, part);
        if (reply[0] == 'l')
            return g_strconcat(text->str, reply + 1, NULL);
        if (reply[0] != 'm' || !reply[1])
            break;
        g_string_append(text, reply + 1);
    }
    if (text->len >= MAX_DOCUMENT_BYTES)
        error_set(error, ERROR_FAILED, "%s is over 4 MiB", name);
    else
        error_set(error, ERROR_FAILED, "%s does not hand out %s", gdb->socket->name, name);
    return NULL;
}

// The stub shows each cluster of CPUs as a process, and on each connection only the first until it
// is attached to the others. QEMU numbers the CPUs cluster by cluster.
static bool attach_clusters(Gdb *gdb, GError **error)
{
    for (;;) {
        // Success has a stop reply for its answer, and selects the cluster's first CPU.
        unsigned before = gdb_queue(gdb, "qC");
        gdb_queue(gdb, "vAttach;%x", gdb->cluster_count + 2);
        unsigned after = gdb_queue(gdb, "qC");
        if (!gdb_exchange(gdb, error))
            return false;
        const char *reply = gdb_reply(gdb, after);
        if (!g_str_has_prefix(reply, "QC") || g_str_equal(reply, gdb_reply(gdb, before)))
            return true;
        if (gdb->cluster_count == G_N_ELEMENTS(gdb->clusters))
            return error_set(error, ERROR_UNAVAILABLE, "%s has more than %zu clusters of CPUs",
                             gdb->socket->name, G_N_ELEMENTS(gdb->clusters) + 1);
        const char *dot = strchr(reply, '.');
        uint32_t thread = (uint32_t)g_ascii_strtoull(dot ? dot + 1 : reply + 2, NULL, 16);
        TargetXml *target = target_xml_read(fetch_document, gdb, error);
        if (!target)
            return false;
        gdb->clusters[gdb->cluster_count].first_cpu = thread - 1;
        gdb->clusters[gdb->cluster_count++].target = target;
    }
}

static void free_reply(void *reply)
{
    g_string_free(reply, true);
}

static Gdb *new_client(const GdbContext *context)
{
    Gdb *gdb = g_new0(Gdb, 1);
    gdb->context = *context;
    gdb->timeout_ms = SOCKET_GREETING_TIMEOUT_MS;
    gdb->outgoing = g_string_new(PROBE);
    gdb->incoming = g_string_new(NULL);
    gdb->packet = g_string_new(NULL);
    gdb->output = g_string_new(NULL);
    gdb->replies = g_ptr_array_new_with_free_func(free_reply);
    return gdb;
}

// A guest that seemed paused may have been resumed just before connecting paused it again.
static void claim_late_pause(Gdb *gdb, uint32_t stops_before)
{
    Qmp *qmp = gdb->context.qmp;
    if (!qmp || gdb_holds_guest(gdb))
        return;
    json_object_put(qmp_execute(qmp, "query-status", NULL, NULL));
    if (qmp_poll(qmp).stops != stops_before)
        begin_pause(gdb);
}

static bool greet(Gdb *gdb, GHashTable *sleeping_threads, uint32_t stops_before, GError **error)
{
    if (!read_features(gdb, error))
        return false;
    claim_late_pause(gdb, stops_before);
    if (!gdb->context.qmp && !describe_without_qmp(gdb, sleeping_threads, error))
        return false;
    // Until this is read, QEMU 7.2 refuses `p` and lays out `g` in an older way.
    gdb->target = target_xml_read(fetch_document, gdb, error);
    int64_t paused_ns = 0;
    return gdb->target && attach_clusters(gdb, error) && gdb_release(gdb, &paused_ns, error);
}

Gdb *gdb_open(const GdbContext *context, const char *address, GError **error)
{
    Gdb *gdb = new_client(context);
    g_autoptr(GHashTable) sleeping_threads =
        sleeping_threads_note(context->qmp ? 0 : context->qemu.pid);
    uint32_t stops_before = context->qmp ? qmp_poll(context->qmp).stops : 0;
    if (run_state_is_running(context->run))
        begin_pause(gdb);
    gdb->socket = guard_connect_gdb(context->guard, address, error);
    if (!gdb->socket)
        disown_pause(gdb);
    if (!gdb->socket || !greet(gdb, sleeping_threads, stops_before, error)) {
        gdb_close(gdb);
        return NULL;
    }
    gdb->greeted = true;
    return gdb;
}

const GdbFacts *gdb_facts(const Gdb *gdb)
{
    return &gdb->facts;
}

const Arch *gdb_arch(const Gdb *gdb, GError **error)
{
    const char *name = gdb->target->architecture;
    const Arch *arch = name ? arch_by_gdb_name(name) : NULL;
    if (!arch)
        error_set(error, ERROR_FAILED, "the guest at %s has a CPU that qprof cannot profile: %s",
                  gdb->socket->name, name ? name : "it gives no name");
    return arch;
}

bool gdb_is_broken(const Gdb *gdb)
{
    return gdb->broken;
}

bool gdb_reconnect(Gdb *gdb)
{
    Process qemu = gdb->context.qemu;
    if (gdb->reconnected || gdb->facts.saw_quit || !socket_is_closed(gdb->socket) ||
        (qemu.pid && !process_is_alive(qemu)))
        return gdb->reconnected;
    gdb->broken = true;
    run_state_leave_to_guard(gdb->context.run);
    g_autoptr(Socket) fresh = guard_connect_gdb(gdb->context.guard, gdb->socket->address, NULL);
    if (!fresh)
        return false;
    // A tunnel accepts a connection even if nothing is behind it.
    socket_say(fresh, GDB_RESYNC GDB_ASK_THREAD);
    g_autoptr(GString) reply = socket_hear(fresh, GDB_THREAD_REPLY, SOCKET_GREETING_TIMEOUT_MS);
    gdb->reconnected = strstr(reply->str, GDB_THREAD_REPLY);
    return gdb->reconnected;
}

void gdb_close(Gdb *gdb)
{
    if (!gdb)
        return;
    // A busy stub accepts this connection once its debugger has gone, and pauses the guest then, so
    // the request to resume is sent even where nothing has answered.
    int64_t paused_ns = 0;
    gdb_release(gdb, &paused_ns, NULL);
    if (!gdb->greeted || !gdb->broken)
        guard_drop_gdb(gdb->context.guard);
    else if (!gdb->context.qmp || guard_has_gdb_restore(gdb->context.guard))
        gdb_reconnect(gdb);
    if (gdb->socket)
        socket_close(gdb->socket);
    target_xml_free(gdb->target);
    for (unsigned i = 0; i < gdb->cluster_count; i++)
        target_xml_free(gdb->clusters[i].target);
    g_string_free(gdb->outgoing, true);
    g_string_free(gdb->incoming, true);
    g_string_free(gdb->packet, true);
    g_string_free(gdb->output, true);
    g_ptr_array_unref(gdb->replies);
    g_free(gdb);
}

const TargetXml *gdb_target(const Gdb *gdb)
{
    return gdb->target;
}

const TargetXml *gdb_target_of(const Gdb *gdb, uint32_t cpu)
{
    const TargetXml *target = gdb->target;
    for (unsigned i = 0; i < gdb->cluster_count && gdb->clusters[i].first_cpu <= cpu; i++)
        target = gdb->clusters[i].target;
    return target;
}
