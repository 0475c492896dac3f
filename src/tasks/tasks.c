#include "tasks/tasks.h"

#include "profile/numbering.h"
#include "profile/short_name.h"
#include "tasks/lives.h"
#include "tasks/strays.h"
#include "tasks/traps.h"

#define NO_LENDING UINT32_MAX

// The first part of a task's key.
enum {
    BY_BUCKET,
    BY_LIFE,
    BY_GUEST,
};

static const char kernel_name[] = "[kernel]";
static const char interrupts_name[] = "[interrupts]";
static const char idle_name[] = "[idle]";
static const char unknown_name[] = "[unknown]";

typedef struct {
    Numbering *keys;
    GArray *tasks;
} TaskList;

typedef struct {
    const Profile *profile;
    Tasks *tasks;
    EvidenceTable evidence;
    Lives lives;
    bool *strays;
    TaskList processes, threads;
    Numbering *homes; // see find_homes()
} Builder;

static uint32_t add_task(TaskList *list, Key key, Task task)
{
    bool added;
    uint32_t index = numbering_get(list->keys, key, &added)->number;
    if (added)
        g_array_append_val(list->tasks, task);
    return index;
}

static uint32_t bucket_process(Builder *builder, const char *name)
{
    return add_task(&builder->processes, (Key){{BY_BUCKET, (uintptr_t)name}},
                    (Task){name, name, TASK_NO_ID, true});
}

static uint32_t bucket_thread(Builder *builder, const char *name)
{
    return add_task(&builder->threads, (Key){{BY_BUCKET, (uintptr_t)name}},
                    (Task){name, name, TASK_NO_ID, true, bucket_process(builder, name)});
}

static const char *program_name(Builder *builder, const Life *first)
{
    const char *path = profile_image_path(builder->profile, first->program);
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : path ? path : "[user]";
}

static uint32_t process_of_life(Builder *builder, uint32_t index)
{
    if (index == NO_LIFE || !lives_at(&builder->lives, index)->user)
        return bucket_process(builder, kernel_name);
    uint32_t first = lives_at(&builder->lives, index)->process;
    const char *name = program_name(builder, lives_at(&builder->lives, first));
    return add_task(&builder->processes, (Key){{BY_LIFE, first}}, (Task){name, name, TASK_NO_ID});
}

// A library starts the other threads, unless the program is static; then the first is the
// likeliest.
static bool is_main_thread(const Builder *builder, uint32_t index)
{
    const Life *life = lives_at(&builder->lives, index);
    return life->user && !life->root_in_library &&
           (life->process == index || lives_at(&builder->lives, life->process)->root_in_library);
}

// A made-up name such as `ls+0x4300` tells workers apart, but says less of a main thread than `ls`.
static bool is_named_by_entry(const Builder *builder, uint32_t index)
{
    uint32_t entry = lives_at(&builder->lives, index)->function;
    const ProfileFunction *function =
        entry == UINT32_MAX ? NULL : &builder->profile->functions[entry];
    return function && !function->bucket &&
           !(function->synthetic && is_main_thread(builder, index));
}

static uint32_t thread_of_life(Builder *builder, uint32_t index)
{
    const Life *life = lives_at(&builder->lives, index);
    uint32_t process = process_of_life(builder, index);
    const char *name = g_array_index(builder->processes.tasks, Task, process).plain;
    if (is_named_by_entry(builder, index)) {
        g_autofree char *entry =
            short_name(builder->profile->functions[life->function].name, (NameDetail){0});
        name = g_string_chunk_insert_const(builder->tasks->strings, entry);
    }
    return add_task(&builder->threads, (Key){{BY_LIFE, index}},
                    (Task){name, name, TASK_NO_ID, false, process});
}

static int64_t parse_id(const char *text)
{
    gint64 id;
    return text && g_ascii_string_to_signed(text, 10, 0, G_MAXINT64, &id, NULL) ? id : TASK_NO_ID;
}

// Where the guest tells of threads alone, each belongs to the last program that it was seen in: it
// begins in the kernel, and `exec` renames it while it is still the old program's. The value for a
// thread is that life.
static Numbering *find_homes(const Builder *builder)
{
    Numbering *homes = numbering_new();
    for (size_t i = 0; i < builder->profile->labelled_count; i++) {
        const Evidence *told = evidence_of(&builder->evidence, i);
        uint32_t life = builder->lives.of_sample[i];
        if (evidence_names_task(told) && !told->process_name && life != NO_LIFE &&
            !builder->strays[i] && lives_at(&builder->lives, life)->user)
            numbering_get(homes, evidence_task_key(told), NULL)->value = life;
    }
    return homes;
}

static uint32_t thread_of_guest(Builder *builder, const Evidence *told)
{
    const char *name = told->process_name ? told->process_name : told->thread_name;
    uint32_t process =
        name && (told->process_name || told->process_id)
            ? add_task(&builder->processes,
                       (Key){{BY_GUEST, (uintptr_t)told->process_id, (uintptr_t)name}},
                       (Task){name, name, parse_id(told->process_id)})
            : UINT32_MAX;
    const char *identity = told->thread_id ? told->thread_id : told->task;
    Key key = {
        {BY_GUEST + (uint64_t)(process + 1), (uintptr_t)identity, (uintptr_t)told->thread_name}};
    const Numbered *known = numbering_find(builder->threads.keys, key);
    if (known)
        return known->number;
    if (process == UINT32_MAX) {
        const Numbered *home = numbering_find(builder->homes, evidence_task_key(told));
        process = process_of_life(builder, home ? home->value : NO_LIFE);
    }
    name = told->thread_name ? told->thread_name
                             : g_array_index(builder->processes.tasks, Task, process).plain;
    return add_task(&builder->threads, key,
                    (Task){name, name, parse_id(told->thread_id), false, process});
}

