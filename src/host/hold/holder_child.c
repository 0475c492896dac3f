#include "host/hold/holder_child.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/hold/traced_thread.h"

// A thread that is on a core stops within this time, which is less than it takes to be woken.
#define SPIN_NS (20 * NS_PER_US)

// The child's own record of a slot.
typedef struct {
    TracedThread thread;
    bool interrupted;
    ThreadTimes when_interrupted;
    int64_t turns_when_released;
} Subject;

typedef struct {
    HoldBoard *board;
    pid_t qemu;
    HolderJob job;
    TracedThread self;
    unsigned interrupted; // how many subjects are
    Subject subjects[HOLDER_SLOTS];
} Child;

static void answer(Child *child, unsigned slot, int error)
{
    child->board->slots[slot].answer.error = error;
    child->board->slots[slot].state = SLOT_ANSWERED;
}

// Releases the thread if it has stopped. It had not, or was not to be expected to, at `unseen_ns`.
static void finish_hold(Child *child, unsigned slot, int64_t unseen_ns)
{
    Subject *subject = &child->subjects[slot];
    ThreadStop stop = traced_thread_poll(&subject->thread);
    if (stop == THREAD_NOT_YET_STOPPED)
        return;
    if (stop == THREAD_STOPPED) {
        child->job.read(child->job.context, slot);
        ThreadTimes turns = traced_thread_times(&subject->thread);
        if (!traced_thread_release(&subject->thread))
            return;
        subject->turns_when_released = turns.turns;
        // Time for which it waited for a core is the host's doing. That wait may have begun before
        // the interrupt, so it must not take away from the time for which it is known to have
        // stood.
        HolderAnswer *result = &child->board->slots[slot].answer;
        int64_t waited_ns = turns.waited_ns - subject->when_interrupted.waited_ns;
        int64_t since_ns = result->still_since_ns;
        result->held_ns = clock_now_ns() - CLAMP(unseen_ns, since_ns, since_ns + MAX(waited_ns, 0));
    }
    subject->interrupted = false;
    child->interrupted--;
    answer(child, slot, stop == THREAD_STOPPED ? 0 : ESRCH);
}

static void finish_holds(Child *child, int64_t unseen_ns)
{
    for (unsigned slot = 0; child->interrupted && slot < child->board->used; slot++) {
        if (child->subjects[slot].interrupted)
            finish_hold(child, slot, unseen_ns);
    }
}

// To interrupt a thread that has had no turn since its last hold would cost it the next turn too.
static bool read_without_hold(Child *child, unsigned slot, int64_t turns)
{
    const Subject *subject = &child->subjects[slot];
    if (!turns)
        return false;
    if (turns != subject->turns_when_released) {
        bool sleeps = traced_thread_sleeps(&subject->thread);
        child->board->slots[slot].answer.woken = sleeps && child->job.wakes_sleepers;
        if (!sleeps || child->job.wakes_sleepers)
            return false;
    }
    child->job.read(child->job.context, slot);
    return traced_thread_times(&subject->thread).turns == turns;
}

static void begin_hold(Child *child, unsigned slot)
{
    Subject *subject = &child->subjects[slot];
    HoldSlot *question = &child->board->slots[slot];
    if (subject->thread.id != question->thread) {
        if (subject->thread.id)
            traced_thread_close(&subject->thread);
        *subject = (Subject){traced_thread_open(child->qemu, question->thread)};
    }
    subject->when_interrupted = traced_thread_times(&subject->thread);
    question->answer =
        (HolderAnswer){.still_since_ns = clock_now_ns(), .before = subject->when_interrupted};
    question->answer.before.behind_lock =
        thread_is_behind_lock(child->qemu, subject->thread.syscall);
    if (!question->must_hold && read_without_hold(child, slot, subject->when_interrupted.turns)) {
        answer(child, slot, 0);
        return;
    }
    int error = traced_thread_interrupt(&subject->thread);
    if (error) {
        answer(child, slot, error);
        return;
    }
    int64_t start_ns = question->answer.still_since_ns = clock_now_ns();
    subject->interrupted = true;
    child->interrupted++;
    for (int64_t now_ns = start_ns; subject->interrupted && now_ns - start_ns < SPIN_NS;
         now_ns = clock_now_ns())
        finish_holds(child, now_ns);
}

// Returns the channel's new descriptor, which is all that stays open.
static int detach(int channel)
{
    setsid();
    // Without "qprof" in its name, suspending qprof by name spares it.
    prctl(PR_SET_NAME, "vcpu-holder");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    // The kernel sends none for a stop if qprof was started with this signal ignored.
    (void)signal(SIGCHLD, SIG_DFL);
    dup2(channel, 0);
    closefrom(1);
    return 0;
}

// Sleeps until there is a question or a thread has stopped, and says when that was. On a busy host
// it is well before this process runs again. False once qprof has gone.
static bool await_news(Child *child, struct pollfd *watched, int64_t *woken_ns)
{
    int64_t before_ns = child->interrupted ? traced_thread_times(&child->self).waited_ns : 0;
    poll(watched, 2, -1);
    *woken_ns = clock_now_ns();
    if (child->interrupted)
        *woken_ns -= traced_thread_times(&child->self).waited_ns - before_ns;
    struct signalfd_siginfo drained;
    if (watched[1].revents && read(watched[1].fd, &drained, sizeof drained) < 0)
        return false;
    return !watched[0].revents || recv(watched[0].fd, &drained, sizeof drained, 0) > 0;
}

static void serve(Child *child, int channel)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGCHLD);
    struct pollfd watched[] = {{channel, POLLIN}, {signalfd(-1, &stops, 0), POLLIN}};
    child->self = traced_thread_open(getpid(), getpid());
    int64_t woken_ns;
    while (watched[1].fd >= 0 && await_news(child, watched, &woken_ns)) {
        bool busy = child->interrupted;
        finish_holds(child, woken_ns);
        for (unsigned slot = 0; slot < child->board->used; slot++) {
            if (child->board->slots[slot].state != SLOT_ASKED || child->subjects[slot].interrupted)
                continue;
            begin_hold(child, slot);
            busy = true;
        }
        if (busy && !child->interrupted)
            send(channel, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

void holder_child_main(HoldBoard *board, pid_t qemu, const HolderJob *job, int channel)
{
    static Child child;
    child.board = board;
    child.qemu = qemu;
    child.job = *job;
    serve(&child, detach(channel));
    if (job->leave)
        job->leave(job->context);
    _exit(0);
}
