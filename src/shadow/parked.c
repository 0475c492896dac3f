#include "shadow/parked.h"

#include <pthread.h>

#define BUCKET_BITS 12
#define MIXER UINT64_C(0x9e3779b97f4a7c15)

// Each queue has its latest thread first.
struct Parked {
    pthread_mutex_t lock;
    GQueue by_age;
    GQueue by_stack[1U << BUCKET_BITS];
};

Parked *parked_new(void)
{
    Parked *parked = g_new0(Parked, 1);
    pthread_mutex_init(&parked->lock, NULL);
    return parked;
}

static uint64_t waiting_sp(const ShadowThread *thread)
{
    const ShadowFrame *base = thread_base(thread);
    return base->struck.from ? base->struck.sp : base->sp;
}

static const ShadowBlock *waiting_site(const ShadowThread *thread)
{
    const ShadowFrame *base = thread_base(thread);
    return base->struck.from ? base->struck.from : base->site;
}

static GQueue *bucket_of(Parked *parked, uint64_t sp)
{
    return &parked->by_stack[sp / PAGE_BYTES * MIXER >> (64 - BUCKET_BITS)];
}

static ShadowThread *take_out(Parked *parked, ShadowThread *thread)
{
    g_queue_unlink(bucket_of(parked, waiting_sp(thread)), &thread->by_stack);
    g_queue_unlink(&parked->by_age, &thread->by_age);
    return thread;
}

void parked_clear(Parked *parked)
{
    pthread_mutex_lock(&parked->lock);
    while (parked->by_age.head)
        shadow_thread_free(take_out(parked, parked->by_age.head->data));
    pthread_mutex_unlock(&parked->lock);
}

void parked_free(Parked *parked)
{
    parked_clear(parked);
    pthread_mutex_destroy(&parked->lock);
    g_free(parked);
}

bool parked_can_resume(const ShadowThread *thread)
{
    return waiting_site(thread) != NULL;
}

bool parked_add(Parked *parked, ShadowThread *thread, uint32_t *ended)
{
    if (!parked_can_resume(thread)) {
        shadow_thread_free(thread);
        return true;
    }
    pthread_mutex_lock(&parked->lock);
    GQueue *bucket = bucket_of(parked, waiting_sp(thread));
    // One that waits at the very same place has ended, and left its stack to this one.
    for (GList *link = bucket->head; link; link = link->next) {
        ShadowThread *other = link->data;
        if (waiting_sp(other) == waiting_sp(thread) &&
            waiting_site(other) == waiting_site(thread)) {
            *ended = other->left.span.thread;
            shadow_thread_free(take_out(parked, other));
            break;
        }
    }
    g_queue_push_head_link(bucket, &thread->by_stack);
    g_queue_push_head_link(&parked->by_age, &thread->by_age);
    bool has_room = parked->by_age.length <= PARKED_MAX_THREADS;
    if (!has_room)
        shadow_thread_free(take_out(parked, parked->by_age.tail->data));
    pthread_mutex_unlock(&parked->lock);
    return has_room;
}

ShadowThread *parked_take(Parked *parked, ParkedTest test, const ShadowBlock *to, uint64_t sp)
{
    const uint64_t near[] = {sp, sp - PAGE_BYTES, sp + PAGE_BYTES};
    ShadowThread *found = NULL;
    pthread_mutex_lock(&parked->lock);
    for (size_t i = 0; i < G_N_ELEMENTS(near) && !found; i++) {
        for (GList *link = bucket_of(parked, near[i])->head; link && !found; link = link->next)
            found = test(link->data, to, sp) ? link->data : NULL;
    }
    if (found)
        take_out(parked, found);
    pthread_mutex_unlock(&parked->lock);
    return found;
}

void parked_visit(Parked *parked, void (*visit)(const ShadowThread *thread, void *data), void *data)
{
    pthread_mutex_lock(&parked->lock);
    for (const GList *link = parked->by_age.tail; link; link = link->prev)
        visit(link->data, data);
    pthread_mutex_unlock(&parked->lock);
}
