// Prints the sizes and offsets of what qprof shares with the plugin, for tests that spoil it.
#include "channel/channel.h"
#include "channel/mark_channel.h"
#include "unwind/code_cache.h"

#define SHOW(name, value) printf("%s %zu\n", name, (size_t)(value))

int main(void)
{
    SHOW("code_cache_bytes", sizeof(CodeCache));
    SHOW("channel_bytes", channel_size(1));
    SHOW("marks_bytes", sizeof(MarkChannel));
    SHOW("event", offsetof(Channel, event));
    SHOW("ram_serial", offsetof(Channel, ram_serial));
    SHOW("first_host", offsetof(Channel, ram.regions[0].host));
    SHOW("region_bytes", sizeof(RamRegion));
    SHOW("regions", RAM_MAP_MAX_REGIONS);
    return 0;
}
