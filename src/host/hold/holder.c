#include "host/hold/holder.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/shared_memory.h"

// Another qprof has the thread for a moment at a time.
#define TRIES 8
#define TRY_GAP_NS NS_PER_MS
#define TRY_WAIT_NS (10 * NS_PER_SECOND)

// What qprof itself keeps of a slot's thread.
typedef struct {
    pid_t thread;
    int schedstat, stat; // descriptors, only for a thread that is signalled
    HolderAnswer asked;  // likewise: what was known as the question was put
    HolderAnswer latest;
    int64_t excused_ns; // its waits for a core that were the holder's own doing
} Ledger;

struct Holder {
    SharedMemory shared;
    HoldBoard *board;
    pid_t qemu;
    pid_t child; // or 0, if the threads are signalled
    int signal;
    int channel;
    bool other_side_ended;
    Ledger ledgers[HOLDER_SLOTS];
};

Holder *holder_start(pid_t qemu, const HolderJob *job, GError **error)
{
    SharedMemory shared;
    if (!shared_memory_create(&shared, sizeof(HoldBoard), error))
        return NULL;
    int ends[2] = {-1, -1};
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        holder_child_main(shared.data, qemu, job, ends[1]);
    if (pid < 0) {
        error_set(error, ERROR_UNAVAILABLE, "cannot start the process that holds vCPUs: %s",
                  g_strerror(errno));
        shared_memory_clear(&shared);
        if (ends[0] >= 0) {
            close(ends[0]);
            close(ends[1]);
        }
        return NULL;
    }
    close(ends[1]);
    Holder *holder = holder_by_signal(qemu, 0, shared.data, ends[0]);
    holder->shared = shared;
    holder->child = pid;
    return holder;
}

Holder *holder_by_signal(pid_t qemu, int signal, HoldBoard *board, int channel)
{
    Holder *holder = g_new0(Holder, 1);
    holder->board = board;
    holder->qemu = qemu;
    holder->signal = signal;
    holder->channel = channel;
    return holder;
}

static void close_ledger(const Holder *holder, Ledger *ledger)
{
    if (holder->signal && ledger->thread) {
        close(ledger->schedstat);
        close(ledger->stat);
    }
    *ledger = (Ledger){0};
}

void holder_free(Holder *holder)
{
    if (!holder)
        return;
    if (holder->child) {
        kill(holder->child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(holder->child, NULL, 0));
        close(holder->channel);
    }
    for (unsigned slot = 0; slot < HOLDER_SLOTS; slot++)
        close_ledger(holder, &holder->ledgers[slot]);
    shared_memory_clear(&holder->shared);
    g_free(holder);
}

bool holder_is_asked(const Holder *holder, unsigned slot)
{
    return holder->board->slots[slot].state != SLOT_FREE;
}

void holder_ask(Holder *holder, unsigned slot, pid_t thread)
{
    Ledger *ledger = &holder->ledgers[slot];
    if (ledger->thread != thread) {
        close_ledger(holder, ledger);
        ledger->thread = thread;
        ledger->schedstat = holder->signal ? thread_times_open(holder->qemu, thread) : -1;
        ledger->stat = holder->signal ? thread_stat_open(holder->qemu, thread) : -1;
    }
    if (holder->signal)
        ledger->asked = (HolderAnswer){.before = thread_times_read(ledger->schedstat),
                                       .woken = thread_is_asleep(ledger->stat),
                                       .still_since_ns = clock_now_ns()};
    HoldBoard *board = holder->board;
    board->used = MAX(board->used, slot + 1);
    board->slots[slot].thread = thread;
    board->slots[slot].state = SLOT_ASKED;
}

static bool lacks_answers(const Holder *holder)
{
    for (unsigned slot = 0; slot < holder->board->used; slot++) {
        if (holder->board->slots[slot].state == SLOT_ASKED)
            return true;
    }
    return false;
}

// A thread that has yet to answer is signalled again, since QEMU may have had its own handler back
// for a moment.
static void signal_threads(Holder *holder)
{
    for (unsigned slot = 0; slot < holder->board->used; slot++) {
        HoldSlot *question = &holder->board->slots[slot];
        if (question->state != SLOT_ASKED ||
            tgkill(holder->qemu, holder->ledgers[slot].thread, holder->signal) == 0)
            continue;
        question->answer = (HolderAnswer){errno};
        question->state = SLOT_ANSWERED;
    }
}

void holder_run(Holder *holder, int64_t deadline_ns)
{
    if (holder->signal && !holder->other_side_ended)
        signal_threads(holder);
    else if (lacks_answers(holder))
        send(holder->channel, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    while (!holder->other_side_ended && lacks_answers(holder)) {
        struct timespec patience = clock_timespec(MAX(deadline_ns - clock_now_ns(), 0));
        if (ppoll(&(struct pollfd){holder->channel, POLLIN}, 1, &patience, NULL) <= 0)
            return;
        char drained[64];
        holder->other_side_ended = recv(holder->channel, drained, sizeof drained, 0) <= 0;
    }
}

// A thread that was woken only to be read would not otherwise have waited for a core.
static void excuse_waits(Ledger *ledger, HolderAnswer *answer)
{
    if (!answer->before.turns)
        return;
    if (ledger->latest.woken)
        ledger->excused_ns += answer->before.waited_ns - ledger->latest.before.waited_ns;
    ledger->latest = *answer;
    answer->before.waited_ns -= ledger->excused_ns;
}

bool holder_take_answer(Holder *holder, unsigned slot, HolderAnswer *answer)
{
    HoldSlot *question = &holder->board->slots[slot];
    if (question->state == SLOT_ANSWERED && holder->signal) {
        *answer = holder->ledgers[slot].asked;
        answer->error = question->answer.error;
        answer->held_ns = question->answer.held_ns;
    } else if (question->state == SLOT_ANSWERED) {
        *answer = question->answer;
    } else if (question->state == SLOT_ASKED && holder->other_side_ended) {
        *answer = (HolderAnswer){ECHILD};
    } else {
        return false;
    }
    excuse_waits(&holder->ledgers[slot], answer);
    question->state = SLOT_FREE;
    return true;
}

int holder_try(Holder *holder, pid_t thread)
{
    HolderAnswer answer = {EPERM};
    holder->board->slots[0].must_hold = true;
    for (unsigned i = 0; i < TRIES && answer.error == EPERM; i++) {
        clock_sleep_until(clock_now_ns() + (i ? TRY_GAP_NS : 0));
        holder_ask(holder, 0, thread);
        holder_run(holder, clock_now_ns() + TRY_WAIT_NS);
        // A refusal comes at once, so a thread that is slow to stop has been seized.
        if (!holder_take_answer(holder, 0, &answer))
            answer.error = 0;
    }
    holder->board->slots[0].must_hold = false;
    return answer.error;
}
