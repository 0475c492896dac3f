#include "sampler/direct/cpu_reader.h"

#include <errno.h>

#include "host/process_memory.h"

void cpu_reader_read(const CpuReader *reader, const CpuPlace *place, CpuCopy *copy)
{
    uint8_t bytes[CPU_FINDER_MAX_BYTES];
    bool read =
        process_memory_gather(reader->qemu, place->ranges, place->range_count, bytes, place->bytes);
    copy->error = read ? 0 : errno;
    copy->doubted = false;
    copy->decoded =
        read && cpu_layout_decode(reader->layout, bytes, host_ram_fresh(reader->ram, place->index),
                                  &copy->state, &copy->doubted);
}
