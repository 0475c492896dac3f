// The plugin's other entry point, for a QEMU that cannot load plugins and has it in LD_PRELOAD.
//
// That variable also reaches wrapper scripts and QEMU's helpers, and -daemonize would leave an
// early thread behind. So nothing starts until the process makes a virtual machine. When the file
// is loaded as a plugin, the C library's ioctl() comes first, and this one is never called.
#include <errno.h>
#include <linux/kvm.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "server.h"

__attribute__((visibility("default"))) int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    int result = (int)syscall(SYS_ioctl, fd, request, argument);
    if ((uint32_t)request == KVM_CREATE_VM && result >= 0 && !server_start_for_kvm())
        fprintf(stderr, "qprof's plugin is off: %s\n", strerror(errno));
    return result;
}
