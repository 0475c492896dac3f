#include "sampler/steal_filter.h"

#include "base/clock.h"

// A thread that sleeps gives no news, and the file must not lag far behind. A wait that is longer
// still is paid for in part.
#define ASLEEP_PATIENCE_NS (40 * NS_PER_MS)
#define BUSY_PATIENCE_NS NS_PER_SECOND
// A wait may be a little longer than its samples stand for, since they fall at random.
#define MAX_OWED_PERIODS 2
// The host is busy if a thread has lately waited for a core for this part of the time that it ran.
#define BUSY_DIVISOR 4
#define LATELY_NS (200 * NS_PER_MS)

typedef struct {
    Sample sample;
    uint64_t stolen; // the part of its weight
    Frame frames[];
} Held;

typedef struct {
    GQueue held;
    ThreadTimes latest;
    ThreadTimes moved; // the latest reading that differed from the one before
    int64_t period_ns;
    int64_t owed_ns;
    int64_t lately_ran_ns;
    int64_t lately_waited_ns;
} Account;

struct StealFilter {
    void (*release)(void *context, const Sample *sample);
    void *context;
    GArray *accounts; // by vCPU
};

StealFilter *steal_filter_new(void (*release)(void *context, const Sample *sample), void *context)
{
    StealFilter *steal_filter = g_new(StealFilter, 1);
    *steal_filter = (StealFilter){release, context, g_array_new(false, true, sizeof(Account))};
    return steal_filter;
}

void steal_filter_free(StealFilter *steal_filter)
{
    for (guint cpu = 0; cpu < steal_filter->accounts->len; cpu++)
        g_queue_clear_full(&g_array_index(steal_filter->accounts, Account, cpu).held, g_free);
    g_array_unref(steal_filter->accounts);
    g_free(steal_filter);
}

static Account *account_of(StealFilter *steal_filter, uint32_t cpu)
{
    if (cpu >= steal_filter->accounts->len)
        g_array_set_size(steal_filter->accounts, cpu + 1);
    return &g_array_index(steal_filter->accounts, Account, cpu);
}

static void release_oldest(StealFilter *steal_filter, Account *account)
{
    g_autofree Held *held = g_queue_pop_head(&account->held);
    Sample stolen = {held->sample.time_ns, held->stolen,     held->sample.cpu,
                     SAMPLE_STOLEN,        STACK_NOT_WALKED, .labels = held->sample.labels};
    held->sample.weight -= held->stolen;
    if (stolen.weight)
        steal_filter->release(steal_filter->context, &stolen);
    if (held->sample.weight)
        steal_filter->release(steal_filter->context, &held->sample);
}

static const Sample *oldest(const Account *account)
{
    return account->held.head ? &((const Held *)account->held.head->data)->sample : NULL;
}

static bool owes(const Account *account)
{
    return account->owed_ns > account->period_ns / 2;
}

static uint64_t periods_in(const Account *account, int64_t ns)
{
    return (MAX(ns, 0) + account->period_ns / 2) / account->period_ns;
}

// Missed ticks come as one sample, dated at their end. Those after the latest reading were not in
// any wait that it told of, and to pay with them would leave the wait's own samples to the guest.
static uint64_t payable(const Account *account, const Held *held)
{
    uint64_t unpaid = held->sample.weight - held->stolen;
    uint64_t later = periods_in(account, held->sample.time_ns - account->latest.time_ns);
    return held->sample.kind == SAMPLE_PARKED ? 0 : unpaid - MIN(later, unpaid);
}

// Not every sample within a wait is taken, but as many as its length pays for. More ticks lie
// within waits than chance would put there, probably as the sampling timer takes the vCPU's core.
static void pay_with(Account *account, Held *held)
{
    if (!owes(account))
        return;
    uint64_t periods = MIN(periods_in(account, account->owed_ns), payable(account, held));
    held->stolen += periods;
    account->owed_ns -= (int64_t)periods * account->period_ns;
}

