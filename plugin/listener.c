#include "listener.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "api/qemu_api.h"
#include "base/clock.h"
#include "channel/channel.h"
#include "host/local_link.h"

#define ACCEPT_AGAIN_NS (2 * NS_PER_MS)
#define OPENING_PATIENCE_SECONDS 5

bool listener_open(Listener *listener, bool for_marks, unsigned max_cpus)
{
    *listener = (Listener){local_link_new(), max_cpus};
    ChannelName name = channel_name(getpid(), for_marks);
    return listener->listener >= 0 && local_link_listen(listener->listener, name.text);
}

// Returns the client, or -1 if it was turned away.
static int greet(const Listener *listener, ChannelAnswer answer, pid_t *pid)
{
    int client = accept4(listener->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0) {
        // Out of descriptors, the same client would wake us at once.
        clock_sleep_until(clock_now_ns() + ACCEPT_AGAIN_NS);
        return -1;
    }
    uid_t user;
    ChannelHello hello = {CHANNEL_VERSION, answer, qemu.api, listener->max_cpus, QPROF_VERSION};
    if (!local_link_peer(client, pid, &user) || (user != geteuid() && user != 0) ||
        send(client, &hello, sizeof hello, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof hello ||
        answer != CHANNEL_READY) {
        close(client);
        return -1;
    }
    return client;
}

static void receive_descriptors(Client *client)
{
    struct timeval patience = {.tv_sec = OPENING_PATIENCE_SECONDS};
    setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    local_link_receive(client->socket, &client->request, client->fds, G_N_ELEMENTS(client->fds));
}

Client listener_admit(const Listener *listener)
{
    Client client = {listener, -1, .fds = {-1, -1}};
    while (client.socket < 0)
        client.socket = greet(listener, CHANNEL_READY, &client.pid);
    receive_descriptors(&client);
    return client;
}

void listener_dismiss(const Client *client)
{
    for (size_t i = 0; i < G_N_ELEMENTS(client->fds); i++) {
        if (client->fds[i] >= 0)
            close(client->fds[i]);
    }
    close(client->socket);
}

bool listener_listen(const Client *client, int64_t timeout_ns)
{
    struct pollfd watched[] = {{client->socket, POLLIN}, {client->listener->listener, POLLIN}};
    struct timespec timeout = clock_timespec(timeout_ns);
    char byte;
    if (ppoll(watched, G_N_ELEMENTS(watched), timeout_ns < 0 ? NULL : &timeout, NULL) <= 0)
        return true;
    if (watched[0].revents)
        return recv(client->socket, &byte, 1, MSG_DONTWAIT) == 1;
    greet(client->listener, CHANNEL_IN_USE, &(pid_t){0});
    return true;
}
