#include "sampling.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "core_watch.h"
#include "guest_clock.h"
#include "inactive_mode.h"
#include "qemu_api.h"
#include "registers.h"

// More than QEMU's largest code buffer holds. Only those in use cost memory.
#define MAX_BLOCKS (1U << 22)
#define HALT_TRUST_NS (10 * NS_PER_MS)
// Bare code goes as sampling begins. If it outlasts this, the samples count as lost.
#define BARE_PATIENCE_NS NS_PER_SECOND

// Words.latest is the index of the block that ran last, or one of these.
enum {
    NO_BLOCK,
    HALTED,
    UNLISTED_BLOCK,
    FIRST_BLOCK
};

// The part of a vCPU's state that translated code touches.
typedef struct {
    _Atomic uint64_t due;
    _Atomic uint64_t latest;
    int64_t countdown;  // of the guest's clock
    uint8_t apart[104]; // vCPUs that shared a cache line would slow each other on every block
} Words;

typedef struct {
    _Atomic bool busy; // someone is using the attachment and what follows `asleep`
    _Atomic bool asleep;
    RegisterReader registers;
    CpuState halt;        // at its latest halt
    int64_t halt_sent_ns; // 0 if qprof has not heard of that one
    Capturer *capturer;
    GuestClock clock;
    CoreWatch core;
    bool core_watched; // since qprof attached; for the plugin's own thread
} Cpu;

static const Arch *arch;
static unsigned cpu_limit;
static _Atomic(Cpu *) cpus[CHANNEL_MAX_CPUS];
static QemuScoreboard *scoreboard;
static Block *blocks;
static _Atomic uint32_t block_count;
static _Atomic(const Attachment *) attached;
// Where vCPUs share a thread, QEMU builds one's index into code that all of them run, and
// miscompiles a scoreboard access for any but the first. The plugin must then leave the code alone.
static _Atomic bool thread_is_shared;
static _Atomic bool wants_retranslation;
static _Atomic int64_t guest_gap; // as in the Channel

// For the plugin's own thread.
static int64_t tick_ns;
static uint64_t ticks_missed;
static int64_t first_tick_ns;
static uint32_t resets_seen;
static bool was_reset;

static Cpu *find_cpu(unsigned index)
{
    return index < cpu_limit ? atomic_load(&cpus[index]) : NULL;
}

// Never waits: the vCPU does without, in the rare moment when the plugin's thread has it.
static bool claim(Cpu *cpu)
{
    return cpu && !atomic_exchange(&cpu->busy, true);
}

static void release(Cpu *cpu)
{
    atomic_store_explicit(&cpu->busy, false, memory_order_release);
}

static Capturer *capturer_of(Cpu *cpu)
{
    if (!cpu->capturer)
        cpu->capturer = g_try_new0(Capturer, 1);
    return cpu->capturer;
}

static Capture *begin_capture(Cpu *cpu, CaptureKind kind, GuestTicks ticks)
{
    if (!capturer_of(cpu))
        return NULL;
    Capture *capture = &cpu->capturer->capture;
    *capture = (Capture){.time_ns = clock_now_ns(), .guest_ticks = ticks, .kind = kind};
    capture->times = core_watch_capture(&cpu->core, capture->time_ns);
    return capture;
}

static GuestTicks take_guest_ticks(Cpu *cpu, Words *words)
{
    int64_t gap = atomic_load(&guest_gap);
    const Attachment *attachment = atomic_load(&attached);
    if (!gap || !attachment) {
        words->countdown = INT64_MAX;
        return (GuestTicks){0};
    }
    GuestTicks ticks = guest_clock_take(&cpu->clock, &words->countdown, gap);
    return atomic_load(&attachment->channel->active) ? ticks : (GuestTicks){0};
}

// The pc register may lag behind the instruction, while the address at translation is wrong for
// code that is mapped twice. Together they are exact.
static uint64_t true_address(uint64_t pc, uint64_t translated)
{
    if (PAGE_START(translated) == PAGE_START(pc))
        return translated;
    return pc + PAGE_OFFSET(translated - pc);
}

