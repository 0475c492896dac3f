#include "cmd/common/session_options.h"

#include <string.h>

#include "cmd/common/command.h"
#include "session/choose.h"

#define MIN_FREQUENCY 0.001
#define MAX_FREQUENCY 200000
#define DEFAULT_MAX_STACK 256
#define DEFAULT_MAX_PAUSE_PERCENT 10

const Option session_guest_options[] = {
    {"pid", 'p', OPTION_FIELD(SessionFlags, pid), "PID",
     "That QEMU, through its own sockets or libvirt"},
    {"qmp", 0, OPTION_FIELD(SessionFlags, qmp), "ADDR", "A QMP socket: a path, HOST:PORT or :PORT",
     PATH_OF_FILE},
    {"gdb", 0, OPTION_FIELD(SessionFlags, gdb), "ADDR", "A gdbstub's socket", PATH_OF_FILE},
    {"keep-running", 0, OPTION_FIELD(SessionFlags, keep_running), NULL,
     "Leave a guest that COMMAND started running"},
    {"kernel", 'k', OPTION_FIELD(SessionFlags, kernels), "FILE[@OFFSET]",
     "Code that may run; repeatable (default: QEMU's ELF files)", PATH_OF_FILE},
    {"symbol-dir", 0, OPTION_FIELD(SessionFlags, symbol_dirs), "DIR",
     "A tree to search for whatever else runs; repeatable", PATH_OF_FOLDER},
    {"call-graph", 0, OPTION_FIELD(SessionFlags, call_graph), "METHOD",
     "How to walk stacks: auto, fp, dwarf, orc or none",
     .choices = OPTION_CHOICES("auto", "fp", "dwarf", "orc", "none")},
    {"max-stack", 0, OPTION_FIELD(SessionFlags, max_stack), "N",
     "The most frames in a stack (default 256)"},
    {"task-name", 0, OPTION_FIELD(SessionFlags, task_name), "EXPR",
     "The running thread's name in C, such as current->name; or none"},
    {"task-id", 0, OPTION_FIELD(SessionFlags, task_id), "EXPR",
     "Its number (default for both: as in Linux, FreeRTOS or xv6)"},
    {NULL},
};

const Option session_sampling_options[] = {
    {"event", 'e', OPTION_FIELD(SessionFlags, event), "EVENT",
     "time (default); or, exactly, every one of the calls or instructions",
     .choices = OPTION_CHOICES("time", "calls", "instructions")},
    {"freq", 'F', OPTION_FIELD(SessionFlags, frequency), "HZ",
     "Samples a second on each vCPU (default 1000; plugin 4000)"},
    {"sampler", 0, OPTION_FIELD(SessionFlags, sampler), "NAME",
     "auto, plugin, direct, shadow, kvm, gdb or qmp",
     .choices = OPTION_CHOICES("auto", "plugin", "direct", "shadow", "kvm", "gdb", "qmp")},
    {"clock", 0, OPTION_FIELD(SessionFlags, clock), "CLOCK",
     "Whose time to sample: host, or guest (default under -icount)",
     .choices = OPTION_CHOICES("host", "guest")},
    {"max-pause", 0, OPTION_FIELD(SessionFlags, max_pause), "PERCENT",
     "The share of time that the guest may be paused (default 10)"},
    {"witness", 0, OPTION_FIELD(SessionFlags, witness), NULL,
     "Label each stack with whether the plugin's shadow stack agrees"},
    {NULL},
};

static bool parse_count(const char *flag, const char *text, guint64 high, guint64 *count,
                        GError **error)
{
    return !text || g_ascii_string_to_unsigned(text, 10, 1, high, count, NULL) ||
           error_set(error, ERROR_USAGE,
                     "%s: '%s' is not a whole number from 1 to %" G_GUINT64_FORMAT, flag, text,
                     high);
}

static bool parse_call_graph(const char *text, CallGraph *method, GError **error)
{
    for (*method = 0; *method < CALL_GRAPH_COUNT; ++*method) {
        if (strcmp(text ? text : "auto", call_graph_names[*method]) == 0)
            return true;
    }
    return error_set(error, ERROR_USAGE,
                     "--call-graph: there is no '%s'; choose from auto, fp, dwarf, orc, none",
                     text);
}

static bool parse_max_pause(const char *text, double *share, GError **error)
{
    g_autofree char *number =
        text ? g_strndup(text, strlen(text) - g_str_has_suffix(text, "%")) : NULL;
    if (!command_parse_number("--max-pause", number, 0, 100, DEFAULT_MAX_PAUSE_PERCENT, share,
                              error))
        return false;
    *share /= 100;
    return true;
}

static bool check_counted_stacks(const SessionFlags *flags, Event event, SessionOptions *options,
                                 GError **error)
{
    if (event == EVENT_CALLS)
        return options->call_graph == CALL_GRAPH_AUTO ||
               error_set(error, ERROR_USAGE,
                         "-e calls follows each call, and walks no stack; leave out --call-graph");
    if (flags->call_graph && options->call_graph != CALL_GRAPH_NONE)
        return error_set(error, ERROR_USAGE,
                         "-e instructions walks no stack; leave out --call-graph, or give it auto "
                         "to count for each call path");
    if (options->tasks.name || options->tasks.id)
        return error_set(error, ERROR_USAGE,
                         "-e instructions records no threads; leave out --task-name and --task-id, "
                         "or add --call-graph auto");
    options->call_graph = CALL_GRAPH_NONE;
    return true;
}

