#include "host/detached.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/self.h"

// Returns the channel's new descriptor.
static int detach(const char *name, int channel)
{
    self_name_thread(name);
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGTSTP};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        (void)signal(ignored[i], SIG_IGN);

    const int kept = STDERR_FILENO + 1;
    dup2(channel, kept);
    closefrom(kept + 1);
    for (int fd = 0; fd < kept; fd++) {
        close(fd);
        open("/dev/null", O_RDWR);
    }
    return kept;
}

bool detached_start(const char *name, int channel, DetachedMain *run, void *data)
{
    pid_t middle = fork();
    if (middle == 0) {
        setsid();
        pid_t child = fork();
        if (child == 0)
            run(detach(name, channel), data);
        _exit(child < 0 ? errno : 0);
    }
    if (middle < 0)
        return false;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(middle, &status, 0));
    errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
    return status == 0;
}