// False, with the time counted as lost, in AArch32 code on a 64-bit CPU: QEMU shows a plugin
// none of its registers.
static bool read_state(Cpu *cpu, uint64_t translated, CpuState *state)
{
    if (!register_reader_read(&cpu->registers, arch, state))
        return false;
    if (state->maybe_stale && translated <= UINT32_MAX && state->pc != translated) {
        if (cpu->capturer) {
            cpu->capturer->lost_until_ns = clock_now_ns();
            cpu->capturer->loss = LOSS_AARCH32;
        }
        return false;
    }
    state->pc = true_address(state->pc, translated);
    return true;
}

static void retranslate_if_wanted(void)
{
    if (atomic_load(&wants_retranslation) && atomic_exchange(&wants_retranslation, false))
        qemu_api_retranslate();
}

static void send_block(Cpu *cpu, unsigned index, uint64_t address, uint64_t latest,
                       GuestTicks ticks)
{
    const Attachment *attachment = atomic_load(&attached);
    Capture *capture = attachment ? begin_capture(cpu, CAPTURE_BLOCK, ticks) : NULL;
    if (!capture)
        return;
    if (!read_state(cpu, address, &capture->state)) {
        Loss loss = capture->state.maybe_stale ? LOSS_AARCH32 : LOSS_UNREADABLE;
        atomic_fetch_add(&attachment->channel->lost_ticks[loss], ticks.count);
        return;
    }
    if (latest >= FIRST_BLOCK && latest < MAX_BLOCKS)
        capture->previous = blocks[latest];
    else if (latest == UNLISTED_BLOCK && (!blocks || FIRST_BLOCK + block_count >= MAX_BLOCKS))
        code_cache_note_limit(attachment->code_cache, LIMIT_BLOCKS);
    capture->state.halted = false;
    capture->state.halted_known = true;
    capture->shift = capture->state.pc - address;
    capturer_send(cpu->capturer, attachment, arch, index);
}

static void on_due(unsigned index, void *address)
{
    Words *words = qemu.scoreboard_find(scoreboard, index);
    Cpu *cpu = find_cpu(index);
    if (!claim(cpu))
        return;
    atomic_store(&words->due, 0);
    atomic_store_explicit(&cpu->asleep, false, memory_order_relaxed);
    retranslate_if_wanted();
    send_block(cpu, index, (uintptr_t)address, atomic_load(&words->latest), (GuestTicks){0});
    release(cpu);
}

static void on_guest_due(unsigned index, void *address)
{
    Words *words = qemu.scoreboard_find(scoreboard, index);
    Cpu *cpu = find_cpu(index);
    if (!claim(cpu))
        return;
    GuestTicks ticks = take_guest_ticks(cpu, words);
    if (ticks.count)
        send_block(cpu, index, (uintptr_t)address, atomic_load(&words->latest), ticks);
    release(cpu);
}

static void send_halt(Cpu *cpu, unsigned index, CaptureKind kind, GuestTicks ticks)
{
    const Attachment *attachment = atomic_load(&attached);
    Capture *capture = attachment ? begin_capture(cpu, kind, ticks) : NULL;
    if (!capture)
        return;
    if (capture->time_ns - cpu->halt_sent_ns < HALT_TRUST_NS)
        capture->kind = CAPTURE_HALT_AGAIN;
    if (kind == CAPTURE_EARLIER_HALT)
        capture->time_ns = 0;
    capture->state = cpu->halt;
    if (capturer_send(cpu->capturer, attachment, arch, index) && capture->kind == CAPTURE_HALT)
        cpu->halt_sent_ns = capture->time_ns;
}

