// The plugin's entry point. Whatever goes wrong here, QEMU starts all the same.
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "api/qemu_api.h"
#include "counting.h"
#include "flat_sampling.h"
#include "journaling.h"
#include "marks.h"
#include "sampling.h"
#include "server.h"
#include "shadowing.h"
#include "tracing.h"
#include "vcpu.h"

#define NEWEST_API 7

__attribute__((visibility("default"))) int qemu_plugin_install(uint64_t id, const QemuInfo *info,
                                                               int argc, char **argv);

static const char *install(uint64_t id, const QemuInfo *info)
{
    if (!info->whole_system)
        return "it serves qemu-system-*, and not QEMU's user mode";
    const Arch *arch = arch_for_target(info->target);
    if (info->api > NEWEST_API || !qemu_api_load(id, info))
        return "this QEMU's plugin API is not supported; try a newer qprof";
    if (info->max_cpus > CHANNEL_MAX_CPUS)
        return "the guest may have more than " G_STRINGIFY(CHANNEL_MAX_CPUS) " vCPUs";
    unsigned max_cpus = MAX(info->max_cpus, 1);
    if (!marks_install())
        return strerror(errno);
    qemu_api_hook(&(QemuHooks){.exit = server_stop});
    vcpus_install(max_cpus);
    if (qemu.api >= CHANNEL_SAMPLING_API)
        sampling_install(arch);
    flat_sampling_install(arch);
    counting_install(arch, max_cpus);
    shadowing_install(arch, max_cpus);
    tracing_install();
    journaling_install();
    return server_start(max_cpus) ? NULL : strerror(errno);
}

int qemu_plugin_install(uint64_t id, const QemuInfo *info, int argc, char **argv)
{
    // qprof asks this of a QEMU before it trusts a guest's start to the plugin.
    if (argc > 0 && strcmp(argv[0], "probe=on") == 0) {
        dprintf(STDOUT_FILENO, "qprof plugin API %d\n", info->api);
        _exit(0);
    }
    const char *problem = install(id, info);
    if (problem)
        fprintf(stderr, "qprof's plugin is off: %s\n", problem);
    return 0;
}
