// Finds the plugin, on disk and inside a running QEMU.
#pragma once

#include "channel/channel.h"
#include "qemu/guest.h"

// The plugin's file: beside this program in a build folder, or where it was installed.
// NULL, with an error, if it is in neither. The caller frees it.
char *plugin_link_path(GError **error);

typedef enum {
    TO_SAMPLE,
    TO_SAMPLE_SHADOW,
    TO_COUNT, // which every plugin API can, also with vCPUs in one thread
    TO_TRACE,
    TO_MARK,
    UNDER_KVM, // for the signal handler of channel/kvm_channel.h
} Purpose;

// Returns a socket whose plugin can serve that purpose, or -1 with ERROR_UNAVAILABLE saying why
// not.
int plugin_link_open(const Guest *guest, Purpose purpose, ChannelHello *hello, GError **error);

// Likewise for function marks. *in_use tells that another qprof has them.
int plugin_link_open_for_marks(const Guest *guest, bool *in_use, GError **error);

// Whether it could sample this guest, had QEMU been started with it.
bool plugin_link_may_sample(const Guest *guest, GError **error);

// Hands over the shared memory, and waits until the plugin has taken it. Waking an inactive
// plugin may pause the guest for a moment.
// Unless NULL, *memory_fd gets the descriptor of QEMU's memory if the plugin sends one.
bool plugin_link_share(Guest *guest, int link, int code_cache_fd, int channel_fd, int *memory_fd,
                       GError **error);

// Tells the plugin what is new of the guest. *ram_serial is that of the map which it has.
void plugin_link_publish(const Guest *guest, const TaskQuery *tasks, Channel *channel,
                         uint32_t *ram_serial);

// Fails if the plugin has met a problem after which its results are incomplete.
bool plugin_link_check(const Channel *channel, GError **error);
