// Has threads of QEMU read while they stand still, each without regard to the others.
//
// Whoever holds and reads them never waits for qprof. So a qprof that is slow, suspended or killed
// keeps no thread from running.
#pragma once

#include "base/error.h"
#include "host/hold/holder_child.h"

typedef struct Holder Holder;

// From outside, by a child process in a session of its own. A thread that can be shown not to run,
// because it sleeps or waits for a core, is not held at all.
Holder *holder_start(pid_t qemu, const HolderJob *job, GError **error);

// From inside: each thread reads itself in a handler of that signal, fills in its answer's `error`
// and `held_ns`, and sends a byte on the channel. The board and the channel are borrowed.
Holder *holder_by_signal(pid_t qemu, int signal, HoldBoard *board, int channel);

void holder_free(Holder *holder);

// Holds the thread once, even if it sleeps, to learn whether that is allowed. Returns an error as
// in HolderAnswer. No slot may have a question.
int holder_try(Holder *holder, pid_t thread);

// Whether a question has been put in this slot, and its answer not yet taken.
bool holder_is_asked(const Holder *holder, unsigned slot);

// Puts a question in a slot that has none. No two questions at a time may be about one thread.
void holder_ask(Holder *holder, unsigned slot, pid_t thread);

// Starts on the new questions, and waits until all are answered or the deadline comes.
// A thread that waits for a core cannot stop until it gets one, but it does not move meanwhile. So
// a late answer still shows the thread as it was at `still_since_ns`.
void holder_run(Holder *holder, int64_t deadline_ns);

// False if the slot has no answer. Otherwise the slot is free again.
bool holder_take_answer(Holder *holder, unsigned slot, HolderAnswer *answer);
