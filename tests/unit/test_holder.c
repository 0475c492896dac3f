// The holder, on a child process that stands in for a vCPU's thread.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/hold/holder.h"
#include "host/hold/traced_thread.h"
#include "host/shared_memory.h"

#define PATIENCE_NS (30 * NS_PER_SECOND)

static SharedMemory memory;
static struct {
    _Atomic uint64_t rounds;  // of the subject's loop
    _Atomic unsigned signals; // that it has taken
    _Atomic bool sleepy;      // it is to wait for a signal
    _Atomic bool moved;       // during the latest read
    _Atomic bool fatal;       // a read is to kill the holder
} * shared;
static pid_t subject;
static Holder *holder;

#define AWAIT(condition)                                                   \
    for (int64_t start_ns = clock_now_ns(); !(condition); g_usleep(100)) { \
        assert_true(clock_now_ns() - start_ns < PATIENCE_NS);              \
    }

static void count_signal(int number)
{
    shared->signals++;
}

static void read_subject(void *context, unsigned slot)
{
    if (shared->fatal)
        kill(getpid(), SIGKILL);
    uint64_t rounds = shared->rounds;
    g_usleep(50);
    shared->moved = shared->rounds != rounds;
}

static void assert_runs(void)
{
    uint64_t rounds = shared->rounds;
    AWAIT(shared->rounds != rounds);
}

static int set_up(void **unused)
{
    assert_true(shared_memory_create(&memory, sizeof *shared, NULL));
    shared = memory.data;
    subject = fork();
    if (subject == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, getppid());
        sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal}, NULL);
        for (;; shared->rounds++) {
            if (shared->sleepy)
                pause();
        }
    }
    assert_runs();
    holder = holder_start(subject, &(HolderJob){read_subject}, NULL);
    return holder ? 0 : -1;
}

static int tear_down(void **unused)
{
    holder_free(holder);
    if (subject) {
        kill(subject, SIGKILL);
        waitpid(subject, NULL, 0);
    }
    shared_memory_clear(&memory);
    return 0;
}

static HolderAnswer ask(void)
{
    HolderAnswer answer;
    holder_ask(holder, 0, subject);
    holder_run(holder, clock_now_ns() + PATIENCE_NS);
    assert_true(holder_take_answer(holder, 0, &answer));
    return answer;
}

static void test_a_running_thread_stands_still_and_the_time_is_told(void **unused)
{
    for (int i = 0; i < 20; i++) {
        assert_runs();
        int64_t start_ns = clock_now_ns();
        HolderAnswer answer = ask();
        assert_int_equal(answer.error, 0);
        assert_false(shared->moved);
        assert_in_range(answer.held_ns, 50 * NS_PER_US, clock_now_ns() - start_ns);
    }
}

static void test_a_sleeping_thread_is_left_alone(void **unused)
{
    shared->sleepy = true;
    TracedThread thread = traced_thread_open(subject, subject);
    AWAIT(traced_thread_sleeps(&thread));
    int64_t turns = traced_thread_times(&thread).turns;
    HolderAnswer answer = ask();
    assert_int_equal(answer.error, 0);
    assert_int_equal(answer.held_ns, 0);
    assert_int_equal(traced_thread_times(&thread).turns, turns);
    traced_thread_close(&thread);
}

static void test_an_answer_that_nobody_takes_holds_nothing(void **unused)
{
    shared->moved = true;
    holder_ask(holder, 0, subject);
    holder_run(holder, 0);
    AWAIT(!shared->moved);
    assert_runs();
}

static void test_a_holder_that_dies_in_a_read_lets_go(void **unused)
{
    shared->fatal = true;
    assert_int_equal(ask().error, ECHILD);
    assert_runs();
    assert_int_equal(ask().error, ECHILD);
}

// A signal that comes between the seizing and the interrupt stops the thread first.
static void stop_at_a_signal(TracedThread *thread)
{
    if (ptrace(PTRACE_SEIZE, subject, NULL, NULL) != 0 || kill(subject, SIGRTMIN) != 0)
        _exit(1);
    while (traced_thread_poll(thread) == THREAD_NOT_YET_STOPPED)
        g_usleep(100);
}

static void test_a_signal_outlives_a_release_and_a_death(void **unused)
{
    for (unsigned dies = 0; dies < 2; dies++) {
        pid_t tracer = fork();
        if (tracer == 0) {
            TracedThread thread = traced_thread_open(subject, subject);
            stop_at_a_signal(&thread);
            _exit(thread.signal != SIGRTMIN || (!dies && !traced_thread_release(&thread)));
        }
        int status;
        waitpid(tracer, &status, 0);
        assert_int_equal(status, 0);
        AWAIT(shared->signals == dies + 1);
    }
}

static void test_signals_are_neither_lost_nor_doubled(void **unused)
{
    unsigned sent = 0;
    for (int i = 0; i < 100; i++) {
        holder_ask(holder, 0, subject);
        holder_run(holder, 0);
        for (int burst = 0; burst < 8; burst++)
            sent += sigqueue(subject, SIGRTMIN, (union sigval){0}) == 0;
        HolderAnswer answer;
        AWAIT(holder_take_answer(holder, 0, &answer));
    }
    AWAIT(shared->signals >= sent);
    assert_runs();
    assert_int_equal(shared->signals, sent);
}

static void test_a_suspended_process_stays_so(void **unused)
{
    kill(subject, SIGSTOP);
    waitpid(subject, NULL, WUNTRACED);
    uint64_t rounds = shared->rounds;
    assert_int_equal(holder_try(holder, subject), 0);
    g_usleep(20000);
    assert_int_equal(shared->rounds, rounds);
    kill(subject, SIGCONT);
    assert_runs();
}

static void test_a_traced_thread_is_refused_and_an_ended_one_is_told(void **unused)
{
    assert_int_equal(ptrace(PTRACE_SEIZE, subject, NULL, NULL), 0);
    assert_int_equal(holder_try(holder, subject), EPERM);
    assert_int_equal(ask().error, EPERM);
    kill(subject, SIGKILL);
    waitpid(subject, NULL, 0);
    assert_int_equal(ask().error, ESRCH);
    subject = 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_running_thread_stands_still_and_the_time_is_told),
        TEST(test_a_sleeping_thread_is_left_alone),
        TEST(test_an_answer_that_nobody_takes_holds_nothing),
        TEST(test_a_holder_that_dies_in_a_read_lets_go),
        TEST(test_a_signal_outlives_a_release_and_a_death),
        TEST(test_signals_are_neither_lost_nor_doubled),
        TEST(test_a_suspended_process_stays_so),
        TEST(test_a_traced_thread_is_refused_and_an_ended_one_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
