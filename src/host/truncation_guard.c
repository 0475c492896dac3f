#include "host/truncation_guard.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local volatile sig_atomic_t guarding;
static _Thread_local volatile sig_atomic_t faulted;
static _Thread_local sigset_t outer_mask;

static pthread_mutex_t install_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction outer_action;
static uintptr_t host_page_bytes;

static void on_bus_error(int signal_number, siginfo_t *info, void *context)
{
    if (guarding && info->si_code == BUS_ADRERR) {
        char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % host_page_bytes;
        if (mmap(page, host_page_bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
            faulted = true;
            return;
        }
    }
    sigaction(SIGBUS, &outer_action, NULL);
    (void)raise(SIGBUS);
}

// Checked on every entry, since other code may have installed a handler of its own meanwhile.
static void install_handler(void)
{
    pthread_mutex_lock(&install_lock);
    struct sigaction current;
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction != on_bus_error) {
        host_page_bytes = sysconf(_SC_PAGESIZE);
        struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
        sigaction(SIGBUS, &action, &outer_action);
    }
    pthread_mutex_unlock(&install_lock);
}

void truncation_guard_enter(void)
{
    install_handler();
    // A fault kills a thread that blocks its signal, and worker threads tend to block them all.
    sigset_t bus_error;
    sigemptyset(&bus_error);
    sigaddset(&bus_error, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus_error, &outer_mask);
    faulted = false;
    guarding = true;
}

bool truncation_guard_leave(void)
{
    guarding = false;
    pthread_sigmask(SIG_SETMASK, &outer_mask, NULL);
    return !faulted;
}