static bool parse_event(const SessionFlags *flags, SessionOptions *options, GError **error)
{
    Event event = flags->event ? event_parse(flags->event) : EVENT_TIME;
    if (event == EVENT_TIME)
        return true;
    if (event == EVENT_COUNT)
        return error_set(error, ERROR_USAGE,
                         "--event: there is no '%s'; choose from time, calls, instructions",
                         flags->event);
    options->by_instructions =
        event == EVENT_INSTRUCTIONS && g_strcmp0(flags->call_graph, "auto") == 0;
    if (options->by_instructions)
        event = EVENT_CALLS;
    options->sampler = sampler_find(options->sampler ? options->sampler->name : NULL, event);
    if (!options->sampler)
        return error_set(error, ERROR_USAGE, "only the plugin can count %s; leave out --sampler",
                         flags->event);
    if (flags->frequency)
        return error_set(error, ERROR_USAGE, "-e %s counts every one, at no rate; leave out --freq",
                         flags->event);
    return check_counted_stacks(flags, event, options, error);
}

static bool parse_witness(const SessionFlags *flags, SessionOptions *options, GError **error)
{
    options->witness = flags->witness;
    if (!flags->witness)
        return true;
    if (!options->sampler)
        options->sampler = &sampler_plugin;
    return (options->sampler == &sampler_plugin && options->call_graph != CALL_GRAPH_NONE) ||
           error_set(error, ERROR_USAGE,
                     "--witness judges the stacks that the plugin samples; leave out -e, --sampler "
                     "and --call-graph none");
}

static bool parse_clock(const char *text, SessionOptions *options, GError **error)
{
    if (!text)
        return true;
    options->clock = strcmp(text, "guest") == 0 ? CLOCK_WISH_GUEST : CLOCK_WISH_HOST;
    if (options->clock == CLOCK_WISH_HOST && strcmp(text, "host") != 0)
        return error_set(error, ERROR_USAGE, "--clock: there is no '%s'; choose from host, guest",
                         text);
    if (options->sampler && options->sampler->event == EVENT_INSTRUCTIONS)
        return error_set(error, ERROR_USAGE,
                         "-e instructions counts every one, by no clock; leave out --clock");
    if (options->clock == CLOCK_WISH_GUEST && options->sampler &&
        !options->sampler->has_guest_clock)
        return error_set(error, ERROR_USAGE,
                         "only the plugin can follow the guest's clock; leave out --sampler");
    return true;
}

static TaskExpressions parse_tasks(const SessionFlags *flags)
{
    return (TaskExpressions){g_strcmp0(flags->task_name, "none") ? flags->task_name : NULL,
                             g_strcmp0(flags->task_id, "none") ? flags->task_id : NULL,
                             .recognise = !flags->task_name && !flags->task_id};
}

static bool parse_command(int argc, char **argv, char ***command, GError **error)
{
    *command = argc > 2 ? argv + 2 : NULL;
    if (argc > 1 && strcmp(argv[1], "--") != 0)
        return error_set(error, ERROR_USAGE,
                         "unexpected '%s'; a command goes after `--`, and a kernel after -k",
                         argv[1]);
    if (argc == 2)
        return error_set(error, ERROR_USAGE, "there is no command after `--`");
    return true;
}

bool session_flags_resolve(const SessionFlags *flags, int argc, char **argv,
                           SessionOptions *options, char ***host_command, GError **error)
{
    guint64 pid = 0;
    guint64 max_stack = DEFAULT_MAX_STACK;
    char **command;
    *options = (SessionOptions){.image_specs = flags->kernels,
                                .symbol_dirs = flags->symbol_dirs,
                                .tasks = parse_tasks(flags)};
    if (!parse_command(argc, argv, &command, error) ||
        !parse_count("--pid", flags->pid, G_MAXINT, &pid, error) ||
        !parse_count("--max-stack", flags->max_stack, WALK_MAX_DEPTH, &max_stack, error) ||
        !parse_call_graph(flags->call_graph, &options->call_graph, error) ||
        !parse_max_pause(flags->max_pause, &options->max_pause, error) ||
        !command_parse_number("--freq", flags->frequency, MIN_FREQUENCY, MAX_FREQUENCY, 0,
                              &options->frequency, error) ||
        !sampler_by_name(flags->sampler ? flags->sampler : "auto", &options->sampler, error) ||
        !parse_event(flags, options, error) || !parse_clock(flags->clock, options, error) ||
        !parse_witness(flags, options, error))
        return false;
    bool attaching = flags->qmp || flags->gdb || pid;
    if (flags->keep_running && (attaching || !command))
        return error_set(error, ERROR_USAGE,
                         "--keep-running is for a guest that `-- COMMAND` starts; any other is "
                         "always left running");
    options->max_depth = max_stack;
    options->guest = (GuestChoice){
        .qmp_address = flags->qmp,
        .gdb_address = flags->gdb,
        .pid = (pid_t)pid,
        .command = attaching ? NULL : command,
        .keep_running = flags->keep_running,
        .wants_pauses = flags->sampler && strcmp(flags->sampler, "auto") != 0 &&
                        options->sampler->pausing != PAUSES_NEVER,
    };
    *host_command = attaching ? command : NULL;
    return true;
}
