#include "counting.h"

#include <pthread.h>
#include <string.h>

#include "api/block_setting.h"
#include "base/clock.h"
#include "counters.h"
#include "marks.h"
#include "sampling.h"

#define COLLECT_EVERY_NS (200 * NS_PER_MS)
#define EXIT_PATIENCE_NS (2 * NS_PER_SECOND)

typedef struct {
    RegisterReader registers;
    // The repeated instructions that it has begun, by the page offset at which they end.
    Counter *repeating[PAGE_BYTES];
} Cpu;

static const Arch *arch;
static Cpu *cpus[CHANNEL_MAX_CPUS];
static _Thread_local Cpu *cpu_of_thread;

// The lock guards all that follows, and the counters. Running code never takes it, but at a mark.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const Attachment *attached;
static bool has_stale_code; // translated before this attachment
static bool has_counted_code;
static bool switched_on;
static bool gate_open;
static uint32_t switches;
static int64_t collected_ns;
static KnownPages known_pages;

// QEMU enters a repeated instruction once for each round, or for many, by version, and again after
// an interrupt. So it is counted when the instruction after it is reached.
static void on_repeat(unsigned index, void *counter)
{
    const CountedRun *run = counter;
    Cpu *cpu = cpus[counters_cpu(index)];
    if (cpu)
        cpu->repeating[PAGE_OFFSET(run->address + run->sizes[0])] = counter;
}

static void on_after_repeat(unsigned index, void *offset)
{
    Cpu *cpu = cpus[counters_cpu(index)];
    Counter *counter = cpu ? g_steal_pointer(&cpu->repeating[(uintptr_t)offset]) : NULL;
    if (counter)
        counters_add(counter, index);
}

static void watch_for_repeat_end(const BlockSetting *setting, QemuInstruction *first)
{
    const uint8_t *host = block_page_in_host(first);
    uintptr_t offset = PAGE_OFFSET(qemu.instruction_address(first));
    if (!host || setting->info->may_follow_repeat(host + offset, offset))
        qemu.on_instruction(first, on_after_repeat, 0, (void *)offset);
}

static bool repeats(const BlockSetting *setting, const QemuInstruction *instruction)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    return setting->info->repeats &&
           setting->info->repeats(code, qemu.instruction_bytes(instruction, code, sizeof code));
}

static bool runs_on(const BlockSetting *setting, const QemuInstruction *from,
                    const QemuInstruction *to)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    size_t size = qemu.instruction_bytes(from, code, sizeof code);
    const IsaInfo *info = setting->info;
    uint64_t reach = qemu.instruction_address(to) + info->page_end_bytes;
    return PAGE_START(reach) == PAGE_START(qemu.instruction_address(from)) &&
           !setting->may_be_narrower && info->cannot_fault && info->cannot_fault(code, size) &&
           !repeats(setting, to) && !marks_lie_at(to);
}

// Returns the index after the run.
static size_t count_run(const BlockSetting *setting, QemuBlock *block, size_t index)
{
    QemuInstruction *first = qemu.block_instruction(block, index);
    CountedRun run = {.address = qemu.instruction_address(first),
                      .flags = setting->state.user ? FRAME_USER : 0,
                      .isa = setting->state.isa};
    size_t size = 0;
    const QemuInstruction *last;
    do {
        last = qemu.block_instruction(block, index++);
        run.sizes[run.length++] = qemu.instruction_size(last);
        size += qemu.instruction_size(last);
    } while (index < qemu.block_length(block) && run.length < COUNT_RUN_LENGTH &&
             runs_on(setting, last, qemu.block_instruction(block, index)));
    run.page = block_page_find(&known_pages, attached->code_cache, setting, first, size);

    Counter *counter = counters_find(&run);
    if (!counter)
        atomic_store(&attached->channel->counts.problem, COUNT_NO_ROOM);
    else if (repeats(setting, first))
        qemu.on_instruction(first, on_repeat, 0, counter);
    else
        counters_place(counter, first);
    return index;
}

static void on_translate(QemuBlock *block)
{
    pthread_mutex_lock(&lock);
    if (!attached) {
        has_stale_code = true;
    } else if (qemu.block_length(block) > 0) {
        BlockSetting setting =
            block_setting_read(arch, cpu_of_thread ? &cpu_of_thread->registers : NULL, block);
        has_counted_code = true;
        if (setting.info->repeats)
            watch_for_repeat_end(&setting, qemu.block_instruction(block, 0));
        for (size_t index = 0; index < qemu.block_length(block);)
            index = count_run(&setting, block, index);
    }
    pthread_mutex_unlock(&lock);
}