// The guest's account cannot always be read, as in user mode. Such a sample gets what was told of
// the same life last, or failing that, first. Returns an index of evidence for each life, or 0; or
// NO_LENDING for a stack such as a scheduler's, which at times runs for no task.
static uint32_t *first_accounts(const Builder *builder)
{
    uint32_t *accounts = g_new0(uint32_t, builder->lives.lives->len);
    for (size_t i = builder->profile->labelled_count; i-- > 0;) {
        uint32_t life = builder->lives.of_sample[i];
        const Evidence *evidence = evidence_of(&builder->evidence, i);
        if (life == NO_LIFE || accounts[life] == NO_LENDING || builder->strays[i])
            continue;
        if (evidence_names_task(evidence))
            accounts[life] = builder->evidence.of_sample[i];
        else if (g_strcmp0(evidence->task, LABEL_NO_TASK) == 0)
            accounts[life] = NO_LENDING;
    }
    return accounts;
}

static uint32_t find_thread(Builder *builder, size_t sample, uint32_t account, uint32_t life)
{
    // A thread's own time, from one of its runs to the next, includes what interrupted it.
    if (builder->tasks->sample_traps[sample] == TRAP_INTERRUPT &&
        !builder->profile->samples[sample].ends_run && builder->profile->weighing != WALL)
        return bucket_thread(builder, interrupts_name);
    if (account)
        return thread_of_guest(builder, &g_array_index(builder->evidence.sets, Evidence, account));
    if (life == NO_LIFE)
        return bucket_thread(builder, builder->profile->samples[sample].kind == SAMPLE_IDLE
                                          ? idle_name
                                          : unknown_name);
    const Numbered *known = numbering_find(builder->threads.keys, (Key){{BY_LIFE, life}});
    return known ? known->number : thread_of_life(builder, life);
}

static void assign_threads(Builder *builder)
{
    g_autofree uint32_t *accounts = first_accounts(builder);
    for (size_t i = 0; i < builder->profile->sample_count; i++) {
        uint32_t life = builder->lives.of_sample[i];
        bool lends = life != NO_LIFE && accounts[life] != NO_LENDING;
        uint32_t account = lends ? accounts[life] : 0;
        if (evidence_names_task(evidence_of(&builder->evidence, i)))
            account = builder->evidence.of_sample[i];
        if (lends && !builder->strays[i])
            accounts[life] = account;
        builder->tasks->known |= life != NO_LIFE || account;
        builder->tasks->sample_threads[i] = find_thread(builder, i, account, life);
    }
}

// Threads are told apart within their process, and processes among all.
static Task *number_repeats(Builder *builder, TaskList *list, uint32_t *count)
{
    GStringChunk *strings = builder->tasks->strings;
    g_autoptr(Numbering) names = numbering_new();
    for (unsigned pass = 0; pass < 2; pass++) {
        for (guint i = 0; i < list->tasks->len; i++) {
            Task *task = &g_array_index(list->tasks, Task, i);
            task->name = task->plain = g_string_chunk_insert_const(strings, task->plain);
            Numbered *same = numbering_get(
                names, (Key){{(uintptr_t)task->plain, task->id, task->process}}, NULL);
            same->weight += pass == 0;
            if (pass == 0 || same->weight == 1)
                continue;
            g_autofree char *name = g_strdup_printf("%s#%u", task->plain, ++same->value);
            task->name = g_string_chunk_insert(strings, name);
        }
    }
    numbering_free(list->keys);
    *count = list->tasks->len;
    return (Task *)g_array_free(list->tasks, false);
}

Tasks *tasks_new(const Profile *profile)
{
    Tasks *tasks = g_new0(Tasks, 1);
    tasks->strings = g_string_chunk_new(1024);
    tasks->sample_threads = g_new(uint32_t, profile->sample_count);
    Builder builder = {profile, tasks, evidence_read(profile),
                       .processes = {numbering_new(), g_array_new(false, false, sizeof(Task))},
                       .threads = {numbering_new(), g_array_new(false, false, sizeof(Task))}};
    tasks->sample_traps = g_new(uint8_t, profile->sample_count);
    tasks->trap_entries = g_new0(uint32_t, profile->stack_count);
    traps_classify(profile, &builder.evidence, tasks->sample_traps, tasks->trap_entries);
    builder.lives = lives_find(profile, &builder.evidence);
    builder.strays = strays_find(profile, &builder.evidence, &builder.lives);
    builder.homes = find_homes(&builder);
    assign_threads(&builder);
    numbering_free(builder.homes);
    g_free(builder.strays);
    tasks->processes = number_repeats(&builder, &builder.processes, &tasks->process_count);
    tasks->threads = number_repeats(&builder, &builder.threads, &tasks->thread_count);
    lives_clear(&builder.lives);
    evidence_clear(&builder.evidence);
    return tasks;
}

void tasks_free(Tasks *tasks)
{
    if (!tasks)
        return;
    g_free(tasks->processes);
    g_free(tasks->threads);
    g_free(tasks->sample_threads);
    g_free(tasks->sample_traps);
    g_free(tasks->trap_entries);
    g_string_chunk_free(tasks->strings);
    g_free(tasks);
}
