#include "qemu/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/self.h"
#include "qemu/cli/local_qemu.h"
#include "qemu/launch/handover.h"
#include "qemu/launch/shim.h"

#define CHECK_GAP_NS (5 * NS_PER_MS)
#define SEARCH_GAP_NS (500 * NS_PER_MS)
// For a QEMU that a script left to start in the background.
#define STRAGGLER_PATIENCE_NS (2 * NS_PER_SECOND)
// A socket with wait=on holds QEMU's start up until someone connects.
#define START_TIMEOUT_MS (5 * 60 * 1000)
#define SIGHTINGS_OF_A_STRAY 3
#define EXIT_CANNOT_RUN 127

#define QEMU_ARGS_ADVICE                                                                      \
    "Have it run qemu-system-* from PATH; or add the flags that `qprof qemu-args` prints to " \
    "its QEMU, start it yourself, and run qprof without `-- COMMAND`"

#define USER_MODE_ADVICE                                                              \
    "is QEMU's user mode, which qprof does not serve. Run the program in a guest of " \
    "qemu-system-*; or add QEMU's -perfmap, and use perf"

struct Launch {
    Guard *guard;
    bool keep_running;
    Terminal terminal;
    Outputs outputs;
    const char *folder;
    const char *name; // the command's, while launch_run() lasts
    bool is_qemu;     // the command is QEMU itself
    pid_t pid;
    int wait_status;
    int64_t ended_ns; // 0 while the command runs
    Handover handover;
    bool released;
    pid_t stray;
    unsigned stray_sightings;
};

Launch *launch_new(Guard *guard, bool keep_running, Outputs outputs)
{
    Launch *launch = g_new0(Launch, 1);
    launch->guard = guard;
    launch->keep_running = keep_running;
    launch->outputs = outputs;
    terminal_save(&launch->terminal);
    return launch;
}

// Runs in the child, and returns the reason if the command could not be run.
static char *become_command(const Launch *launch, char **command, char **environment)
{
    guard_set_command(launch->guard, process_identify(getpid()));
    terminal_redirect(launch->outputs);
    if (launch->is_qemu) {
        g_autoptr(GError) failure = NULL;
        handover_exec(launch->folder, command, &failure);
        return g_strdup(failure->message);
    }
    environ = environment;
    execvp(command[0], command);
    return g_strdup_printf("cannot run %s: %s", command[0], g_strerror(errno));
}

static bool spawn(Launch *launch, char **command, GError **error)
{
    g_auto(GStrv) environment = launch->is_qemu ? NULL : shim_install(launch->folder, error);
    if (!launch->is_qemu && !environment)
        return false;

    // The child reports a failure through a pipe that a successful exec closes.
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return error_set(error, ERROR_FAILED, "cannot run %s: %s", command[0], g_strerror(errno));
    launch->pid = fork();
    if (launch->pid == 0) {
        char *reason = become_command(launch, command, environment);
        _exit(write(report[1], reason, strlen(reason)) < 0 ? EXIT_FAILURE : EXIT_CANNOT_RUN);
    }
    char reason[1024] = "";
    if (launch->pid < 0)
        g_snprintf(reason, sizeof reason, "cannot run %s: %s", command[0], g_strerror(errno));
    close(report[1]);
    ssize_t count = TEMP_FAILURE_RETRY(read(report[0], reason, sizeof reason - 1));
    close(report[0]);
    return (launch->pid > 0 && count <= 0) ||
           error_set(error, ERROR_FAILED, "%s. Check the command after --", reason);
}

// Returns whether qprof has children left. Orphans of the command are among them.
static bool reap(Launch *launch)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == launch->pid) {
            launch->wait_status = status;
            launch->ended_ns = clock_now_ns();
        }
    }
    return pid == 0;
}

static void fail_as_ended(const Launch *launch, GError **error)
{
    int status = launch->wait_status;
    g_autofree char *how = WIFSIGNALED(status)
                               ? g_strdup(g_strsignal(WTERMSIG(status)))
                               : g_strdup_printf("exit status %d", WEXITSTATUS(status));
    if (launch->handover.qemu.pid)
        error_set(error, ERROR_FAILED,
                  "QEMU ended before its guest started (%s: %s). Its own message should be "
                  "above; check that the command works without qprof",
                  launch->name, how);
    else if (launch->is_qemu)
        error_set(error, ERROR_FAILED, "%s ended (%s) without running a guest. Check its flags",
                  launch->name, how);
    else
        error_set(
            error, ERROR_FAILED, "%s ended (%s) without starting a QEMU that qprof could reach. %s",
            launch->name, how,
            status ? "Check that it works without qprof. " QEMU_ARGS_ADVICE : QEMU_ARGS_ADVICE);
}

