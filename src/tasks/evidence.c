#include "tasks/evidence.h"

#include <string.h>

static Evidence take_apart(const LabelSet *set)
{
    Evidence evidence = {
        label_set_find(set, LABEL_SPACE),      label_set_find(set, LABEL_STACK),
        label_set_find(set, LABEL_TASK),       label_set_find(set, LABEL_THREAD_NAME),
        label_set_find(set, LABEL_THREAD_ID),  label_set_find(set, LABEL_PROCESS_NAME),
        label_set_find(set, LABEL_PROCESS_ID),
    };
    const char *cause = label_set_find(set, LABEL_TRAP);
    for (TrapCause each = 0; cause && each < CAUSE_COUNT; each++) {
        if (strcmp(cause, trap_cause_name(each)) == 0)
            evidence.cause = each;
    }
    return evidence;
}

EvidenceTable evidence_read(const Profile *profile)
{
    EvidenceTable table = {g_array_new(false, true, sizeof(Evidence)),
                           g_new0(uint32_t, profile->sample_count)};
    g_array_set_size(table.sets, 1);
    g_autoptr(GHashTable) indices = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < profile->labelled_count; i++) {
        const LabelSet *set = profile->labels[i];
        guint index = GPOINTER_TO_UINT(g_hash_table_lookup(indices, set));
        if (set && !index) {
            Evidence evidence = take_apart(set);
            index = table.sets->len;
            g_array_append_val(table.sets, evidence);
            g_hash_table_insert(indices, (void *)set, GUINT_TO_POINTER(index));
        }
        table.of_sample[i] = index;
    }
    return table;
}

void evidence_clear(EvidenceTable *table)
{
    g_array_unref(table->sets);
    g_free(table->of_sample);
}

static bool read_code(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CodePage *page = ((const LocationCode *)memory)->page;
    if (!page || PAGE_START(address) != page->address)
        return false;
    memcpy(buffer, page->bytes + PAGE_OFFSET(address), size);
    return true;
}

LocationCode evidence_code(const Profile *profile, uint32_t location)
{
    const Frame *frame = &profile->locations[location].frame;
    return (LocationCode){
        {read_code}, profile_page(profile, frame->page), frame->address, frame->isa};
}
