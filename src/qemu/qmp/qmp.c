#include "qemu/qmp/qmp.h"

#include "base/clock.h"
#include "qemu/qmp/qmp_greeting.h"

#define MAX_MESSAGE_BYTES (16u << 20)
#define RECEIVE_BYTES 16384
#define MAX_RECEIVES_PER_POLL 256
// QEMU 10.0 can deadlock on its way out if a command arrives just then.
#define SHUTDOWN_PATIENCE_NS NS_PER_SECOND

struct Qmp {
    Socket *socket;
    char *version;
    QmpState state;
    GError *failure; // once set, the connection is out of step for good
    int reply_timeout_ms;

    GString *output;
    GString *input;
    size_t input_start;    // of the first message that has not been taken
    size_t input_searched; // no message ends between input_start and this
    json_tokener *tokener;

    unsigned awaited; // commands whose replies have yet to come
    unsigned dropped; // how many of the first of those nobody wants
};

json_object *qmp_member(json_object *object, const char *key, json_type type)
{
    json_object *member = json_object_object_get(object, key);
    return json_object_is_type(member, type) ? member : NULL;
}

const char *qmp_member_text(json_object *object, const char *key)
{
    return json_object_get_string(qmp_member(object, key, json_type_string));
}

static bool report_failure(const Qmp *qmp, GError **error)
{
    g_propagate_error(error, g_error_copy(qmp->failure));
    return false;
}

static void fail_as_nonsense(Qmp *qmp)
{
    error_set(&qmp->failure, ERROR_FAILED,
              "%s sent something that is not QMP. Check that it is QEMU's -qmp socket",
              qmp->socket->name);
}

static void fail_as_stalled(Qmp *qmp)
{
    qmp->state.stalled = true;
    error_set(&qmp->failure, ERROR_FAILED,
              "QEMU does not answer on %s. Check that it is not suspended or stuck",
              qmp->socket->name);
}

static void note_event(Qmp *qmp, const char *name)
{
    if (g_str_equal(name, "STOP")) {
        qmp->state.running = false;
        qmp->state.stops++;
    } else if (g_str_equal(name, "RESUME")) {
        qmp->state.running = true;
        qmp->state.shut_down = false;
        qmp->state.resumes++;
    } else if (g_str_equal(name, "SUSPEND")) {
        qmp->state.running = false;
    } else if (g_str_equal(name, "WAKEUP")) {
        qmp->state.running = true;
    } else if (g_str_equal(name, "RESET")) {
        qmp->state.resets++;
        qmp->state.shut_down = false;
    } else if (g_str_equal(name, "SHUTDOWN")) {
        qmp->state.shut_down = true;
    }
}

// Every pause brings these two, so they are spared the parser.
static const char *pause_event_name(const char *text)
{
    if (!g_str_has_prefix(text, "{\"timestamp\""))
        return NULL;
    if (g_str_has_suffix(text, "}, \"event\": \"STOP\"}\r"))
        return "STOP";
    return g_str_has_suffix(text, "}, \"event\": \"RESUME\"}\r") ? "RESUME" : NULL;
}

// The next whole message in the input, valid until more is received; or NULL.
static const char *take_text(Qmp *qmp)
{
    char *start = qmp->input->str + qmp->input_start;
    char *limit = qmp->input->str + qmp->input->len;
    // -qmp-pretty spreads a message over lines, and only its outermost braces are not indented.
    bool pretty = g_str_has_prefix(start, "{\r\n");
    char *end = qmp->input->str + qmp->input_searched;
    while ((end = memchr(end, '\n', (size_t)(limit - end)))) {
        if (!pretty || (end - start > 3 && memcmp(end - 3, "\n}\r", 3) == 0)) {
            *end = '\0';
            qmp->input_start = qmp->input_searched = (size_t)(end + 1 - qmp->input->str);
            return start;
        }
        end++;
    }
    qmp->input_searched = qmp->input->len;
    return NULL;
}