// This, unlike QEMU's idle callback, comes with registers, and under -icount too.
static void on_halt(unsigned index, void *address)
{
    Words *words = qemu.scoreboard_find(scoreboard, index);
    Cpu *cpu = find_cpu(index);
    CpuState state;
    atomic_store(&words->latest, HALTED);
    if (!claim(cpu))
        return;
    if (read_state(cpu, (uintptr_t)address, &state)) {
        state.halted = state.halted_known = true;
        if (state.pc != cpu->halt.pc || state.registers[REG_SP] != cpu->halt.registers[REG_SP] ||
            state.interrupts_masked != cpu->halt.interrupts_masked)
            cpu->halt_sent_ns = 0;
        cpu->halt = state;
        atomic_store(&words->due, atomic_load(&wants_retranslation));
        send_halt(cpu, index, CAPTURE_HALT, take_guest_ticks(cpu, words));
    }
    release(cpu);
}

static void on_trap_site(unsigned index, void *address)
{
    Cpu *cpu = find_cpu(index);
    if (!claim(cpu))
        return;
    const Attachment *attachment = atomic_load(&attached);
    CpuState state;
    if (attachment && capturer_of(cpu) &&
        !trap_log_ignores(&cpu->capturer->traps, (uintptr_t)address) &&
        read_state(cpu, (uintptr_t)address, &state))
        capturer_note_trap(cpu->capturer, attachment, arch, index, &state, (uintptr_t)address);
    release(cpu);
}

static void watch_trap_site(QemuInstruction *instruction)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    if (trap_log_watches(arch, code, qemu.instruction_bytes(instruction, code, sizeof code)))
        qemu.on_instruction(instruction, on_trap_site, QEMU_READS_REGISTERS,
                            (void *)(uintptr_t)qemu.instruction_address(instruction));
}

static bool is_halt(const QemuInstruction *instruction)
{
    uint32_t code = 0;
    if (qemu.instruction_size(instruction) > sizeof code)
        return false;
    qemu.instruction_bytes(instruction, &code, sizeof code);
    for (size_t i = 0; i < G_N_ELEMENTS(arch->halt_codes); i++) {
        if (code && code == arch->halt_codes[i])
            return true;
    }
    return false;
}

static uint64_t list_block(uint64_t address, const QemuInstruction *last)
{
    uint32_t index = FIRST_BLOCK + atomic_fetch_add(&block_count, 1);
    if (!blocks || index >= MAX_BLOCKS)
        return UNLISTED_BLOCK;
    Block *block = &blocks[index];
    block->address = address;
    block->last_size = qemu.instruction_bytes(last, block->last_code, sizeof block->last_code);
    block->size = qemu.instruction_address(last) + block->last_size - address;
    return index;
}

static void watch_block(QemuBlock *block, size_t length)
{
    uint64_t address = qemu.instruction_address(qemu.block_instruction(block, 0));
    qemu.on_block_if(block, on_due, QEMU_READS_REGISTERS, QEMU_IF_NOT_EQUAL,
                     (QemuWord){scoreboard, offsetof(Words, due)}, 0, (void *)(uintptr_t)address);
    if (atomic_load(&guest_gap))
        guest_clock_watch(block, (QemuWord){scoreboard, offsetof(Words, countdown)}, on_guest_due,
                          (void *)(uintptr_t)address);
    qemu.on_block_inline(block, QEMU_STORE, (QemuWord){scoreboard, offsetof(Words, latest)},
                         list_block(address, qemu.block_instruction(block, length - 1)));
    for (size_t i = 0; i < length && isa_info(arch->isa)->trap_entries; i++)
        watch_trap_site(qemu.block_instruction(block, i));
}

static void on_translate(QemuBlock *block)
{
    size_t length = qemu.block_length(block);
    if (length == 0 || atomic_load(&thread_is_shared))
        return;
    if (!inactive_mode_leaves_bare())
        watch_block(block, length);
    // Halts are noted in bare code too, for a qprof that comes after the last one.
    for (size_t i = 0; i < length; i++) {
        QemuInstruction *instruction = qemu.block_instruction(block, i);
        if (is_halt(instruction))
            qemu.on_instruction(instruction, on_halt, QEMU_READS_REGISTERS,
                                (void *)(uintptr_t)qemu.instruction_address(instruction));
    }
}

