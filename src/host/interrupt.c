#include "host/interrupt.h"

#include <glib.h>
#include <signal.h>

#include "base/clock.h"

// `timeout` and make pass on a signal that their whole process group got already.
#define SAME_REQUEST_NS (500 * NS_PER_MS)

static volatile sig_atomic_t requests;
static volatile sig_atomic_t allowed = 1;

static void on_signal(int signal_number)
{
    static int64_t latest_ns;
    if (requests > 0 && clock_now_ns() - latest_ns <= SAME_REQUEST_NS)
        return;
    if (requests < allowed) {
        latest_ns = clock_now_ns();
        requests++;
    } else {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

void interrupt_catch(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        struct sigaction before;
        // nohup asks that a hang-up be ignored.
        if (signals[i] != SIGHUP || sigaction(SIGHUP, NULL, &before) != 0 ||
            before.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    }
}

bool interrupt_requested(void)
{
    return requests > 0;
}

unsigned interrupt_count(void)
{
    return (unsigned)requests;
}

unsigned interrupt_allow_another(void)
{
    sig_atomic_t before = requests;
    allowed = before + 1;
    return (unsigned)before;
}
