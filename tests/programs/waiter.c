// Waits in known ways. With no argument it sleeps for 30 ms and 10 ms in turn, and prints the sums
// by its own clock. `deadlock` has two threads take two locks in opposite orders. `pingpong N`
// bounces a byte between two processes so many times, and prints how long that took.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))
#define ROUNDS 25

static pthread_mutex_t locks[] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_have_one;

static long long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define NAP(name, ms)                                          \
    FUNCTION static long long name(void)                       \
    {                                                          \
        long long start = now_ns();                            \
        nanosleep(&(struct timespec){0, (ms)*1000000L}, NULL); \
        return now_ns() - start;                               \
    }

NAP(nap_long, 30)
NAP(nap_short, 10)

#define TAKER(name, first)                    \
    FUNCTION static void *name(void *unused)  \
    {                                         \
        pthread_mutex_lock(&locks[first]);    \
        pthread_barrier_wait(&both_have_one); \
        pthread_mutex_lock(&locks[!(first)]); \
        return unused;                        \
    }

TAKER(take_left_then_right, 0)
TAKER(take_right_then_left, 1)

static int deadlock(void)
{
    pthread_t threads[2];
    pthread_barrier_init(&both_have_one, NULL, 2);
    pthread_create(&threads[0], NULL, take_left_then_right, NULL);
    pthread_create(&threads[1], NULL, take_right_then_left, NULL);
    return pthread_join(threads[0], NULL);
}

static int ping_pong(long rounds)
{
    int there[2];
    int back[2];
    char byte = 0;
    if (pipe(there) != 0 || pipe(back) != 0)
        return 1;
    pid_t child = fork();
    long long start = now_ns();
    for (long round = 0; round < rounds; round++) {
        if (child ? write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1
                  : read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
            return 1;
    }
    if (child)
        printf("bounced in %lld ns\n", now_ns() - start);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return strcmp(argv[1], "deadlock") == 0 ? deadlock()
                                                : ping_pong(strtol(argv[argc - 1], NULL, 10));
    long long sums[2] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        sums[0] += nap_long();
        sums[1] += nap_short();
    }
    printf("slept %lld %lld\n", sums[0], sums[1]);
    return 0;
}
