#include "tasks/lives.h"

#include "tasks/origins.h"

#define NONE UINT32_MAX
// A thread is named after the innermost candidate that so many of its whole stacks pass through.
#define ENTRY_SHARE 0.9

// A life of fewer samples may come from one wrong stack, so the one before it may go on.
#define MIN_SURE_SAMPLES 3

typedef struct {
    const Profile *profile;
    const EvidenceTable *evidence;
    Origins origins;
    uint32_t *units; // for each set of evidence, the number of its stack, or NONE
    uint32_t unit_count;
    // For each Entry, the one that tells threads apart, or NO_ENTRY for start-up code itself.
    uint32_t *starters;
    Lives result;
} Finder;

static uint32_t unit_of(const Finder *finder, size_t sample)
{
    return sample_kind_counts(finder->profile->samples[sample].kind)
               ? finder->units[finder->evidence->of_sample[sample]]
               : NONE;
}

static const Origin *origin_of(const Finder *finder, size_t sample)
{
    return &finder->origins.of_stack[finder->profile->samples[sample].stack];
}

static void number_units(Finder *finder)
{
    const GArray *sets = finder->evidence->sets;
    g_autoptr(Numbering) units = numbering_new();
    finder->units = g_new(uint32_t, sets->len);
    for (guint i = 0; i < sets->len; i++) {
        const Evidence *set = &g_array_index(sets, Evidence, i);
        Key key = {{(uintptr_t)set->space, (uintptr_t)set->stack}};
        finder->units[i] =
            set->space || set->stack ? numbering_get(units, key, NULL)->number : NONE;
    }
    finder->unit_count = numbering_count(units);
}

typedef struct {
    uint32_t only_unit; // that passes through it, plus one; NONE for several
    bool calls_on;      // to another candidate, as start-up code may
    bool dispatches;    // some stack came back to an earlier callee, as a pool's worker does
} EntryUse;

// `visits` has each stack's candidates, with the callee that it was last seen in as the value.
static void note_use(const Finder *finder, size_t sample, Numbering *visits, EntryUse *uses)
{
    uint32_t unit = unit_of(finder, sample);
    const Origin *origin = origin_of(finder, sample);
    uint32_t callee = NO_ENTRY;
    bool callee_is_new = false;
    for (uint32_t at = origin->entry; unit != NONE && at != NO_ENTRY;) {
        const Entry *entry = origins_entry(&finder->origins, at);
        EntryUse *use = &uses[at];
        bool is_new;
        Numbered *visit = numbering_get(visits, (Key){{unit, at}}, &is_new);
        use->only_unit = !use->only_unit || use->only_unit == unit + 1 ? unit + 1 : NONE;
        if (callee != NO_ENTRY) {
            use->calls_on |= !origin->user || entry->in_library;
            use->dispatches |= !callee_is_new && visit->value != callee;
            visit->value = callee;
        }
        callee = at;
        callee_is_new = is_new;
        at = entry->parent;
    }
}

// Start-up code is a candidate that several stacks pass through, each to one callee at a time. In a
// program it must be a library's, or each constructor would be taken for a thread.
static void find_starters(Finder *finder)
{
    guint count = finder->origins.entries->len;
    g_autofree EntryUse *uses = g_new0(EntryUse, count);
    g_autoptr(Numbering) visits = numbering_new();
    for (size_t i = 0; i < finder->profile->sample_count; i++)
        note_use(finder, i, visits, uses);
    finder->starters = g_new(uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t parent = origins_entry(&finder->origins, i)->parent;
        bool is_start_up = uses[i].calls_on && uses[i].only_unit == NONE && !uses[i].dispatches;
        if (parent != NO_ENTRY && finder->starters[parent] != NO_ENTRY)
            finder->starters[i] = finder->starters[parent];
        else
            finder->starters[i] = is_start_up ? NO_ENTRY : i;
    }
}

// One life of a stack, as far as it has gone.
typedef struct {
    uint32_t life;
    uint32_t starter; // or NO_ENTRY, while that is unknown
    uint32_t samples; // that showed the starter
} Tenant;

typedef struct {
    Tenant now, before; // their `life` is NO_LIFE at first
    uint32_t epoch;     // of its address space, at its latest sample
} Unit;

