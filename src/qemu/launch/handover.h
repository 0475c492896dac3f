// How a QEMU comes under qprof's control as it starts. qprof and the process that is about to
// become QEMU meet in the private folder.
#pragma once

#include "base/error.h"
#include "host/process.h"

// What is known of the QEMU that took up the offer.
typedef struct {
    Process qemu;        // with -daemonize, only its first process
    bool wants_to_wait;  // its own command line says -S
    char *plugin_absent; // why it was not given the plugin, or NULL
} Handover;

void handover_clear(Handover *handover);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Handover, handover_clear)

// For qprof. `plugin_path` may be NULL. The offer stands until it is withdrawn, so that a script
// may try again when its first QEMU fails to start.
bool handover_offer(const char *folder, const char *plugin_path, GError **error);
void handover_withdraw(const char *folder);

// False while no QEMU has taken up the offer.
bool handover_read(const char *folder, Handover *handover);

// Where that QEMU listens. The caller frees it.
char *handover_socket(const char *folder);

// Replaces this process with QEMU, and gives it qprof's flags if it runs a guest and the offer is
// open. Returns only if that fails.
bool handover_exec(const char *folder, char **arguments, GError **error);
