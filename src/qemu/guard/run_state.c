#include "qemu/guard/run_state.h"

#include "base/clock.h"

// The gdbstub does not resume a guest that needs a reset, so the event may never come.
#define RESUME_PATIENCE_NS NS_PER_SECOND

struct RunState {
    Guard *guard;
    Qmp *qmp;
    bool held[PAUSE_ROUTE_COUNT];
    int64_t claimed_ns[PAUSE_ROUTE_COUNT];
    bool found_paused;    // at the last attempt that had an outcome
    uint64_t resumes_due; // what QmpState.resumes will be once the expected events have come
    int64_t resume_deadline_ns;
};

RunState *run_state_new(Guard *guard, Qmp *qmp)
{
    RunState *run = g_new(RunState, 1);
    *run = (RunState){guard, qmp};
    return run;
}

static bool awaits_resume(const RunState *run)
{
    return qmp_state(run->qmp).resumes < run->resumes_due &&
           clock_now_ns() <= run->resume_deadline_ns;
}

static bool is_held_at_all(const RunState *run)
{
    return run->held[PAUSE_BY_QMP] || run->held[PAUSE_BY_GDB];
}

bool run_state_is_running(const RunState *run)
{
    if (!run->qmp)
        return !run->found_paused || is_held_at_all(run);
    return qmp_state(run->qmp).running || awaits_resume(run);
}

bool run_state_is_held(const RunState *run, PauseRoute route)
{
    return run->held[route];
}

void run_state_claim(RunState *run, PauseRoute route)
{
    guard_mark_paused(run->guard);
    run->held[route] = true;
    run->claimed_ns[route] = clock_now_ns();
}

void run_state_disown(RunState *run, PauseRoute route)
{
    run->held[route] = false;
    run->found_paused = true;
    if (!is_held_at_all(run))
        guard_mark_found_paused(run->guard);
}

int64_t run_state_end(RunState *run, PauseRoute route, bool confirmed)
{
    // It is read first, since clearing the mark may suspend qprof.
    int64_t length_ns = clock_now_ns() - run->claimed_ns[route];
    run->held[route] = run->found_paused = false;
    if (confirmed && !is_held_at_all(run))
        guard_mark_resumed(run->guard);
    return length_ns;
}

void run_state_expect_resume(RunState *run)
{
    if (!run->qmp)
        return;
    run->resumes_due = 1 + (awaits_resume(run) ? run->resumes_due : qmp_state(run->qmp).resumes);
    run->resume_deadline_ns = clock_now_ns() + RESUME_PATIENCE_NS;
}

void run_state_rule_out_trap(RunState *run)
{
    if (!is_held_at_all(run))
        guard_mark_resumed(run->guard);
}

void run_state_leave_to_guard(RunState *run)
{
    if (run->qmp)
        qmp_poll(run->qmp);
    if (run_state_is_running(run))
        guard_mark_paused(run->guard);
}
