// Gives qprof's plugin to the QEMU that this process is about to become, if it can take it.
#pragma once

#include <glib.h>

// Adds to the flags, or under KVM to this process's environment. Returns NULL, or why it did not,
// as a clause, which the caller frees. A plugin that QEMU refuses would keep the guest from
// starting, so this first tries it without a guest.
char *plugin_probe_and_add(char **qemu_arguments, const char *plugin_path, GStrvBuilder *flags);
