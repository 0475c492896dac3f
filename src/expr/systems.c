#include "expr/systems.h"

#include "expr/compiler.h"

#define LINUX_MAX_PID (1U << 22)

typedef struct {
    const char *name;
    unsigned machine;       // 0 for any
    const char *symbols[4]; // it has all of these
    const char *parts[TASK_PART_COUNT];
    bool id_is_optional; // some builds lack it
    bool pointer_is_per_cpu;
    uint64_t max_id; // 0 for TASK_MAX_ID
} System;

#define LINUX(task)                                                       \
    .name = "Linux", .pointer_is_per_cpu = true, .max_id = LINUX_MAX_PID, \
    .parts = {task "->comm", task "->group_leader->comm", task "->pid", task "->tgid"}
#define PER_CPU_TASK(base, variable) "(*(struct task_struct **)(" base " + (long)&" variable "))"
#define FREERTOS(task)                                                      \
    .name = "FreeRTOS", .id_is_optional = true,                             \
    .parts = {task "->pcTaskName", [TASK_THREAD_ID] = task "->uxTCBNumber", \
              [TASK_STARTED] = "xSchedulerRunning"}
#define XV6_PROCESS "cpus[$cpu].proc"

// The first that fits is taken.
static const System systems[] = {
    {LINUX("((struct pcpu_hot *)($gs_base + (long)&pcpu_hot))->current_task"), .machine = EM_X86_64,
     .symbols = {"init_task", "__per_cpu_offset", "pcpu_hot"}},
    {LINUX(PER_CPU_TASK("$gs_base", "current_task")), .machine = EM_X86_64,
     .symbols = {"init_task", "__per_cpu_offset", "current_task"}},
    // SP_EL0 holds the task too, but not while a program runs.
    {LINUX(PER_CPU_TASK("$tpidr_el1", "__entry_task")), .machine = EM_AARCH64,
     .symbols = {"init_task", "__per_cpu_offset", "__entry_task"}},
    {FREERTOS("pxCurrentTCB"), .symbols = {"pxCurrentTCB", "xSchedulerRunning"}},
    {FREERTOS("pxCurrentTCBs[$cpu]"), .symbols = {"pxCurrentTCBs", "xSchedulerRunning"}},
    {"xv6", .symbols = {"cpus", "initproc", "forkret", "swtch"},
     .parts = {XV6_PROCESS "->name", XV6_PROCESS "->name", XV6_PROCESS "->pid",
               XV6_PROCESS "->pid"}},
};

typedef struct {
    Scope scope;
    const System *system;
    TaskPrograms *programs;
    GError *error;
} Job;

static const System *recognise(const Scope *scope, unsigned machine)
{
    for (const System *system = systems; system < systems + G_N_ELEMENTS(systems); system++) {
        bool fits = !system->machine || system->machine == machine;
        for (size_t i = 0; fits && i < G_N_ELEMENTS(system->symbols) && system->symbols[i]; i++)
            fits = scope_has_symbol(scope, system->symbols[i]);
        if (fits)
            return system;
    }
    return NULL;
}

static void compile_parts(void *context, TypeSource *types)
{
    Job *job = context;
    const System *system = job->system;
    job->scope.types = types;
    g_clear_error(&job->error);
    if (system->name && !types) {
        error_set(&job->error, ERROR_UNAVAILABLE, "it has no types; build it with -g");
        return;
    }
    for (TaskPart part = 0; part < TASK_PART_COUNT && !job->error; part++) {
        if (!system->parts[part] ||
            expr_compile(&job->scope, system->parts[part],
                         part < TASK_THREAD_ID ? EXPR_TEXT : EXPR_NUMBER,
                         &job->programs->parts[part],
                         part == TASK_THREAD_ID && system->id_is_optional ? NULL : &job->error))
            continue;
        if (!system->name)
            g_prefix_error(&job->error,
                           "%s: ", part == TASK_THREAD_ID ? "--task-id" : "--task-name");
    }
}

// Until 6.14, Linux on x86-64 links its per-CPU variables at 0.
static uint64_t find_fixed_end(Image *image)
{
    uint64_t address = 0;
    size_t size = 0;
    return image_section(image, ".data..percpu", &address, &size) && address == 0 ? size : 0;
}

bool systems_compile(Image *image, const Arch *arch, TaskExpressions given, TaskPrograms *programs,
                     const char **system, GError **error)
{
    g_autoptr(GArray) symbols = image_all_symbols(image);
    unsigned word_bytes = image_word_bytes(image) ? image_word_bytes(image) : arch->word_bytes;
    System described = {.parts = {given.name, [TASK_THREAD_ID] = given.id}};
    Job job = {{image_path(image), arch, word_bytes, symbols}, &described, programs};
    if (given.recognise)
        job.system = recognise(&job.scope, image_machine(image));
    *system = job.system ? job.system->name : NULL;
    if (!job.system)
        return error_set(error, ERROR_UNAVAILABLE, "%s is no known system", image_path(image));
    job.scope.fixed_below = find_fixed_end(image);
    *programs = (TaskPrograms){.max_id = job.system->max_id ? job.system->max_id : TASK_MAX_ID,
                               .pointer_is_per_cpu = job.system->pointer_is_per_cpu};
    image_visit_types(image, compile_parts, &job);
    if (job.error)
        g_propagate_error(error, job.error);
    return !job.error;
}
