#include "guest_ram.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

static bool read_physical(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const RamRegion *region = ram_map_find(&((GuestRam *)memory)->map, address, size);
    if (!region || !region->host)
        return false;
    void *source = (void *)(uintptr_t)(region->host + address - region->start);
    if (region->permanent) {
        memcpy(buffer, source, size);
        return true;
    }
    // It may have been unplugged, and this fails where a load would crash QEMU.
    return process_vm_readv(getpid(), &(struct iovec){buffer, size}, 1,
                            &(struct iovec){source, size}, 1, 0) == (ssize_t)size;
}

static bool is_mapped(const RamRegion *region)
{
    uintptr_t start = region->host - region->host % (uintptr_t)getpagesize();
    return region->host + region->size > region->host &&
           msync((void *)start, region->host + region->size - start, MS_ASYNC) == 0;
}

Memory *guest_ram_update(GuestRam *ram, const Channel *channel)
{
    ram->memory.read = read_physical;
    uint32_t serial = atomic_load(&channel->ram_serial);
    if (serial == ram->serial || serial % 2)
        return &ram->memory;
    RamMap map = channel->ram;
    atomic_thread_fence(memory_order_acquire);
    if (atomic_load(&channel->ram_serial) != serial || map.count > RAM_MAP_MAX_REGIONS)
        return &ram->memory;
    for (uint32_t i = 0; i < map.count; i++)
        map.regions[i].permanent = map.regions[i].permanent && is_mapped(&map.regions[i]);
    ram->map = map;
    ram->serial = serial;
    return &ram->memory;
}
