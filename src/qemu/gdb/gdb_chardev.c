#include "qemu/gdb/gdb_chardev.h"

#include <string.h>

#include "host/process.h"

#define UNCONNECTED "disconnected:"
#define LISTENER ",server"
// The label of a stub's own device, and the file name of the monitor that every stub brings.
#define STUB_NAME "gdb"

static const char *text_of(json_object *device, const char *key)
{
    const char *text = qmp_member_text(device, key);
    return text ? text : "";
}

// Whether a word of the command line gives the device to a stub, or else to anything other.
static bool is_assigned(char **arguments, const char *label, bool to_stub)
{
    g_autofree char *escaped = g_regex_escape_string(label, -1);
    g_autofree char *pattern = g_strdup_printf("chardev\\d?\"?[=:] ?\"?%s([,\"]|$)", escaped);
    for (size_t i = 1; arguments && arguments[0] && arguments[i]; i++) {
        bool for_stub = g_str_has_suffix(arguments[i - 1], "-gdb");
        if (for_stub == to_stub && g_regex_match_simple(pattern, arguments[i], 0, 0))
            return true;
    }
    return false;
}

static bool is_unexplained(json_object *device, char **arguments)
{
    const char *label = text_of(device, "label");
    return json_object_get_boolean(qmp_member(device, "frontend-open", json_type_boolean)) &&
           !g_regex_match_simple("^(#.*|debugcon|(serial|parallel|compat_monitor)\\d+(-base)?)$",
                                 label, 0, 0) &&
           !is_assigned(arguments, label, false);
}

static char *place_of(json_object *device)
{
    const char *name = text_of(device, "filename");
    if (g_str_has_prefix(name, UNCONNECTED))
        name += strlen(UNCONNECTED);
    const char *end = g_strrstr(name, LISTENER);
    return g_strndup(name, end ? (size_t)(end - name) : strlen(name));
}

GdbChardev gdb_chardev_find(json_object *devices, char **arguments, char **place)
{
    json_object *labelled = NULL;
    json_object *assigned = NULL;
    json_object *unexplained = NULL;
    bool ever_started = false;
    bool listed = json_object_is_type(devices, json_type_array);
    for (size_t i = 0; listed && i < json_object_array_length(devices); i++) {
        json_object *device = json_object_array_get_idx(devices, i);
        if (strcmp(text_of(device, "filename"), STUB_NAME) == 0)
            ever_started = true;
        else if (strcmp(text_of(device, "label"), STUB_NAME) == 0)
            labelled = device;
        else if (is_assigned(arguments, text_of(device, "label"), true))
            assigned = device;
        else if (is_unexplained(device, arguments))
            unexplained = device;
    }
    json_object *stub = labelled ? labelled : assigned;
    if (!stub && !(ever_started && unexplained))
        return GDB_CHARDEV_NONE;
    *place = place_of(stub ? stub : unexplained);
    if (!stub)
        return GDB_CHARDEV_DOUBTFUL;
    const char *name = text_of(stub, "filename");
    return g_str_has_prefix(name, UNCONNECTED) && strstr(name, LISTENER) ? GDB_CHARDEV_LISTENING
                                                                         : GDB_CHARDEV_BUSY;
}

static char *tcp_address(const char *host_and_port)
{
    const char *port = strrchr(host_and_port, ':');
    if (!port)
        return NULL;
    g_autofree char *host = g_strndup(host_and_port, (size_t)(port - host_and_port));
    g_strstrip(g_strdelimit(host, "[]", ' '));
    if (!host[0] || strcmp(host, "0.0.0.0") == 0)
        return g_strconcat("127.0.0.1", port, NULL);
    if (strchr(host, ':'))
        return g_strconcat("[", strcmp(host, "::") == 0 ? "::1" : host, "]", port, NULL);
    return g_strconcat(host, port, NULL);
}

char *gdb_chardev_address(const char *place, pid_t pid)
{
    if (pid <= 0)
        return NULL;
    // On another network, the same address would be someone else's socket.
    if (g_str_has_prefix(place, "tcp:"))
        return process_shares_network(pid) ? tcp_address(place + strlen("tcp:")) : NULL;
    if (!g_str_has_prefix(place, "unix:"))
        return NULL;
    return process_reach_path(pid, place + strlen("unix:"));
}
