#include "session/task_source.h"

#define NO_FILE UINT32_MAX

struct TaskSource {
    Collector *collector;
    ImageSet *images;
    const Arch *arch;
    TaskExpressions given;
    TaskQuery *query;
    char *warning;
    GThread *thread;
    _Atomic bool thread_done;

    // While there is a thread, these and the query's programs are its own.
    uint32_t tried;     // files
    uint32_t file;      // the one that serves, or NO_FILE
    const char *system; // that a file was recognised as, or NULL
    GError *failure;    // the most telling so far
};

static void try_new_files(TaskSource *source)
{
    for (; source->file == NO_FILE && source->tried < image_set_count(source->images);
         source->tried++) {
        const char *system;
        g_autoptr(GError) failure = NULL;
        if (systems_compile(image_set_image(source->images, source->tried), source->arch,
                            source->given, &source->query->programs, &system, &failure)) {
            source->file = source->tried;
            source->system = system;
        } else if (source->given.recognise
                       ? system && !source->failure
                       : !source->failure || (error_is(source->failure, ERROR_UNAVAILABLE) &&
                                              !error_is(failure, ERROR_UNAVAILABLE))) {
            g_clear_error(&source->failure);
            source->failure = g_steal_pointer(&failure);
            source->system = system;
        }
    }
}

static void *run_thread(void *context)
{
    TaskSource *source = context;
    try_new_files(source);
    source->thread_done = true;
    return NULL;
}

static void join_thread(TaskSource *source)
{
    if (source->thread)
        g_thread_join(g_steal_pointer(&source->thread));
}

static bool has_expressions(const TaskSource *source)
{
    return source->given.name || source->given.id;
}

static bool check_expressions(const TaskSource *source, bool more_files, GError **error)
{
    if (!has_expressions(source) || source->file != NO_FILE ||
        (more_files && (!source->failure || error_is(source->failure, ERROR_UNAVAILABLE))))
        return true;
    return error_set(error, ERROR_USAGE, "%s",
                     source->failure ? source->failure->message
                                     : "--task-name and --task-id need the kernel's file; give it "
                                       "with -k FILE");
}

TaskSource *task_source_open(Collector *collector, const Arch *arch, TaskExpressions given,
                             bool more_files, GPtrArray *notes, GError **error)
{
    TaskSource *source = g_new(TaskSource, 1);
    *source = (TaskSource){collector, collector_images(collector),     arch,
                           given,     collector_task_query(collector), .file = NO_FILE};
    if (given.recognise || has_expressions(source))
        try_new_files(source);
    if (!check_expressions(source, more_files, error)) {
        task_source_free(source);
        return NULL;
    }
    if (source->system && source->file == NO_FILE)
        g_ptr_array_add(notes, g_strdup_printf("threads will lack the names that %s gives them: %s",
                                               source->system, source->failure->message));
    task_source_update(source, false);
    return source;
}

void task_source_free(TaskSource *source)
{
    join_thread(source);
    g_clear_error(&source->failure);
    g_free(source->warning);
    g_free(source);
}

static bool needs_offset(const TaskPrograms *programs)
{
    for (TaskPart part = 0; part < TASK_PART_COUNT; part++) {
        if (program_uses(&programs->parts[part], OP_ADDRESS))
            return true;
    }
    return false;
}

// A kernel moves when it turns paging on, and with each boot under KASLR. Its tasks then go
// missing, and the code that runs shows where it is now.
static void follow_move(TaskSource *source)
{
    const Frame *frame = collector_taskless_frame(source->collector);
    Placement place;
    if (frame && image_set_locate(source->images, frame, &place) && place.index == source->file)
        source->query->offset = frame_code_address(frame) - place.address;
}

bool task_source_update(TaskSource *source, bool wait)
{
    if (!source->given.recognise && !has_expressions(source))
        return false;
    if (!source->thread && source->file == NO_FILE &&
        source->tried < image_set_count(source->images)) {
        source->thread_done = false;
        source->thread = g_thread_new("task-source", run_thread, source);
    }
    if (wait || source->thread_done)
        join_thread(source);
    if (source->thread || source->file == NO_FILE)
        return false;
    TaskQuery *query = source->query;
    if (query->ready) {
        follow_move(source);
        return false;
    }
    uint64_t offset = 0;
    if (needs_offset(&query->programs) && !image_set_offset(source->images, source->file, &offset))
        return false;
    query->offset = offset;
    query->ready = true;
    return true;
}

static char *find_reason(const TaskSource *source)
{
    if (source->file == NO_FILE)
        return g_strdup(source->failure
                            ? source->failure->message
                            : "no file was found running; give the kernel with -k FILE");
    if (!source->query->ready)
        return g_strdup_printf("%s was not seen running, so its variables' addresses are unknown; "
                               "give it as -k FILE@OFFSET",
                               image_set_describe(source->images, source->file).path);
    return g_strdup(
        "a pointer was null or led nowhere, the result was no name or id, or the "
        "sampler could not read a register; check the expression, and add the CPU's base to "
        "the address of a per-CPU variable");
}

const char *task_source_explain_silence(TaskSource *source)
{
    if (!has_expressions(source) || collector_saw_task(source->collector) ||
        !collector_sample_count(source->collector))
        return NULL;
    join_thread(source);
    g_autofree char *reason = find_reason(source);
    g_free(source->warning);
    source->warning = g_strdup_printf("%s gave no result for any sample: %s",
                                      source->given.name ? "--task-name" : "--task-id", reason);
    return source->warning;
}

ThreadList *task_source_compile_list(TaskSource *source, GPtrArray *notes)
{
    join_thread(source);
    if (source->file == NO_FILE || !source->system)
        return NULL;
    g_autoptr(GError) failure = NULL;
    ThreadList *list = thread_list_compile(image_set_image(source->images, source->file),
                                           source->arch, source->system, &failure);
    if (!list)
        g_ptr_array_add(notes, g_strdup_printf("not following %s's own list of threads: %s",
                                               source->system, failure->message));
    return list;
}

bool task_source_offset(TaskSource *source, uint64_t *offset)
{
    return image_set_offset(source->images, source->file, offset);
}
