#include "qemu/libvirt/relay.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/detached.h"
#include "qemu/libvirt/monitor.h"

#define TICK_MS 100
#define EVENT_PATIENCE_NS (2 * NS_PER_SECOND)
#define ASK_STATUS "{\"execute\":\"query-status\"}"
#define ASK_VERSION "{\"execute\":\"query-version\"}"

typedef struct {
    Libvirt vir;
    LibvirtMonitor monitor;
    int client;
    GString *input;
    bool over;    // the clients or QEMU have gone
    bool running; // as the events that were passed on have it
    bool seen[2]; // the values that `running` has had since the last request was sent
} Relay;

// It waits for as long as qprof is suspended.
static void send_line(Relay *relay, const char *text)
{
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    for (const char *rest = line; *rest && !relay->over;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(relay->client, rest, strlen(rest), MSG_NOSIGNAL));
        relay->over = sent < 0;
        rest += MAX(sent, 0);
    }
}

// With QEMU's spacing, which the guard goes by.
static void send_message(Relay *relay, json_object *message)
{
    send_line(relay, json_object_to_json_string_ext(message, JSON_C_TO_STRING_SPACED |
                                                                 JSON_C_TO_STRING_NOSLASHESCAPE));
}

// Consumes `value`.
static json_object *wrap(const char *key, json_object *value)
{
    json_object *object = json_object_new_object();
    json_object_object_add(object, key, value);
    return object;
}

static void announce(Relay *relay, const char *event)
{
    if (g_str_equal(event, "STOP") || g_str_equal(event, "SUSPEND"))
        relay->running = false;
    else if (g_str_equal(event, "RESUME") || g_str_equal(event, "WAKEUP"))
        relay->running = true;
    else if (!g_str_equal(event, "RESET"))
        return;
    relay->seen[relay->running] = true;
    g_autoptr(json_object) message = wrap("event", json_object_new_string(event));
    send_message(relay, message);
}

// SHUTDOWN is among those that are not passed on, since `virsh reboot` brings one too. After a
// real one libvirt ends QEMU.
static void on_event(VirConnect *connection, VirDomain *domain, const char *event,
                     long long seconds, unsigned micros, const char *details, void *relay)
{
    announce(relay, event);
}