// Works through the input up to the first message that is neither an event nor dropped.
static json_object *take_message(Qmp *qmp)
{
    const char *text;
    while (!qmp->failure && (text = take_text(qmp))) {
        const char *event = pause_event_name(text);
        if (event) {
            note_event(qmp, event);
            continue;
        }
        json_tokener_reset(qmp->tokener);
        g_autoptr(json_object) message = json_tokener_parse_ex(qmp->tokener, text, -1);
        if (!json_object_is_type(message, json_type_object)) {
            fail_as_nonsense(qmp);
        } else if ((event = qmp_member_text(message, "event"))) {
            note_event(qmp, event);
        } else {
            qmp->awaited -= qmp->awaited > 0;
            if (qmp->dropped == 0)
                return g_steal_pointer(&message);
            qmp->dropped--;
        }
    }
    return NULL;
}

// Returns how many bytes came.
static size_t receive(Qmp *qmp, int timeout_ms)
{
    if (qmp->failure)
        return 0;
    g_string_erase(qmp->input, 0, (gssize)qmp->input_start);
    qmp->input_searched -= qmp->input_start;
    qmp->input_start = 0;

    size_t held = qmp->input->len;
    if (held > MAX_MESSAGE_BYTES) {
        error_set(&qmp->failure, ERROR_FAILED,
                  "%s sent over 16 MiB as one message, which is not QMP. Check that it is QEMU's "
                  "-qmp socket",
                  qmp->socket->name);
        return 0;
    }
    g_string_set_size(qmp->input, held + RECEIVE_BYTES);
    ssize_t count = socket_receive(qmp->socket, qmp->input->str + held, RECEIVE_BYTES, timeout_ms,
                                   &qmp->failure);
    size_t added = count > 0 ? (size_t)count : 0;
    g_string_truncate(qmp->input, held + added);
    return added;
}

// The budget is shared by all waits, so that a trickle of bytes or events is a time-out too.
static json_object *await_message(Qmp *qmp, int64_t *budget_ns)
{
    const int slice_ms = 100;
    while (!qmp->failure) {
        int64_t start_ns = clock_now_ns();
        json_object *message = *budget_ns > 0 ? take_message(qmp) : NULL;
        if (qmp->state.shut_down)
            *budget_ns = MIN(*budget_ns, SHUTDOWN_PATIENCE_NS);
        if (!message && *budget_ns > 0)
            receive(qmp, slice_ms);
        else if (!message && qmp->state.shut_down)
            error_set(&qmp->failure, ERROR_GUEST_ENDED, "the guest has shut down");
        else if (!message)
            fail_as_stalled(qmp);
        int64_t spent_ns = clock_now_ns() - start_ns;
        *budget_ns -= MIN(spent_ns, slice_ms * NS_PER_MS);
        if (message)
            return message;
    }
    return NULL;
}

