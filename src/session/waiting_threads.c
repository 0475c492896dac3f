#include "session/waiting_threads.h"

#include "arch/paged.h"
#include "base/clock.h"
#include "session/choose.h"

struct WaitingThreads {
    const Arch *arch;
    Collector *collector;
    TaskSource *tasks;
    ThreadList *list; // one of these two is NULL
    Sampler *plugin;
    bool late; // the plugin has not seen the guest's start
    const char *warning;
    Frame frames[WALK_MAX_DEPTH + 1];
};

WaitingThreads *waiting_threads_open(Guest *guest, Collector *collector, TaskSource *tasks,
                                     GPtrArray *notes, GError **error)
{
    g_autofree WaitingThreads *waiting = g_new0(WaitingThreads, 1);
    waiting->arch = guest->arch;
    waiting->collector = collector;
    waiting->tasks = tasks;
    waiting->list = task_source_compile_list(tasks, notes);
    if (waiting->list) {
        waiting->warning =
            "the guest's list of threads could not be read, so only those that run are shown. No "
            "vCPU was seen in the kernel, or the sampler cannot read physical memory";
        return g_steal_pointer(&waiting);
    }
    const SamplerKind *kind = sampler_with_spans(guest);
    SamplerOptions options = {kind->default_frequency, .stacks = true, .off_cpu = true};
    waiting->plugin = kind->open(guest, &options, collector, error);
    if (!waiting->plugin) {
        g_prefix_error(error, "--threads needs the plugin, unless the guest is Linux, FreeRTOS or "
                              "xv6 and -k gives its types. But ");
        return NULL;
    }
    waiting->late = !guest->started;
    if (waiting->late)
        waiting->warning =
            "only the threads that switched while qprof watched are known, with the "
            "calls that they made meanwhile. For all, start the guest by `qprof dump "
            "--threads -D TIME -- COMMAND`";
    return g_steal_pointer(&waiting);
}

void waiting_threads_free(WaitingThreads *waiting)
{
    if (waiting->plugin)
        waiting->plugin->kind->close(waiting->plugin);
    g_clear_pointer(&waiting->list, thread_list_free);
    g_free(waiting);
}

bool waiting_threads_need_watching(const WaitingThreads *waiting)
{
    return waiting->late;
}

static void deliver_listed(WaitingThreads *waiting, const ListedThread *thread, Memory *physical)
{
    PagedMemory paged;
    Memory *memory = paged_memory_init(&paged, waiting->arch, &thread->state.mmu, physical);
    Stack stack = {thread->state,          memory, STACK_CUT_NO_RULE, 1, waiting->frames,
                   .task = thread->account};
    waiting->frames[0] = (Frame){.isa = thread->state.isa};
    if (thread->state.known) {
        Walk walk;
        walk_begin(&walk, &thread->state, MAX(collector_max_depth(waiting->collector), 1));
        walk.point.flags |= thread->pc_is_return ? FRAME_RETURN : 0;
        collector_finish_walk(waiting->collector, &stack, &walk, memory);
    }
    collector_deliver_span(waiting->collector, 0, (Span){clock_now_ns(), .kind = SPAN_RAN_ON},
                           &stack);
}

bool waiting_threads_deliver(WaitingThreads *waiting, const CpuProbe *probe)
{
    if (waiting->plugin) {
        waiting->plugin->kind->list_waiting(waiting->plugin);
        return true;
    }
    uint64_t offset;
    if (!probe->physical || !probe->state->mmu_known ||
        !task_source_offset(waiting->tasks, &offset))
        return false;
    bool whole;
    g_autoptr(GArray) threads =
        thread_list_read(waiting->list, probe->state, probe->physical, offset, &whole);
    if (threads->len == 0)
        return false;
    for (guint i = 0; i < threads->len; i++)
        deliver_listed(waiting, &g_array_index(threads, ListedThread, i), probe->physical);
    waiting->warning = whole ? NULL
                             : "the guest's list of threads is broken, was being changed, or has "
                               "over 20,000; some are missing";
    return true;
}

const char *waiting_threads_warning(const WaitingThreads *waiting)
{
    return waiting->warning;
}

bool waiting_threads_may_appear(const WaitingThreads *waiting)
{
    return waiting->list != NULL;
}
