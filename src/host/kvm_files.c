#include "host/kvm_files.h"

#include <errno.h>
#include <linux/kvm.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/compare.h"
#include "host/self.h"

typedef struct {
    uint64_t id;
    int fd;
} VcpuFile;

// KVM cannot destroy a vCPU, so QEMU keeps an unplugged one's file open, but not mapped. The plugin
// may still have the file's first page mapped; QEMU maps the pages after that too.
static bool is_mapped_by_qemu(const char *maps, const char *file)
{
    g_autofree char *line_end = g_strconcat(file, "\n", NULL);
    for (const char *at = maps; (at = strstr(at, line_end)); at++) {
        const char *before = memrchr(maps, '\n', (size_t)(at - maps));
        char *dash;
        uint64_t start = g_ascii_strtoull(before ? before + 1 : maps, &dash, 16);
        if (g_ascii_strtoull(dash + 1, NULL, 16) - start > (uint64_t)getpagesize())
            return true;
    }
    return false;
}

GArray *kvm_files_list(pid_t pid, GError **error)
{
    g_autofree char *maps_path = g_strdup_printf("/proc/%d/maps", pid);
    g_autofree char *fds_path = g_strdup_printf("/proc/%d/fd", pid);
    g_autofree char *maps = NULL;
    g_autoptr(GDir) folder =
        g_file_get_contents(maps_path, &maps, NULL, NULL) ? g_dir_open(fds_path, 0, NULL) : NULL;
    if (!folder) {
        error_set(error, ERROR_UNAVAILABLE,
                  "it may not look into QEMU's process; run qprof as root, or as QEMU's user");
        return NULL;
    }
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(VcpuFile));
    for (const char *name; (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(fds_path, name, NULL);
        g_autofree char *target = g_file_read_link(path, NULL);
        if (!target || !g_str_has_prefix(target, KVM_VCPU_FILE))
            continue;
        VcpuFile file = {g_ascii_strtoull(target + strlen(KVM_VCPU_FILE), NULL, 10),
                         (int)g_ascii_strtoll(name, NULL, 10)};
        if (is_mapped_by_qemu(maps, target))
            g_array_append_val(files, file);
    }
    g_array_sort(files, compare_leading_u64);
    GArray *fds = g_array_new(false, false, sizeof(int));
    for (guint i = 0; i < files->len; i++)
        g_array_append_val(fds, g_array_index(files, VcpuFile, i).fd);
    return fds;
}

// A mapping of our own stays valid whatever QEMU does with its, so no write can go astray.
void *kvm_files_map_run(pid_t pid, int fd, GError **error)
{
    int process = (int)syscall(SYS_pidfd_open, pid, 0);
    int own = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
    void *run =
        own < 0 ? MAP_FAILED
                : mmap(NULL, sizeof(struct kvm_run), PROT_READ | PROT_WRITE, MAP_SHARED, own, 0);
    int cause = errno;
    if (own >= 0)
        close(own);
    if (process >= 0)
        close(process);
    if (run != MAP_FAILED)
        return run;
    error_set(error, ERROR_UNAVAILABLE, "it cannot share a vCPU's file with QEMU (%s); %s",
              g_strerror(cause),
              cause == ENOSYS ? "that needs Linux 5.6 or later"
                              : "run qprof as root, or as QEMU's user with `sysctl "
                                "kernel.yama.ptrace_scope=0`");
    return NULL;
}

void kvm_files_unmap_run(void *run)
{
    munmap(run, sizeof(struct kvm_run));
}