// An address space holds one program at a time, so another one's arrival ends all lives in it.
// Returns how often that has happened. `spaces` has the program plus one, and that count.
static uint32_t follow_space(const Finder *finder, Numbering *spaces, size_t sample)
{
    const char *root = evidence_of(finder->evidence, sample)->space;
    uint32_t program = origin_of(finder, sample)->program;
    if (!root)
        return 0;
    Numbered *space = numbering_get(spaces, (Key){{(uintptr_t)root}}, NULL);
    if (program != PROFILE_NO_IMAGE) {
        space->weight += space->value != program + 1;
        space->value = program + 1;
    }
    return (uint32_t)space->weight;
}

static Tenant begin_life(Finder *finder, int64_t time_ns)
{
    Life life = {time_ns, time_ns, .program = PROFILE_NO_IMAGE, .function = NONE, .root = NONE};
    return (Tenant){g_array_append_val(finder->result.lives, life)->len - 1, NO_ENTRY};
}

// NO_ENTRY if the sample does not tell, as in the dynamic loader, or in a trap whose program is not
// seen.
static uint32_t starter_of(const Finder *finder, size_t sample)
{
    const Origin *origin = origin_of(finder, sample);
    bool of_program = origin->user || evidence_of(finder->evidence, sample)->space;
    return origin->entry == NO_ENTRY || (of_program && origin->program == PROFILE_NO_IMAGE)
               ? NO_ENTRY
               : finder->starters[origin->entry];
}

static uint32_t follow_unit(Finder *finder, Unit *unit, uint32_t epoch, size_t sample)
{
    int64_t time_ns = finder->profile->samples[sample].time_ns;
    uint32_t program = origin_of(finder, sample)->program;
    uint32_t starter = starter_of(finder, sample);
    if (unit->now.life == NO_LIFE)
        unit->now = begin_life(finder, time_ns);
    Tenant old = unit->now;
    uint32_t old_program = lives_at(&finder->result, old.life)->program;
    if (old_program != PROFILE_NO_IMAGE &&
        (epoch != unit->epoch || (program != old_program && program != PROFILE_NO_IMAGE))) {
        *unit = (Unit){begin_life(finder, time_ns), {NO_LIFE, NO_ENTRY}};
    } else if (starter != old.starter && starter != NO_ENTRY && old.starter != NO_ENTRY) {
        bool goes_on = starter == unit->before.starter && old.samples < MIN_SURE_SAMPLES;
        *unit = (Unit){goes_on ? unit->before : begin_life(finder, time_ns), old};
    }
    if (starter != NO_ENTRY) {
        unit->now.starter = starter;
        unit->now.samples++;
    }
    unit->epoch = epoch;
    return unit->now.life;
}

static void assign_samples(Finder *finder)
{
    g_autoptr(Numbering) spaces = numbering_new();
    g_autofree Unit *units = g_new(Unit, finder->unit_count);
    for (uint32_t i = 0; i < finder->unit_count; i++)
        units[i] = (Unit){{NO_LIFE, NO_ENTRY}, {NO_LIFE, NO_ENTRY}};
    for (size_t i = 0; i < finder->profile->sample_count; i++) {
        uint32_t unit = unit_of(finder, i);
        finder->result.of_sample[i] = NO_LIFE;
        if (unit == NONE)
            continue;
        finder->result.of_sample[i] =
            follow_unit(finder, &units[unit], follow_space(finder, spaces, i), i);
        Life *life = lives_at(&finder->result, finder->result.of_sample[i]);
        const Origin *origin = origin_of(finder, i);
        life->first_ns = MIN(life->first_ns, finder->profile->samples[i].time_ns);
        life->last_ns = MAX(life->last_ns, finder->profile->samples[i].time_ns);
        life->space = evidence_of(finder->evidence, i)->space;
        life->user |= life->space || origin->user;
        life->images |= origin->images;
        if (origin->program != PROFILE_NO_IMAGE)
            life->program = origin->program;
    }
}

