#include "export/common.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "profile/tally.h"
#include "view/json_writer.h"
#include "view/summary.h"

struct Numbering {
    GHashTable *by_key;
    GPtrArray *entries;
};

static guint hash_key(gconstpointer pointer)
{
    const Key *key = pointer;
    uint64_t hash = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(key->parts); i++)
        hash = (hash ^ key->parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static gboolean keys_equal(gconstpointer left, gconstpointer right)
{
    return memcmp(left, right, sizeof(Key)) == 0;
}

Numbering *numbering_new(void)
{
    Numbering *numbering = g_new(Numbering, 1);
    numbering->by_key = g_hash_table_new(hash_key, keys_equal);
    numbering->entries = g_ptr_array_new_with_free_func(g_free);
    return numbering;
}

void numbering_free(Numbering *numbering)
{
    g_hash_table_unref(numbering->by_key);
    g_ptr_array_unref(numbering->entries);
    g_free(numbering);
}

Numbered *numbering_get(Numbering *numbering, Key key, bool *added)
{
    Numbered *entry = g_hash_table_lookup(numbering->by_key, &key);
    if (added)
        *added = !entry;
    if (!entry) {
        entry = g_new(Numbered, 1);
        *entry = (Numbered){.key = key, .number = numbering->entries->len};
        g_ptr_array_add(numbering->entries, entry);
        g_hash_table_add(numbering->by_key, entry);
    }
    return entry;
}

uint32_t numbering_count(const Numbering *numbering)
{
    return numbering->entries->len;
}

const Numbered *numbering_at(const Numbering *numbering, uint32_t number)
{
    return g_ptr_array_index(numbering->entries, number);
}

CodeKind export_code_kind(const SelectionFrame *frame)
{
    if (!frame->location)
        return CODE_OTHER;
    if (frame->inlined)
        return CODE_INLINED;
    return (frame->location->frame.flags & FRAME_USER) ? CODE_USER : CODE_KERNEL;
}

const char *export_image_name(const Selection *selection, uint32_t function)
{
    uint32_t image = selection_function(selection, function)->image;
    if (image == PROFILE_NO_IMAGE)
        return "unknown";
    const char *path = selection->profile->images[image].path;
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *export_unit(const Profile *profile)
{
    return tally_counts_instructions(profile) ? "instructions" : "samples";
}

int64_t export_period_ns(const Profile *profile)
{
    if (tally_counts_instructions(profile))
        return 0;
    double rate = summary_rate(profile);
    return rate > 0 ? MAX(llround((double)NS_PER_SECOND / rate), 1) : NS_PER_MS;
}

CpuSamples cpu_samples_new(const Selection *selection)
{
    const Profile *profile = selection->profile;
    CpuSamples lists = {g_new(uint32_t, profile->cpu_count),
                        g_new(uint32_t, profile->sample_count)};
    for (uint32_t cpu = 0; cpu < profile->cpu_count; cpu++)
        lists.first[cpu] = CPU_SAMPLES_END;
    for (size_t i = profile->sample_count; i-- > 0;) {
        if (selection->sample_frames[i] == SELECTION_ROOT)
            continue;
        lists.next[i] = lists.first[profile->samples[i].cpu];
        lists.first[profile->samples[i].cpu] = i;
    }
    return lists;
}

void cpu_samples_clear(CpuSamples *samples)
{
    g_free(samples->first);
    g_free(samples->next);
}

void export_json_string(const char *text, FILE *out)
{
    json_object *string = json_object_new_string(text);
    fputs(json_text(string), out);
    json_object_put(string);
}
