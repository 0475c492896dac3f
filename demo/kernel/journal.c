#include "kernel/journal.h"

#include "kernel/thread.h"
#include "kernel/timer.h"

#define RECORDS_A_RUN 6
#define KEPT_RECORDS 64
#define POLL_MS 5

static bool wakes_writer;
static uint64_t pending; /* 0 if there is no record to write. */
static volatile uint64_t records[KEPT_RECORDS];

static _Noreturn void journal_writer(void)
{
    for (uint64_t count = 0;; count++) {
        if (!wakes_writer)
            timer_idle(POLL_MS);
        records[count % KEPT_RECORDS] = pending;
        pending = 0;
        thread_yield();
    }
}

void journal_init(bool wake_writer)
{
    wakes_writer = wake_writer;
    thread_start(journal_writer);
}

__attribute__((noinline)) static void journal_commit(uint64_t record)
{
    pending = record;
    while (pending != 0)
        thread_yield();
}

void journal_save_run(uint64_t number)
{
    for (uint64_t part = 0; part < RECORDS_A_RUN; part++)
        journal_commit(number * RECORDS_A_RUN + part);
}