// Fails once a QEMU that came through no shim has been running for a while.
static bool check_for_stray(Launch *launch, GError **error)
{
    g_autoptr(GArray) descendants = process_descendants(getpid());
    g_autoptr(GPtrArray) qemus = local_qemu_among(descendants);
    for (guint i = 0; i < qemus->len; i++) {
        const LocalQemu *qemu = qemus->pdata[i];
        g_autofree char *program = process_executable(qemu->pid);
        g_autofree char *own_program = process_executable(getpid());
        if (g_strcmp0(program, own_program) == 0)
            continue;
        launch->stray_sightings = qemu->pid == launch->stray ? launch->stray_sightings + 1 : 1;
        launch->stray = qemu->pid;
        if (launch->stray_sightings < SIGHTINGS_OF_A_STRAY)
            return true;
        guard_set_qemu(launch->guard, process_identify(qemu->pid));
        return error_set(error, ERROR_FAILED,
                         "%s started %s without going through PATH, so qprof could not add its "
                         "flags. " QEMU_ARGS_ADVICE,
                         launch->name, qemu->arguments[0]);
    }
    launch->stray = 0;
    return true;
}

static Qmp *await_qemu(Launch *launch, GError **error)
{
    g_autofree char *socket = handover_socket(launch->folder);
    int64_t search_ns = clock_now_ns() + SEARCH_GAP_NS;
    for (;;) {
        // What has ended is noted first, since -daemonize ends only once the socket is there.
        bool children_left = reap(launch);
        bool starting = handover_read(launch->folder, &launch->handover) &&
                        process_is_alive(launch->handover.qemu);
        if (starting)
            guard_set_qemu(launch->guard, launch->handover.qemu);

        int64_t now_ns = clock_now_ns();
        g_autoptr(GError) failure = NULL;
        Qmp *qmp = qmp_open(socket, START_TIMEOUT_MS, &failure);
        if (qmp) {
            handover_read(launch->folder, &launch->handover);
            return qmp;
        }
        if (clock_now_ns() - now_ns >= START_TIMEOUT_MS * NS_PER_MS) {
            g_propagate_prefixed_error(error, g_steal_pointer(&failure), "QEMU did not start: ");
            return NULL;
        }

        if (!starting && now_ns >= search_ns) {
            if (!check_for_stray(launch, error))
                return NULL;
            search_ns = now_ns + SEARCH_GAP_NS;
        }
        bool given_up = launch->ended_ns && !starting && !launch->stray &&
                        now_ns - launch->ended_ns > STRAGGLER_PATIENCE_NS;
        if (!children_left || given_up) {
            fail_as_ended(launch, error);
            return NULL;
        }
        clock_sleep_until(now_ns + CHECK_GAP_NS);
    }
}

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};

Qmp *launch_run(Launch *launch, char **command, const char *plugin_path, char **plugin_absent,
                GError **error)
{
    if (command_line_names_user_mode(command[0])) {
        error_set(error, ERROR_USAGE, "%s " USER_MODE_ADVICE, command[0]);
        return NULL;
    }
    launch->name = command[0];
    launch->is_qemu = command_line_names_qemu(command[0]);
    launch->folder = guard_private_folder(launch->guard, error);
    if (!launch->folder || !handover_offer(launch->folder, plugin_path, error))
        return NULL;

    struct sigaction handlers[G_N_ELEMENTS(ending_signals)];
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++) {
        sigaction(ending_signals[i], NULL, &handlers[i]);
        if (handlers[i].sa_handler != SIG_IGN)
            (void)signal(ending_signals[i], SIG_DFL);
    }
    // A QEMU that goes into the background stays qprof's descendant, so that it can be found, and
    // so that Yama lets qprof read its memory.
    self_adopt_orphans(true);
    Qmp *qmp = spawn(launch, command, error) ? await_qemu(launch, error) : NULL;
    self_adopt_orphans(false);
    for (size_t i = 0; i < G_N_ELEMENTS(ending_signals); i++)
        sigaction(ending_signals[i], &handlers[i], NULL);

    handover_withdraw(launch->folder);
    *plugin_absent = g_steal_pointer(&launch->handover.plugin_absent);
    return qmp;
}

bool launch_release(Launch *launch, Qmp *qmp, GError **error)
{
    if (launch->released)
        return true;
    launch->released = true;
    if (!launch->handover.wants_to_wait) {
        g_autoptr(json_object) result = qmp_execute(qmp, "cont", NULL, error);
        if (!result)
            return false;
    }
    if (launch->keep_running)
        guard_set_command(launch->guard, (Process){0});
    return true;
}

void launch_free(Launch *launch)
{
    if (!launch)
        return;
    if (launch->pid > 0 && !launch->ended_ns)
        waitpid(launch->pid, NULL, WNOHANG);
    terminal_restore(&launch->terminal);
    handover_clear(&launch->handover);
    g_free(launch);
}
