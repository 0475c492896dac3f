#include "host/memory_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

int memory_file_create(const char *label)
{
    return memfd_create(label, MFD_CLOEXEC);
}

bool memory_file_is_sealed(int fd, size_t size)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
           (size_t)status.st_size == size;
}

void *memory_file_map(int fd, size_t size)
{
    if (!memory_file_is_sealed(fd, size))
        return NULL;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size, MADV_DONTDUMP);
    return data;
}

bool memory_file_move_mapping(void *from, void *to, size_t size)
{
    return mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) != MAP_FAILED;
}
