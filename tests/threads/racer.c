// Two threads count under a GMutex. With an argument they leave it out, which is a race.
#include <glib.h>

static GMutex lock;
static int count;

static void *add_one(void *mutex)
{
    if (mutex)
        g_mutex_lock(mutex);
    count++;
    if (mutex)
        g_mutex_unlock(mutex);
    return NULL;
}

int main(int argc, char **argv)
{
    GMutex *mutex = argc > 1 ? NULL : &lock;
    GThread *other = g_thread_new("other", add_one, mutex);
    // ThreadSanitizer can miss two accesses that fall in the same instant.
    g_usleep(G_USEC_PER_SEC / 10);
    add_one(mutex);
    g_thread_join(other);
    return count != 2;
}