// A host that is itself virtual can lose the core under a thread, which then neither runs nor
// waits. That shows only if the thread has kept its core; else it may have slept in a device.
static int64_t taken_from_host(const Account *account, const ThreadTimes *times)
{
    if (times->turns != account->moved.turns || times->ran_ns == account->moved.ran_ns)
        return 0;
    int64_t least_ns = account->latest.time_ns - account->moved.time_ns;
    return MAX(least_ns - (times->ran_ns - account->moved.ran_ns), 0);
}

void steal_filter_note(StealFilter *steal_filter, uint32_t cpu, const ThreadTimes *times,
                       int64_t period_ns)
{
    Account *account = account_of(steal_filter, cpu);
    const ThreadTimes before = account->latest;
    account->period_ns = MAX(period_ns, 1);
    if (!before.turns) {
        account->latest = account->moved = *times;
        return;
    }
    // Two threads take readings, so one may come after a newer one.
    if (times->turns < before.turns || times->waited_ns < before.waited_ns ||
        times->ran_ns < before.ran_ns)
        return;
    account->owed_ns = MIN(account->owed_ns, MAX_OWED_PERIODS * account->period_ns) +
                       times->waited_ns - before.waited_ns + taken_from_host(account, times);
    account->latest = *times;
    for (GList *link = account->held.tail; link && owes(account); link = link->prev)
        pay_with(account, link->data);
    account->lately_ran_ns += times->ran_ns - before.ran_ns;
    account->lately_waited_ns += times->waited_ns - before.waited_ns;
    if (account->lately_ran_ns + account->lately_waited_ns > LATELY_NS) {
        account->lately_ran_ns /= 2;
        account->lately_waited_ns /= 2;
    }
    if (times->turns == before.turns && times->ran_ns == before.ran_ns)
        return;
    account->moved = *times;
    while (oldest(account) && oldest(account)->time_ns <= before.time_ns)
        release_oldest(steal_filter, account);
}

// A thread that loses its core while it holds QEMU's lock holds up every vCPU that wants the lock.
// On a host with cores to spare, the wait for a lock is the emulator's cost, and so the guest's.
static bool waits_for_starved_holder(const Account *account)
{
    return account->latest.behind_lock &&
           account->lately_waited_ns > account->lately_ran_ns / BUSY_DIVISOR;
}

static bool is_busy(const Sample *sample)
{
    return sample->kind == SAMPLE_KERNEL || sample->kind == SAMPLE_USER;
}

static bool is_overdue(const Sample *sample, int64_t now_ns)
{
    return now_ns - sample->time_ns > (is_busy(sample) ? BUSY_PATIENCE_NS : ASLEEP_PATIENCE_NS);
}

void steal_filter_add(StealFilter *steal_filter, const Sample *sample)
{
    Account *account = account_of(steal_filter, sample->cpu);
    if (!account->latest.turns) {
        steal_filter->release(steal_filter->context, sample);
        return;
    }
    Held *held = g_malloc(sizeof(Held) + sample->depth * sizeof(Frame));
    *held = (Held){*sample};
    held->sample.frames = held->frames;
    for (uint32_t i = 0; i < sample->depth; i++)
        held->frames[i] = sample->frames[i];
    if (is_busy(sample) && waits_for_starved_holder(account))
        held->stolen = sample->weight;
    // The timer tells of the ticks that it missed only with its next.
    if (sample->kind == SAMPLE_MISSED)
        pay_with(account, held);
    g_queue_push_tail(&account->held, held);
    while (is_overdue(oldest(account), sample->time_ns))
        release_oldest(steal_filter, account);
}

void steal_filter_close(StealFilter *steal_filter)
{
    for (guint cpu = 0; cpu < steal_filter->accounts->len; cpu++) {
        Account *account = account_of(steal_filter, cpu);
        while (oldest(account))
            release_oldest(steal_filter, account);
        *account = (Account){0};
    }
}
