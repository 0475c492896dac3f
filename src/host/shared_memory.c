#include "host/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

bool shared_memory_create(SharedMemory *memory, size_t size, GError **error)
{
    int fd = memfd_create("qprof", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *data = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (data == MAP_FAILED) {
        error_set(error, ERROR_FAILED,
                  "cannot reserve %zu MiB of address space: %s; raise `ulimit -v` and `ulimit -f`",
                  size >> 20, g_strerror(errno));
        if (fd >= 0)
            close(fd);
        return false;
    }
    *memory = (SharedMemory){data, size, fd};
    return true;
}

void shared_memory_clear(SharedMemory *memory)
{
    if (memory->data) {
        munmap(memory->data, memory->size);
        close(memory->fd);
    }
    *memory = (SharedMemory){0};
}