// Called in the vCPU's thread, before it runs.
static void on_add_cpu(unsigned index)
{
    static _Thread_local bool has_cpu;
    if (has_cpu)
        atomic_store(&thread_is_shared, true);
    has_cpu = true;
    Cpu *cpu = find_cpu(index);
    if (cpu) {
        atomic_store(&cpu->core.thread, gettid());
    } else if (index < cpu_limit && (cpu = g_try_new0(Cpu, 1))) {
        core_watch_init(&cpu->core);
        atomic_store(&cpus[index], cpu);
    }
}

static void set_asleep(unsigned index, bool asleep)
{
    Cpu *cpu = find_cpu(index);
    if (cpu)
        atomic_store(&cpu->asleep, asleep);
}

// The indices are about to be given to other blocks.
static void forget_blocks(void)
{
    atomic_store(&block_count, 0);
    for (unsigned index = 0; index < cpu_limit; index++) {
        if (!find_cpu(index))
            continue;
        Words *words = qemu.scoreboard_find(scoreboard, index);
        // The guest's clock starts with a flush, and a countdown may be left from an earlier one.
        if (!find_cpu(index)->clock.due)
            words->countdown = 0;
        uint64_t latest = atomic_load(&words->latest);
        if (latest >= FIRST_BLOCK)
            atomic_compare_exchange_strong(&words->latest, &latest, UNLISTED_BLOCK);
    }
}

static void on_flush(void)
{
    forget_blocks();
    // One that has yet to wake from a pause is not halted. A reset has the others fall asleep anew.
    for (unsigned index = 0; inactive_mode_has_bare_code() && index < cpu_limit; index++)
        set_asleep(index, false);
    inactive_mode_flushed();
}

static void on_sleep(unsigned index)
{
    set_asleep(index, true);
    if (sampling_can_retranslate())
        inactive_mode_allow();
}

static void on_wake(unsigned index)
{
    set_asleep(index, false);
    retranslate_if_wanted();
}

static void interrupt_cpu(unsigned index)
{
    if (find_cpu(index))
        atomic_store(&((Words *)qemu.scoreboard_find(scoreboard, index))->due, 1);
}

// A vCPU may be added at any time.
static void watch_core(Cpu *cpu, Channel *channel)
{
    if (cpu->core_watched || atomic_load(&guest_gap) || !claim(cpu))
        return;
    cpu->core_watched = true;
    if (core_watch_open(&cpu->core))
        atomic_store(&channel->sees_stolen, true);
    release(cpu);
}

static void send_tick(Cpu *cpu, Channel *channel, Tick *tick)
{
    bool running = tick->state == TICK_RUNNING;
    if (running ? atomic_load(&guest_gap) > 0 : !channel->ticks_while_halted)
        return;
    watch_core(cpu, channel);
    tick->times = core_watch_tick(&cpu->core, tick);
    if (!ring_write(&channel->ticks, tick, sizeof *tick))
        atomic_fetch_add(&channel->lost_ticks[LOSS_BEHIND], 1);
    else if (running)
        interrupt_cpu(tick->cpu);
}

