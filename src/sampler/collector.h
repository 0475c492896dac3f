// Where samplers deliver: turns a vCPU's state into a stack, and hands it on.
#pragma once

#include "host/shared_memory.h"
#include "host/thread_times.h"
#include "sampler/gate_map.h"
#include "unwind/call_check.h"
#include "unwind/rewind.h"
#include "unwind/rule_builder.h"
#include "unwind/walk.h"

typedef struct Collector Collector;

typedef struct {
    void *context;
    // Called once for a page, before the first sample that refers to it.
    void (*add_page)(void *context, const CodePage *page);
    void (*add_sample)(void *context, const Sample *sample);
} SampleSink;

// The images hold on to the collector's pages, so free them first.
Collector *collector_new(ImageSet *images, CallGraph method, uint32_t max_depth, GError **error);
void collector_free(Collector *collector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collector, collector_free)

// As rule_builder_check().
bool collector_check_method(Collector *collector, GPtrArray *notes, GError **error);

// Samples' times count from `start_ns`.
void collector_start(Collector *collector, const SampleSink *sink, int64_t start_ns);

// The session fills it in, and samplers run it, or a copy of it.
TaskQuery *collector_task_query(Collector *collector);

// task_query_run(), for a vCPU that stands still. `physical` may be NULL.
TaskAccount collector_read_task(Collector *collector, const Arch *arch, uint32_t cpu,
                                Memory *physical, CpuState *state);

// Whether any sample so far has had the guest's own account of its task.
bool collector_saw_task(const Collector *collector);

// If the last several samples in the kernel had none, the latest one's innermost frame; else NULL.
const Frame *collector_taskless_frame(const Collector *collector);

// Walks the stack of one vCPU now. `time_ns` is from clock_now_ns(). `memory` is that vCPU's
// virtual memory, from which stacks and code are read; NULL records the pc alone. `task` may be
// NULL.
void collector_add(Collector *collector, int64_t time_ns, uint32_t cpu, const CpuState *state,
                   const TaskAccount *task, Memory *memory);

// So many ticks of that vCPU came too late to be taken.
void collector_deliver_missed(Collector *collector, int64_t time_ns, uint32_t cpu, uint64_t count);

// A reading of the vCPU's thread, if it has a time. From then on its samples are held back until
// the next readings show which were stolen; collector_settle() ends that. See steal_filter.h.
void collector_note_thread(Collector *collector, uint32_t cpu, const ThreadTimes *times,
                           int64_t period_ns);
void collector_settle(Collector *collector);

// Its questions are for the session to answer.
GateMap *collector_gates(const Collector *collector);

// Has the plugin send no more spans of traps.
void collector_refuse_traps(Collector *collector);
bool collector_refuses_traps(const Collector *collector);

// After a reset, vCPUs wait in firmware again.
void collector_note_reset(Collector *collector);

// Samples delivered so far, of all vCPUs that count, and how many those are.
uint64_t collector_sample_count(const Collector *collector);
uint32_t collector_cpu_count(const Collector *collector);
uint64_t collector_weight(const Collector *collector, SampleKind kind);
uint64_t collector_call_count(const Collector *collector);

// A page that a delivered frame refers to, or NULL.
const CodePage *collector_page(const Collector *collector, uint32_t id);

// One more than the highest vCPU so far.
uint32_t collector_cpu_limit(const Collector *collector);

// The rest is for samplers that begin their walks themselves.

ImageSet *collector_images(const Collector *collector);

// The CodeCache, and the depth to walk to: 0 for the pc alone.
const SharedMemory *collector_code_cache(const Collector *collector);
uint32_t collector_max_depth(const Collector *collector);

// Fills in the first frame from the state, and returns its page or NULL.
const CodePage *collector_begin_stack(Collector *collector, Stack *stack);
void collector_finish_walk(Collector *collector, Stack *stack, Walk *walk, Memory *stack_memory);
// For the frames of a walk that ran in the plugin. True if one of them ended the stack.
bool collector_check_calls(Collector *collector, Stack *stack);
void collector_rewind(Collector *collector, Stack *stack, const Block *block, uint64_t shift);
SampleKind collector_classify(Collector *collector, uint32_t cpu, const Stack *stack);
void collector_deliver(Collector *collector, int64_t time_ns, uint32_t cpu, SampleKind kind,
                       const Stack *stack);
// A sample with a weight of its own, which adds to collector_sample_count(). The stack gives its
// frames and labels.
void collector_deliver_sum(Collector *collector, Sample sample, const Stack *stack);
// Its start is from clock_now_ns(). The stack gives its frames, and those of a run its labels.
void collector_deliver_span(Collector *collector, uint32_t cpu, Span span, const Stack *stack);
// Whether the frame's rule says that nothing has called it.
bool collector_is_root(Collector *collector, const Frame *frame);
// image_set_locate(), once the images have had their chance to place the frame's page.
bool collector_locate(Collector *collector, const Frame *frame, Placement *placement);
