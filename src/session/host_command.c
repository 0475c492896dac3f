#include "session/host_command.h"

#include <signal.h>
#include <sys/wait.h>

#include "host/interrupt.h"

static void redirect(void *outputs)
{
    terminal_redirect(*(Outputs *)outputs);
}

bool host_command_start(HostCommand *command, char **arguments, GError **error)
{
    command->name = arguments[0];
    g_autoptr(GError) cause = NULL;
    return g_spawn_async(NULL, arguments, NULL,
                         G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                             G_SPAWN_CHILD_INHERITS_STDIN,
                         redirect, &command->outputs, &command->pid, &cause) ||
           error_set(error, ERROR_FAILED, "%s; check the command after `--`", cause->message);
}

bool host_command_ended(HostCommand *command)
{
    if (!command->pid || waitpid(command->pid, &command->wait_status, WNOHANG) == 0)
        return command->ended;
    command->pid = 0;
    command->ended = true;
    return true;
}

char *host_command_finish(HostCommand *command)
{
    if (command->pid)
        kill(command->pid, SIGTERM);
    g_autoptr(GError) failure = NULL;
    if (g_spawn_check_wait_status(command->wait_status, &failure) || interrupt_requested())
        return NULL;
    return g_strdup_printf("%s: %s", command->name, failure->message);
}