static void tick_cpu(unsigned index)
{
    Cpu *cpu = find_cpu(index);
    if (!cpu)
        return;
    Words *words = qemu.scoreboard_find(scoreboard, index);
    Channel *channel = atomic_load(&attached)->channel;
    if (inactive_mode_has_bare_code()) {
        if (tick_ns - first_tick_ns > BARE_PATIENCE_NS)
            atomic_fetch_add(&channel->lost_ticks[LOSS_BARE_CODE], 1);
        return;
    }
    if (was_reset && index > 0)
        atomic_store(&words->latest, NO_BLOCK);
    uint64_t latest = atomic_load(&words->latest);
    Tick tick = {tick_ns, index,
                 latest == HALTED     ? TICK_HALTED
                 : latest == NO_BLOCK ? TICK_NEVER_RAN
                                      : TICK_RUNNING,
                 ticks_missed};
    bool asleep = atomic_load(&cpu->asleep);
    if (tick.state != TICK_RUNNING && !asleep && inactive_mode_just_ended(tick_ns))
        return;
    // The first vCPU is never parked. It ran bare code, and has since been unable to fetch any.
    if (tick.state == TICK_NEVER_RAN && index == 0 && !asleep)
        tick.state = TICK_RUNNING;
    // Asleep without a halt, it has been paused or switched off. Or it woke while a reset had the
    // hooks removed, which the flag will show.
    if (tick.state == TICK_RUNNING && asleep) {
        atomic_store(&words->due, 1);
        return;
    }
    if (atomic_load(&thread_is_shared))
        atomic_fetch_add(&channel->lost_ticks[LOSS_SHARED_THREAD], 1);
    else
        send_tick(cpu, channel, &tick);
}

void sampling_tick(uint64_t missed)
{
    uint32_t resets = atomic_load(&atomic_load(&attached)->channel->resets);
    was_reset = resets != resets_seen;
    resets_seen = resets;
    tick_ns = clock_now_ns();
    if (!first_tick_ns)
        first_tick_ns = tick_ns;
    ticks_missed = missed;
    qemu_api_visit_cpus(tick_cpu);
}

bool sampling_can_retranslate(void)
{
    return scoreboard && qemu.api >= QEMU_RETRANSLATING_API && !atomic_load(&thread_is_shared);
}

void sampling_retranslate(void)
{
    if (!sampling_can_retranslate())
        return;
    atomic_store(&wants_retranslation, true);
    qemu_api_visit_cpus(interrupt_cpu);
}

void sampling_set_watched(bool watched)
{
    if (inactive_mode_set_watched(watched))
        sampling_retranslate();
}

bool sampling_awaits_waking(void)
{
    return atomic_load(&wants_retranslation) && inactive_mode_has_bare_code();
}

static void wait_for(Cpu *cpu)
{
    while (!claim(cpu))
        sched_yield();
}

// Blocks count their instructions only for the guest's clock.
static void set_guest_gap(int64_t gap)
{
    if (atomic_exchange(&guest_gap, gap) != gap)
        sampling_retranslate();
}

void sampling_attach(const Attachment *attachment)
{
    resets_seen = atomic_load(&attachment->channel->resets);
    first_tick_ns = 0;
    trap_log_clear();
    atomic_store(&attached, attachment);
    set_guest_gap(CLAMP(attachment->channel->guest_gap, 0, INT64_MAX / 4));
    for (unsigned index = 0; index < cpu_limit; index++) {
        Cpu *cpu = find_cpu(index);
        if (!cpu)
            continue;
        wait_for(cpu);
        if (cpu->halt.halted)
            send_halt(cpu, index, CAPTURE_EARLIER_HALT, (GuestTicks){0});
        release(cpu);
        watch_core(cpu, attachment->channel);
    }
}

void sampling_detach(void)
{
    atomic_store(&attached, NULL);
    set_guest_gap(0);
    for (unsigned index = 0; index < cpu_limit; index++) {
        Cpu *cpu = find_cpu(index);
        if (!cpu)
            continue;
        wait_for(cpu);
        g_clear_pointer(&cpu->capturer, g_free);
        cpu->halt_sent_ns = 0;
        cpu->clock = (GuestClock){0};
        core_watch_close(&cpu->core);
        cpu->core_watched = false;
        release(cpu);
    }
}

void sampling_install(const Arch *guest_arch, unsigned max_cpus, void (*on_exit)(void))
{
    arch = guest_arch;
    cpu_limit = max_cpus;
    scoreboard = qemu.scoreboard_new(sizeof(Words));
    void *room = mmap(NULL, MAX_BLOCKS * sizeof(Block), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    blocks = room == MAP_FAILED ? NULL : room;
    qemu_api_hook(&(QemuHooks){on_translate, on_flush, on_add_cpu, on_sleep, on_wake, on_exit});
}