// Call it before any of its conditions changes.
static void collect(void)
{
    counters_collect(switched_on && gate_open && !has_stale_code);
    collected_ns = clock_now_ns();
}

// No vCPU runs meanwhile. The counters of an attachment outlive its code.
static void on_flush(void)
{
    pthread_mutex_lock(&lock);
    if (has_stale_code && has_counted_code) {
        counters_forget(true);
        for (size_t i = 0; i < G_N_ELEMENTS(cpus); i++) {
            if (cpus[i])
                memset(cpus[i]->repeating, 0, sizeof cpus[i]->repeating);
        }
        has_counted_code = false;
    }
    has_stale_code = false;
    pthread_mutex_unlock(&lock);
}

static void on_gate(unsigned cpu, bool open)
{
    pthread_mutex_lock(&lock);
    if (attached)
        collect();
    gate_open = open;
    pthread_mutex_unlock(&lock);
}

// Called in the vCPU's thread from API 2 on, where alone that matters.
static void on_add_cpu(unsigned index)
{
    pthread_mutex_lock(&lock);
    counters_add_cpu(index, cpu_of_thread != NULL);
    if (index < G_N_ELEMENTS(cpus)) {
        if (!cpus[index])
            cpus[index] = g_new0(Cpu, 1);
        cpu_of_thread = cpus[index];
    }
    pthread_mutex_unlock(&lock);
}

static void on_qemu_exit(void)
{
    pthread_mutex_lock(&lock);
    if (attached) {
        collect();
        while (!counters_send(&attached->channel->ticks) &&
               clock_now_ns() - collected_ns < EXIT_PATIENCE_NS)
            clock_sleep_until(clock_now_ns() + NS_PER_MS);
        Channel *channel = attached->channel;
        atomic_store(&channel->counts.sent_at_exit, counters_send(&channel->ticks));
    }
    pthread_mutex_unlock(&lock);
}

void counting_tick(void)
{
    if (!attached)
        return;
    pthread_mutex_lock(&lock);
    Channel *channel = attached->channel;
    uint32_t asked = atomic_load(&channel->counts.switches);
    // While qprof lags, the counters themselves hold what it has not had.
    bool due = counters_send(&channel->ticks) && switched_on && gate_open &&
               clock_now_ns() - collected_ns >= COLLECT_EVERY_NS;
    if (due || asked != switches)
        collect();
    switches = asked;
    switched_on = asked % 2;
    if (counters_send(&channel->ticks))
        atomic_store(&channel->counts.switches_done, switches);
    pthread_mutex_unlock(&lock);
}

// Counts would be lost for as long as QEMU has yet to drop its old code.
static bool may_open_gate(void)
{
    pthread_mutex_lock(&lock);
    bool ready = !attached || !has_stale_code;
    pthread_mutex_unlock(&lock);
    return ready;
}

void counting_attach(const Attachment *attachment)
{
    pthread_mutex_lock(&lock);
    bool late = has_stale_code;
    if (late && !sampling_can_retranslate())
        atomic_store(&attachment->channel->counts.problem, COUNT_TOO_LATE);
    attached = attachment;
    switches = 0;
    switched_on = false;
    gate_open = marks_gate_is_open();
    memset(&known_pages, 0, sizeof known_pages);
    pthread_mutex_unlock(&lock);
    if (late)
        sampling_retranslate();
}

void counting_detach(void)
{
    pthread_mutex_lock(&lock);
    attached = NULL;
    counters_forget(false);
    has_stale_code |= has_counted_code;
    pthread_mutex_unlock(&lock);
    // The guest gets its speed back.
    sampling_retranslate();
}

void counting_install(const Arch *guest_arch, unsigned max_cpus)
{
    arch = guest_arch;
    counters_install(max_cpus);
    marks_watch_gate(&(GateWatcher){.may_open = may_open_gate, .moved = on_gate});
    qemu_api_hook(&(QemuHooks){
        .translate = on_translate, .flush = on_flush, .add_cpu = on_add_cpu, .exit = on_qemu_exit});
}
