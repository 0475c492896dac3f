#include "host/socket_address.h"

#include "base/option_list.h"
#include "host/file_walk.h"

#define DEFAULT_HOST "localhost"

void socket_address_clear(SocketAddress *address)
{
    g_free(address->path);
    g_free(address->host);
    g_free(address->port);
    *address = (SocketAddress){0};
}

static bool set_host_and_port(SocketAddress *address, const char *host, const char *port)
{
    if (!port || !g_ascii_string_to_unsigned(port, 10, 1, G_MAXUINT16, NULL, NULL))
        return false;
    if (!host || !*host)
        host = DEFAULT_HOST;
    bool bracketed = host[0] == '[' && g_str_has_suffix(host, "]");
    address->host = bracketed ? g_strndup(host + 1, strlen(host) - 2) : g_strdup(host);
    address->port = g_strdup(port);
    return true;
}

static bool parse_tcp(const char *list, SocketAddress *address)
{
    g_autofree char *host = g_strndup(list, strcspn(list, ","));
    char *colon = strrchr(host, ':');
    if (!colon)
        return set_host_and_port(address, NULL, host);
    *colon = '\0';
    return set_host_and_port(address, host, colon + 1);
}

static bool parse_chardev(const char *list, SocketAddress *address)
{
    address->path = option_list_get(list, "path");
    if (address->path) {
        address->abstract = option_list_is_on(list, "abstract", false);
        address->tight = option_list_is_on(list, "tight", true);
        return *address->path != '\0';
    }
    g_autofree char *host = option_list_get(list, "host");
    g_autofree char *port = option_list_get(list, "port");
    return set_host_and_port(address, host, port);
}

static bool parse(const char *text, SocketAddress *address)
{
    if (g_str_has_prefix(text, "unix:")) {
        const char *rest = text + strlen("unix:");
        g_autofree char *list =
            g_strconcat(g_str_has_prefix(rest, "path=") ? "" : "path=", rest, NULL);
        return parse_chardev(list, address);
    }
    if (g_str_has_prefix(text, "tcp:"))
        return parse_tcp(text + strlen("tcp:"), address);
    if (g_str_has_prefix(text, "socket,"))
        return parse_chardev(text, address);

    bool like_tcp = strchr(text, ':') || text[strspn(text, "0123456789")] == '\0';
    if (like_tcp && !strchr(text, '/') && !g_file_test(text, G_FILE_TEST_EXISTS))
        return parse_tcp(text, address);
    address->path = g_strdup(text);
    return true;
}

bool socket_address_parse(const char *text, SocketAddress *address, GError **error)
{
    *address = (SocketAddress){0};
    if (parse(text, address))
        return true;
    socket_address_clear(address);
    return error_set(error, ERROR_USAGE,
                     "'%s' is not a socket address. Give a path, HOST:PORT, :PORT, unix:PATH or "
                     "tcp:HOST:PORT, with a port from 1 to 65535",
                     text);
}

char *socket_address_text(const SocketAddress *address)
{
    if (!address->path) {
        bool ipv6 = strchr(address->host, ':') != NULL;
        return g_strconcat(ipv6 ? "tcp:[" : "tcp:", address->host, ipv6 ? "]:" : ":", address->port,
                           NULL);
    }
    g_autofree char *path = option_list_escape(address->path);
    if (address->abstract)
        return g_strdup_printf("unix:%s,abstract=on,tight=%s", path, address->tight ? "on" : "off");
    return g_strconcat("unix:", path, NULL);
}

// Whether a socket that listens on one of the hosts is reached through the other.
static bool same_host(const char *first, const char *second)
{
    static const char *const local[] = {DEFAULT_HOST, "127.0.0.1", "::1", "0.0.0.0", "::", NULL};
    return g_str_equal(first, second) ||
           (g_strv_contains(local, first) && g_strv_contains(local, second));
}

bool socket_address_same(const char *first, const char *second)
{
    g_auto(SocketAddress) a = {0};
    g_auto(SocketAddress) b = {0};
    if (!socket_address_parse(first, &a, NULL) || !socket_address_parse(second, &b, NULL))
        return false;
    if (a.host && b.host)
        return g_strcmp0(a.port, b.port) == 0 && same_host(a.host, b.host);
    if (!a.path || !b.path)
        return false;
    if (a.abstract || b.abstract)
        return a.abstract == b.abstract && g_str_equal(a.path, b.path);
    return file_is_same(a.path, b.path);
}
