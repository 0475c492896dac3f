// The input is `info mtree -f`, then a form feed, then the reply to each `gpa2hva`.
#include "qemu/mtree.h"

#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = input_text(data, size);
    g_auto(GStrv) replies = g_strsplit(text, "\f", 2);
    if (!replies[0])
        return 0;
    g_autoptr(GArray) ranges = mtree_parse(replies[0]);
    RamMap map = {0};
    for (guint i = 0; i < ranges->len; i++) {
        const MtreeRange *range = &g_array_index(ranges, MtreeRange, i);
        g_assert_cmpuint(range->size - 1, <=, UINT64_MAX - range->start);
        mtree_add_range(&map, range, replies[1] ? replies[1] : "", "/objects/pc.ram");
    }
    g_assert_cmpuint(map.count, <=, RAM_MAP_MAX_REGIONS);
    return 0;
}
