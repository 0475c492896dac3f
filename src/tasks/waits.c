#include "tasks/waits.h"

#include "profile/parked.h"
#include "tasks/evidence.h"

// The kernel's frames that are looked at, from the switch outward.
#define SCHEDULER_FRAMES 8

// What the CPU does cannot tell an end from an endless wait, nor a thread that is told to yield on
// its way out of the kernel from one that blocks. In some systems a function's name does.
typedef struct {
    const char *function;
    const char *callee; // by which it reaches the switch; NULL for any
    SpanKind kind;
} Sign;

static const Sign signs[] = {
    // Linux
    {"do_task_dead", NULL, SPAN_RAN_ON},
    {"preempt_schedule_common", NULL, SPAN_PREEMPTED},
    {"__cond_resched", NULL, SPAN_PREEMPTED},
    {"exit_to_user_mode_prepare", "schedule", SPAN_PREEMPTED},
    {"exit_to_user_mode_loop", "schedule", SPAN_PREEMPTED},
    {"syscall_exit_to_user_mode", "schedule", SPAN_PREEMPTED},
    {"irqentry_exit_to_user_mode", "schedule", SPAN_PREEMPTED},
    {"do_notify_resume", "schedule", SPAN_PREEMPTED},
    // xv6
    {"exit", "sched", SPAN_RAN_ON},
    {"kexit", "sched", SPAN_RAN_ON},
};

static const Sign *find_sign(const Profile *profile, uint32_t stack)
{
    const char *callee = "";
    for (unsigned i = 0; i < SCHEDULER_FRAMES && stack != PROFILE_EMPTY_STACK; i++) {
        const char *name = profile->functions[evidence_function(profile, stack)].name;
        for (const Sign *sign = signs; sign < signs + G_N_ELEMENTS(signs); sign++) {
            if (g_str_equal(sign->function, name) &&
                (!sign->callee || g_str_equal(sign->callee, callee)))
                return sign;
        }
        callee = name;
        stack = profile->stacks[stack].caller;
    }
    return NULL;
}

typedef struct {
    const Profile *profile;
    GArray *waits;
    GHashTable *open;  // from a Span.thread to the index of its wait, plus one
    GHashTable *signs; // from a stack to its Sign, or to NULL
} Finder;

static SpanKind judge(const Finder *finder, const ProfileSpan *run)
{
    void *stack = GUINT_TO_POINTER(run->stack);
    const Sign *sign;
    if (!g_hash_table_lookup_extended(finder->signs, stack, NULL, (void **)&sign))
        g_hash_table_insert(finder->signs, stack,
                            (void *)(sign = find_sign(finder->profile, run->stack)));
    return sign && span_begins_wait(run->span.kind) ? sign->kind : run->span.kind;
}

static Wait *wait_at(const Finder *finder, const void *number)
{
    return &g_array_index(finder->waits, Wait, GPOINTER_TO_UINT(number) - 1);
}

static void follow_thread(const Finder *finder, const ProfileSpan *next)
{
    const Span *span = &next->span;
    void *thread = GUINT_TO_POINTER(span->thread);
    const void *number = g_hash_table_lookup(finder->open, thread);
    // After a pause, the plugin lists the waiting threads again.
    if (number && span->ns == 0 && span_begins_wait(span->kind))
        return;
    if (number) {
        Wait *wait = wait_at(finder, number);
        wait->end_ns = span->kind == SPAN_ENDED ? wait->start_ns : span->start_ns;
        g_hash_table_remove(finder->open, thread);
    }
    SpanKind kind = judge(finder, next);
    if (!span_begins_wait(kind))
        return;
    Wait wait = {span_end_ns(span), .sample = next->sample, .preempted = kind == SPAN_PREEMPTED};
    g_hash_table_insert(finder->open, thread,
                        GUINT_TO_POINTER(g_array_append_val(finder->waits, wait)->len));
}

// Firmware that has started the kernel does not wait for it.
static void end_all(const Finder *finder, int64_t end_ns, bool open)
{
    const Profile *profile = finder->profile;
    GHashTableIter each;
    g_hash_table_iter_init(&each, finder->open);
    for (void *number; g_hash_table_iter_next(&each, NULL, &number);) {
        Wait *wait = wait_at(finder, number);
        uint32_t stack = profile->samples[wait->sample].stack;
        bool left_behind =
            stack != PROFILE_EMPTY_STACK && stack_is_in_firmware(profile, &profile->stacks[stack]);
        wait->end_ns = left_behind ? wait->start_ns : end_ns;
        wait->open = open && !left_behind;
    }
    g_hash_table_remove_all(finder->open);
}

int64_t waits_end_ns(const Profile *profile)
{
    const ProfileMark *last = profile->mark_count ? &profile->marks[profile->mark_count - 1] : NULL;
    int64_t end_ns = profile->totals.elapsed_ns;
    for (uint32_t i = 0; i < profile->span_count; i++) {
        const Span *span = &profile->spans[i].span;
        if (span->kind == SPAN_PAUSE)
            end_ns = MAX(end_ns, MIN(end_ns + (int64_t)span->ns, INT64_MAX / 2));
        else if (span->kind == SPAN_BREAK)
            end_ns = MAX(end_ns, span->start_ns);
    }
    return last && g_str_equal(last->name, "stop") ? last->time_ns : end_ns;
}

Waits waits_find(const Profile *profile)
{
    Waits found = {g_array_new(false, false, sizeof(Wait)), g_array_new(false, false, sizeof(Span)),
                   waits_end_ns(profile)};
    g_autoptr(GHashTable) open = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) known_signs = g_hash_table_new(NULL, NULL);
    const Finder finder = {profile, found.waits, open, known_signs};
    for (const ProfileSpan *next = profile->spans; next < profile->spans + profile->span_count;
         next++) {
        if (next->span.kind == SPAN_PAUSE)
            g_array_append_val(found.pauses, next->span);
        else if (next->span.kind == SPAN_BREAK)
            end_all(&finder, next->span.start_ns, false);
        else if (next->span.kind != SPAN_TRAP)
            follow_thread(&finder, next);
    }
    end_all(&finder, found.end_ns, true);
    return found;
}

void waits_clear(Waits *waits)
{
    g_array_unref(waits->waits);
    g_array_unref(waits->pauses);
}

uint64_t waits_measure(const Waits *waits, int64_t from_ns, int64_t to_ns)
{
    from_ns = MAX(from_ns, 0);
    to_ns = MIN(to_ns, waits->end_ns);
    int64_t ns = MAX(to_ns - from_ns, 0);
    const Span *pauses = (const Span *)waits->pauses->data;
    guint first = 0;
    for (guint end = waits->pauses->len; first < end;) {
        guint middle = (first + end) / 2;
        if (span_end_ns(&pauses[middle]) <= from_ns)
            first = middle + 1;
        else
            end = middle;
    }
    for (guint i = first; i < waits->pauses->len && pauses[i].start_ns < to_ns && ns > 0; i++)
        ns -= MAX(MIN(span_end_ns(&pauses[i]), to_ns) - MAX(pauses[i].start_ns, from_ns), 0);
    return MAX(ns, 0);
}