static void name_lives(Finder *finder)
{
    const Lives *result = &finder->result;
    const Origins *origins = &finder->origins;
    g_autoptr(Numbering) passes = numbering_new();
    g_autofree uint64_t *wholes = g_new0(uint64_t, result->lives->len);
    for (size_t i = 0; i < finder->profile->sample_count; i++) {
        uint32_t life = result->of_sample[i];
        const Origin *origin = origin_of(finder, i);
        if (life == NO_LIFE || origin->entry == NO_ENTRY)
            continue;
        // A stack that ends at a trap, or in the dynamic loader, says nothing of the program's
        // entry.
        const Life *owner = lives_at(result, life);
        if (origin->user != owner->user || origin->program != owner->program)
            continue;
        wholes[life]++;
        for (uint32_t at = origin->entry; at != NO_ENTRY; at = origins_entry(origins, at)->parent)
            numbering_get(passes, (Key){{life, at}}, NULL)->weight++;
    }
    g_autofree uint32_t *chosen = g_new0(uint32_t, result->lives->len);
    for (uint32_t i = 0; i < numbering_count(passes); i++) {
        const Numbered *pass = numbering_at(passes, i);
        uint32_t index = pass->key.parts[0];
        uint32_t at = pass->key.parts[1];
        const Entry *entry = origins_entry(origins, at);
        double needed = entry->parent == NO_ENTRY ? 0.5 : ENTRY_SHARE;
        if ((double)pass->weight < needed * (double)wholes[index] || at < chosen[index])
            continue;
        chosen[index] = at;
        Life *life = lives_at(result, index);
        life->function = entry->in_library ? NONE : entry->function;
        life->root = origins_entry(origins, entry->root)->function;
        life->root_in_library = origins_entry(origins, entry->root)->in_library;
    }
}

static int compare_lives(const void *left, const void *right)
{
    const Life *a = *(Life *const *)left;
    const Life *b = *(Life *const *)right;
    return (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns);
}

// A thread that begins after all others of its address space were last seen may be the first of a
// new process, unless it shows that it was started by another way than the program's entry point.
static bool joins(const Life *thread, const Life *first, int64_t process_last_ns)
{
    bool same_program = thread->program == first->program;
    if (!thread->space)
        return same_program;
    if (thread->first_ns <= process_last_ns)
        return same_program || !thread->images ||
               ((thread->images & first->images) &&
                (thread->program == PROFILE_NO_IMAGE || first->program == PROFILE_NO_IMAGE));
    return thread->program != PROFILE_NO_IMAGE && same_program && thread->root != NONE &&
           (thread->root_in_library || (first->root != NONE && thread->root != first->root));
}

static void group_into_processes(Lives *result)
{
    g_autoptr(GPtrArray) by_time = g_ptr_array_new();
    for (guint i = 0; i < result->lives->len; i++)
        g_ptr_array_add(by_time, lives_at(result, i));
    g_ptr_array_sort(by_time, compare_lives);
    // For each address space, its latest process as the value, and when that was last seen.
    g_autoptr(Numbering) spaces = numbering_new();
    for (guint i = 0; i < by_time->len; i++) {
        Life *life = by_time->pdata[i];
        bool added;
        Key key = {{(uintptr_t)life->space, life->user, life->space ? 0 : life->program}};
        Numbered *space = numbering_get(spaces, key, &added);
        if (added || !joins(life, lives_at(result, space->value), (int64_t)space->weight))
            space->value = life - lives_at(result, 0);
        space->weight = MAX(space->weight, (uint64_t)life->last_ns);
        life->process = space->value;
        Life *first = lives_at(result, life->process);
        first->images |= life->images;
        if (first->program == PROFILE_NO_IMAGE)
            first->program = life->program;
    }
}

// Cut walks that never met on a stack make lives of their own, which show no outermost function. In
// a process with no sign of a second thread, they are its one thread.
static void gather_cut_lives(Lives *result, size_t sample_count)
{
    guint count = result->lives->len;
    g_autofree uint32_t *rooted_counts = g_new0(uint32_t, count);
    g_autofree uint32_t *only = g_new0(uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const Life *life = lives_at(result, i);
        if (life->root != NONE && rooted_counts[life->process]++ == 0)
            only[life->process] = i;
    }
    for (size_t i = 0; i < sample_count; i++) {
        const Life *life =
            result->of_sample[i] == NO_LIFE ? NULL : lives_at(result, result->of_sample[i]);
        if (life && life->space && life->root == NONE && rooted_counts[life->process] == 1)
            result->of_sample[i] = only[life->process];
    }
}

Lives lives_find(const Profile *profile, const EvidenceTable *evidence)
{
    Finder finder = {profile, evidence, origins_find(profile),
                     .result = {g_array_new(false, false, sizeof(Life)),
                                g_new(uint32_t, profile->sample_count)}};
    number_units(&finder);
    find_starters(&finder);
    assign_samples(&finder);
    name_lives(&finder);
    group_into_processes(&finder.result);
    gather_cut_lives(&finder.result, profile->sample_count);
    origins_clear(&finder.origins);
    g_free(finder.units);
    g_free(finder.starters);
    return finder.result;
}

void lives_clear(Lives *lives)
{
    g_array_unref(lives->lives);
    g_free(lives->of_sample);
}