void qmp_queue(Qmp *qmp, const char *command, json_object *arguments)
{
    // No spaces and no id, since QEMU reads a byte at a time.
    g_string_append_printf(qmp->output, "{\"execute\":\"%s\"", command);
    if (arguments) {
        g_string_append(qmp->output, ",\"arguments\":");
        g_string_append(qmp->output,
                        json_object_to_json_string_ext(
                            arguments, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
        json_object_put(arguments);
    }
    g_string_append(qmp->output, "}\n");
    qmp->awaited++;
}

void qmp_queue_hmp(Qmp *qmp, int cpu, const char *line)
{
    json_object *arguments = json_object_new_object();
    json_object_object_add(arguments, "command-line", json_object_new_string(line));
    if (cpu != QMP_ANY_CPU)
        json_object_object_add(arguments, "cpu-index", json_object_new_int(cpu));
    qmp_queue(qmp, "human-monitor-command", arguments);
}

bool qmp_flush(Qmp *qmp, GError **error)
{
    if (!qmp->failure && qmp->output->len > 0)
        socket_send(qmp->socket, qmp->output->str, qmp->output->len, &qmp->failure);
    g_string_truncate(qmp->output, 0);
    return !qmp->failure || report_failure(qmp, error);
}

json_object *qmp_result(Qmp *qmp, GError **error)
{
    if (!qmp_flush(qmp, error))
        return NULL;
    int64_t budget_ns = qmp->reply_timeout_ms * NS_PER_MS;
    g_autoptr(json_object) reply = await_message(qmp, &budget_ns);
    json_object *result = json_object_object_get(reply, "return");
    if (result)
        return json_object_get(result);

    const char *refusal = qmp_member_text(qmp_member(reply, "error", json_type_object), "desc");
    if (refusal && g_str_has_prefix(refusal, "The command human-monitor-command")) {
        error_set(error, ERROR_UNAVAILABLE,
                  "this QEMU was built without its human monitor (HMP), which qprof needs; use one "
                  "that has it");
        return NULL;
    }
    if (refusal) {
        error_set(error, ERROR_UNAVAILABLE, "QEMU refused a command: %s", refusal);
        return NULL;
    }
    if (reply)
        fail_as_nonsense(qmp);
    report_failure(qmp, error);
    return NULL;
}

char *qmp_result_text(Qmp *qmp, GError **error)
{
    g_autoptr(json_object) result = qmp_result(qmp, error);
    if (json_object_is_type(result, json_type_string))
        return g_strdup(json_object_get_string(result));
    if (result) {
        fail_as_nonsense(qmp);
        report_failure(qmp, error);
    }
    return NULL;
}

bool qmp_result_stop(Qmp *qmp, bool *paused_by_us, GError **error)
{
    // QEMU announces a real stop just before it replies; older STOP events precede older replies.
    g_autoptr(json_object) result = NULL;
    unsigned dropped = qmp->dropped;
    for (qmp->dropped = 0; dropped > 0; dropped--)
        json_object_put(qmp_result(qmp, NULL));
    uint32_t stops = qmp->state.stops;
    result = qmp_result(qmp, error);
    *paused_by_us = qmp->state.stops != stops;
    if (!result ||
        (json_object_is_type(result, json_type_object) && json_object_object_length(result) == 0))
        return result != NULL;
    // This is another command's result, so the stop may be yet to come.
    fail_as_nonsense(qmp);
    return report_failure(qmp, error);
}

json_object *qmp_execute(Qmp *qmp, const char *command, json_object *arguments, GError **error)
{
    qmp_queue(qmp, command, arguments);
    return qmp_result(qmp, error);
}

char *qmp_hmp(Qmp *qmp, int cpu, const char *line, GError **error)
{
    qmp_queue_hmp(qmp, cpu, line);
    return qmp_result_text(qmp, error);
}

void qmp_drop_results(Qmp *qmp)
{
    qmp->dropped = qmp->awaited;
}

static void take_events(Qmp *qmp)
{
    g_autoptr(json_object) unasked = take_message(qmp);
    if (unasked)
        fail_as_nonsense(qmp);
}

QmpState qmp_poll(Qmp *qmp)
{
    take_events(qmp);
    size_t count = RECEIVE_BYTES;
    for (int i = 0; i < MAX_RECEIVES_PER_POLL && count == RECEIVE_BYTES; i++) {
        count = receive(qmp, 0);
        take_events(qmp);
    }
    return qmp_state(qmp);
}

QmpState qmp_state(const Qmp *qmp)
{
    QmpState state = qmp->state;
    state.gone = qmp->failure != NULL;
    return state;
}

const GError *qmp_failure(const Qmp *qmp)
{
    return qmp->failure;
}

static bool read_greeting(Qmp *qmp, int timeout_ms, GError **error)
{
    if (!qmp_greeting_await(qmp->socket, timeout_ms, qmp->input, error))
        return false;
    int64_t budget_ns = timeout_ms * NS_PER_MS;
    g_autoptr(json_object) greeting = await_message(qmp, &budget_ns);
    json_object *version = greeting;
    for (const char *const *key = (const char *const[]){"QMP", "version", "qemu", NULL}; *key;
         key++)
        version = qmp_member(version, *key, json_type_object);
    if (!version)
        return qmp_greeting_refuse(qmp->socket->name, "some other service", error);
    qmp->version =
        g_strdup_printf("%d.%d.%d", json_object_get_int(json_object_object_get(version, "major")),
                        json_object_get_int(json_object_object_get(version, "minor")),
                        json_object_get_int(json_object_object_get(version, "micro")));
    return qmp_greeting_check(qmp->socket, greeting, qmp->version, error);
}

static bool negotiate(Qmp *qmp, GError **error)
{
    // The id sets the reply apart from QEMU's complaints about the probe for a gdbstub, and from
    // replies that were still due to the socket's last client.
    g_string_append(qmp->output, "\n{\"execute\":\"qmp_capabilities\",\"id\":\"qprof\"}\n");
    if (!qmp_flush(qmp, error))
        return false;
    int64_t budget_ns = qmp->reply_timeout_ms * NS_PER_MS;
    for (;;) {
        g_autoptr(json_object) reply = await_message(qmp, &budget_ns);
        if (!reply)
            return report_failure(qmp, error);
        if (g_strcmp0(qmp_member_text(reply, "id"), "qprof") == 0)
            return true;
    }
}

static bool read_status(Qmp *qmp, GError **error)
{
    g_autoptr(json_object) status = qmp_execute(qmp, "query-status", NULL, error);
    if (!status)
        return false;
    qmp->state.running = json_object_get_boolean(qmp_member(status, "running", json_type_boolean));
    qmp->state.shut_down = g_strcmp0(qmp_member_text(status, "status"), "shutdown") == 0;
    return true;
}

Qmp *qmp_open(const char *address, int greeting_timeout_ms, GError **error)
{
    Socket *socket = socket_connect(address, NULL, NULL, error);
    return socket ? qmp_open_socket(socket, greeting_timeout_ms, error) : NULL;
}

Qmp *qmp_open_socket(Socket *socket, int greeting_timeout_ms, GError **error)
{
    g_autoptr(Qmp) qmp = g_new(Qmp, 1);
    *qmp = (Qmp){
        .socket = socket,
        // QEMU may greet while it is still building the machine.
        .reply_timeout_ms = MAX(greeting_timeout_ms, SOCKET_REPLY_TIMEOUT_MS),
        .output = g_string_new(NULL),
        .input = g_string_new(NULL),
        .tokener = json_tokener_new(),
    };
    if (!read_greeting(qmp, greeting_timeout_ms, error) || !negotiate(qmp, error) ||
        !read_status(qmp, error))
        return NULL;
    qmp->reply_timeout_ms = SOCKET_REPLY_TIMEOUT_MS;
    return g_steal_pointer(&qmp);
}

void qmp_close(Qmp *qmp)
{
    if (!qmp)
        return;
    socket_close(qmp->socket);
    json_tokener_free(qmp->tokener);
    g_string_free(qmp->output, true);
    g_string_free(qmp->input, true);
    g_clear_error(&qmp->failure);
    g_free(qmp->version);
    g_free(qmp);
}

const Socket *qmp_socket(const Qmp *qmp)
{
    return qmp->socket;
}

const char *qmp_version(const Qmp *qmp)
{
    return qmp->version;
}

json_object *qmp_get_property(Qmp *qmp, const char *path, const char *property)
{
    json_object *arguments = json_object_new_object();
    json_object_object_add(arguments, "path", json_object_new_string(path));
    json_object_object_add(arguments, "property", json_object_new_string(property));
    return qmp_execute(qmp, "qom-get", arguments, NULL);
}