static void on_input(int watch, int fd, int events, void *data)
{
    Relay *relay = data;
    char bytes[4096];
    ssize_t count = recv(fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (count > 0)
        g_string_append_len(relay->input, bytes, count);
    else if (count == 0 || (errno != EAGAIN && errno != EINTR))
        relay->over = true;
}

static void on_tick(int timer, void *data)
{
    Relay *relay = data;
    relay->over |= !process_is_alive(relay->monitor.domain->qemu);
}

static void await_news(Relay *relay)
{
    if (relay->vir.EventRunDefaultImpl() < 0)
        relay->over = true;
}

// A failure is returned as QEMU's own would be.
static json_object *ask(Relay *relay, const char *request)
{
    g_autoptr(GError) failure = NULL;
    json_object *reply = libvirt_monitor_ask(&relay->monitor, request, &failure);
    relay->over |= error_is(failure, ERROR_GUEST_ENDED);
    return reply ? reply : wrap("error", wrap("desc", json_object_new_string(failure->message)));
}

// Whether the reply shows if the guest ran, and that.
static bool shows_state(const char *command, json_object *reply, bool *running)
{
    json_object *result = qmp_member(reply, "return", json_type_object);
    bool is_status = g_str_equal(command, "query-status");
    *running = is_status ? json_object_get_boolean(qmp_member(result, "running", json_type_boolean))
                         : g_str_equal(command, "cont");
    return result && (is_status || *running || g_str_equal(command, "stop"));
}

// Stands in for events that were lost while the daemon was away.
static void announce_present_state(Relay *relay)
{
    g_autoptr(json_object) reply = ask(relay, ASK_STATUS);
    bool running;
    if (shows_state("query-status", reply, &running) && running != relay->running)
        announce(relay, running ? "RESUME" : "STOP");
}

// QEMU announces a pause before it replies, and qprof tells its own pauses from the owner's by
// that. libvirt's events lag, so a reply is held back until they agree with it.
static void await_state(Relay *relay, bool running)
{
    int64_t deadline_ns = clock_now_ns() + EVENT_PATIENCE_NS;
    while (!relay->seen[running] && !relay->over && clock_now_ns() < deadline_ns)
        await_news(relay);
    if (!relay->seen[running] && !relay->over)
        announce_present_state(relay);
}

static json_object *carry_out(Relay *relay, const char *command, json_object *request)
{
    if (g_str_equal(command, "qmp_capabilities"))
        return wrap("return", json_object_new_object());
    relay->seen[relay->running] = true;
    relay->seen[!relay->running] = false;
    json_object *reply = ask(relay, json_object_to_json_string(request));
    bool running;
    if (shows_state(command, reply, &running))
        await_state(relay, running);
    return reply;
}

// Anything but a request is what a dying qprof left half sent, or the guard's line to end that.
static void serve_line(Relay *relay, const char *line)
{
    g_autoptr(json_object) request = json_tokener_parse(line);
    const char *command = qmp_member_text(request, "execute");
    if (!command)
        return;
    // libvirt numbers the requests itself.
    json_object *id = json_object_get(json_object_object_get(request, "id"));
    json_object_object_del(request, "id");
    g_autoptr(json_object) reply = carry_out(relay, command, request);
    json_object_object_del(reply, "id");
    if (id)
        json_object_object_add(reply, "id", id);
    send_message(relay, reply);
}

static void serve(Relay *relay)
{
    while (!relay->over) {
        const char *end = memchr(relay->input->str, '\n', relay->input->len);
        if (end) {
            g_autofree char *line = g_strndup(relay->input->str, end - relay->input->str);
            g_string_erase(relay->input, 0, end + 1 - relay->input->str);
            serve_line(relay, line);
        } else if (libvirt_monitor_is_connected(&relay->monitor)) {
            await_news(relay);
        } else {
            announce_present_state(relay);
        }
    }
}

// Returns QEMU's greeting.
static json_object *set_up(Relay *relay, GError **error)
{
    if (!libvirt_load(&relay->vir, error) || !libvirt_monitor_connect(&relay->monitor, error))
        return NULL;
    g_autoptr(json_object) version = libvirt_monitor_ask(&relay->monitor, ASK_VERSION, error);
    g_autoptr(json_object) status =
        version ? libvirt_monitor_ask(&relay->monitor, ASK_STATUS, error) : NULL;
    if (!status)
        return NULL;
    shows_state("query-status", status, &relay->running);
    if (relay->vir.EventAddHandle(relay->client, VIR_EVENT_HANDLE_READABLE, on_input, relay, NULL) <
            0 ||
        relay->vir.EventAddTimeout(TICK_MS, on_tick, relay, NULL) < 0) {
        error_set(error, ERROR_FAILED, "libvirt's client library cannot watch a socket");
        return NULL;
    }
    return wrap("QMP", wrap("version", json_object_get(json_object_object_get(version, "return"))));
}

// The relay starts with the greeting, or else sends the text of its error and ends.
static void run_relay(int client, void *domain)
{
    Relay relay = {.client = client, .input = g_string_new(NULL)};
    relay.monitor = (LibvirtMonitor){&relay.vir, domain, on_event, &relay};
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_object) greeting = set_up(&relay, &failure);
    if (greeting) {
        send_message(&relay, greeting);
        serve(&relay);
    } else {
        send_line(&relay, g_strdelimit(failure->message, "\n", ' '));
    }
    g_string_free(relay.input, true);
}

static bool await_greeting(Socket *socket, GError **error)
{
    if (!socket_await_input(socket, SOCKET_REPLY_TIMEOUT_MS))
        return error_set(error, ERROR_FAILED,
                         "libvirt does not answer. Check that `virsh list` does, and that the "
                         "domain is not being saved or migrated");
    char first = '\0';
    recv(socket->fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (first == '{')
        return true;
    g_autoptr(GString) text = socket_hear(socket, "\n", SOCKET_GREETING_TIMEOUT_MS);
    return error_set(error, ERROR_FAILED, "%s",
                     first ? g_strchomp(text->str) : "libvirt's client library has crashed");
}

Qmp *libvirt_relay_open(const LibvirtDomain *domain, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, ERROR_FAILED, "cannot make a socket: %s", g_strerror(errno));
        return NULL;
    }
    g_autoptr(Socket) socket = g_new(Socket, 1);
    *socket = (Socket){ends[0], g_strdup_printf("libvirt's domain %s", domain->name)};
    // Without "qprof" in its name, killing qprof by name spares it, as it does the guard.
    bool started = detached_start("libvirt-relay", ends[1], run_relay, (void *)domain) ||
                   error_set(error, ERROR_FAILED, "the process that talks to it cannot start: %s",
                             g_strerror(errno));
    close(ends[1]);
    if (started && await_greeting(socket, error))
        return qmp_open_socket(g_steal_pointer(&socket), SOCKET_GREETING_TIMEOUT_MS, error);
    g_prefix_error(error, "QEMU %d is libvirt's domain %s, but ", domain->qemu.pid, domain->name);
    return NULL;
}
