// Two threads with one entry function, beside short ones, while `main` only waits.
#include <pthread.h>
#include <stddef.h>

#define FUNCTION __attribute__((noinline))

static volatile unsigned sink;

FUNCTION static void spin(unsigned rounds)
{
    for (unsigned i = 0; i < rounds; i++)
        sink = i;
}

FUNCTION static void mark_left(void)
{
    spin(10000);
    sink = 0;
}

FUNCTION static void mark_right(void)
{
    spin(10000);
    sink = 1;
}

FUNCTION static void *twin(void *left)
{
    for (;;) {
        if (left)
            mark_left();
        else
            mark_right();
    }
    return NULL;
}

FUNCTION static void *brief(void *unused)
{
    spin(3000000);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, twin, NULL);
    pthread_create(&thread, NULL, twin, &thread);
    for (;;) {
        pthread_create(&thread, NULL, brief, NULL);
        pthread_join(thread, NULL);
    }
}
