// Has threads of QEMU read while they stand still, each without regard to the others.
//
// The holding and the reading are done by a child process in a session of its own, which never
// waits for qprof. So a qprof that is slow, suspended or killed keeps no thread from running.
// A thread that can be shown not to run, because it sleeps or waits for a core, is not held at all.
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "host/thread_times.h"

#define HOLDER_SLOTS 1024

typedef struct Holder Holder;

// Runs in the child while the slot's thread stands still, so it must be quick. It sees qprof's
// memory as it was at holder_start(), and must leave its results in shared memory. It may be called
// twice for one question; the second result counts.
typedef void (*HolderRead)(void *context, unsigned slot);

Holder *holder_start(pid_t qemu, HolderRead read, void *context, GError **error);
void holder_free(Holder *holder);

// Holds the thread once, even if it sleeps, to learn whether that is allowed. Returns an error as
// in HolderAnswer. No slot may have a question.
int holder_try(Holder *holder, pid_t thread);

// Whether a question has been put in this slot, and its answer not yet taken.
bool holder_is_asked(const Holder *holder, unsigned slot);

// Puts a question in a slot that has none. No two questions at a time may be about one thread.
void holder_ask(Holder *holder, unsigned slot, pid_t thread);

// Has the child start on the new questions, and waits until all are answered or the deadline comes.
// A thread that waits for a core cannot stop until it gets one, but it does not move meanwhile. So
// a late answer still shows the thread as it was at `still_since_ns`.
void holder_run(Holder *holder, int64_t deadline_ns);

typedef struct {
    // 0 if the thread was read. ESRCH if it has ended, ECHILD if the child has, and EPERM if ptrace
    // is forbidden or something else traces the thread.
    int error;
    int64_t still_since_ns;
    int64_t held_ns;    // for how long it was kept from running
    ThreadTimes before; // as the question was taken up
} HolderAnswer;

// False if the slot has no answer. Otherwise the slot is free again.
bool holder_take_answer(Holder *holder, unsigned slot, HolderAnswer *answer);
