#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/describe.h"
#include "qemu/launch/shim.h"

// A closed standard stream's number would go to the next socket or recording that is opened.
// Standard output is plugged read-only, so that writing results to it still fails.
static void plug_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDERR_FILENO ? O_WRONLY : O_RDONLY) != fd)
            _exit(EXIT_FAILED);
    }
}

static void do_nothing(int signal_number)
{
}

// Makes such writes fail rather than kill. Unlike SIG_IGN, a handler is not passed on to children.
static void survive_failed_writes(void)
{
    struct sigaction action = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
}

static void fail_for_memory(void)
{
    fputs("qprof: error: out of memory; allow qprof more, or ask for less, as with --time, --focus "
          "or --limit\n",
          stderr);
    _exit(EXIT_FAILED);
}

static int dispatch(int argc, char **argv)
{
    g_autofree char *program = g_path_get_basename(argv[0]);
    if (strcmp(program, command_qprofiler.name) == 0)
        return command_run(&command_qprofiler, argc, argv);
    if (argc < 2) {
        commands_print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return command_run(&command_help, argc - 1, argv + 1);
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("qprof " QPROF_VERSION);
        return EXIT_DONE;
    }
    if (strcmp(argv[1], "--describe") == 0) {
        describe_programs();
        return EXIT_DONE;
    }
    g_autoptr(GError) error = NULL;
    const Command *command = commands_find(argv[1], &error);
    return command ? command_run(command, argc - 1, argv + 1) : command_fail(error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (shim_is_invoked(argv[0]) && !shim_main(argv, &error))
        return command_fail(error);
    plug_closed_streams();
    survive_failed_writes();
    error_on_out_of_memory(fail_for_memory);
    return command_finish(dispatch(argc, argv));
}
