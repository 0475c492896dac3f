// Decides whether a QEMU that is about to start can be given qprof's plugin.
#pragma once

// NULL if it can; else why not, as a clause, which the caller frees. A plugin that QEMU refuses
// would keep the guest from starting, so this tries it first on an empty machine.
char *plugin_probe_obstacle(char **qemu_arguments, const char *plugin_path);
