// The threads that no vCPU runs, found by the stack pointer with which each will go on. Nothing
// tells that a thread has ended, so those stay too, until others take their place. Thread-safe.
#pragma once

#include "shadow/thread.h"

#define PARKED_MAX_THREADS 8192

typedef struct Parked Parked;

Parked *parked_new(void);
void parked_free(Parked *parked);
void parked_clear(Parked *parked);

// False for one that has nothing to go back to.
bool parked_can_resume(const ShadowThread *thread);

// Takes over the thread. False if the oldest had to make room. If that shows another to have ended,
// *ended gets its Span.thread.
bool parked_add(Parked *parked, ShadowThread *thread, uint32_t *ended);

void parked_visit(Parked *parked, void (*visit)(const ShadowThread *thread, void *data),
                  void *data);

// Takes out the latest that waits near `sp` and passes the test; or NULL.
typedef bool (*ParkedTest)(const ShadowThread *thread, const ShadowBlock *to, uint64_t sp);
ShadowThread *parked_take(Parked *parked, ParkedTest test, const ShadowBlock *to, uint64_t sp);
