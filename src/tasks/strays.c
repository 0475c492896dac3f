#include "tasks/strays.h"

#define NO_PAIR UINT32_MAX

// Numbers each pair of a life and a task, and weighs it by its samples. Returns each sample's pair.
static uint32_t *count_pairs(const Profile *profile, const EvidenceTable *evidence,
                             const Lives *lives, Numbering *tasks, Numbering *pairs)
{
    uint32_t *of_sample = g_new(uint32_t, profile->sample_count);
    for (size_t i = 0; i < profile->sample_count; i++) {
        const Evidence *told = evidence_of(evidence, i);
        of_sample[i] = NO_PAIR;
        if (!evidence_names_task(told) || lives->of_sample[i] == NO_LIFE)
            continue;
        uint32_t task = numbering_get(tasks, evidence_task_key(told), NULL)->number;
        Numbered *pair = numbering_get(pairs, (Key){{lives->of_sample[i], task}}, NULL);
        pair->weight++;
        of_sample[i] = pair->number;
    }
    return of_sample;
}

// Several tasks may use one stack in turn, and one task may have several stacks. So a pair is stray
// only if its life is more often another task's, and its task is also more often in another life.
bool *strays_find(const Profile *profile, const EvidenceTable *evidence, const Lives *lives)
{
    g_autoptr(Numbering) tasks = numbering_new();
    g_autoptr(Numbering) pairs = numbering_new();
    g_autofree uint32_t *of_sample = count_pairs(profile, evidence, lives, tasks, pairs);
    g_autofree uint64_t *most_of_life = g_new0(uint64_t, lives->lives->len);
    g_autofree uint64_t *most_of_task = g_new0(uint64_t, numbering_count(tasks));
    for (uint32_t i = 0; i < numbering_count(pairs); i++) {
        const Numbered *pair = numbering_at(pairs, i);
        const uint64_t *key = pair->key.parts;
        most_of_life[key[0]] = MAX(most_of_life[key[0]], pair->weight);
        most_of_task[key[1]] = MAX(most_of_task[key[1]], pair->weight);
    }
    bool *strays = g_new(bool, profile->sample_count);
    for (size_t i = 0; i < profile->sample_count; i++) {
        const Numbered *pair = of_sample[i] == NO_PAIR ? NULL : numbering_at(pairs, of_sample[i]);
        strays[i] = pair && pair->weight < most_of_life[pair->key.parts[0]] &&
                    pair->weight < most_of_task[pair->key.parts[1]];
    }
    return strays;
}
