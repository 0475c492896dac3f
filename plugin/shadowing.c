#include "shadowing.h"

#include <pthread.h>
#include <unistd.h>

#include "arch/cpu_env.h"
#include "host/biased_lock.h"
#include "host/self.h"
#include "shadow/resets.h"
#include "shadow/shadow.h"
#include "shadow_blocks.h"

// The place of the stack pointer in QEMU's env is proved by blocks whose code tells how it moves.
#define PROOFS_NEEDED 8
#define DISPROOFS_ALLOWED 1000

typedef struct {
    ShadowCpu shadow; // first, for the meter's calls
    volatile uint64_t *progress;
    _Atomic bool nudged;
    BiasedLock lock; // on the meter, and on `live`
    bool restarted;
    _Atomic bool live; // it follows the current attachment
    unsigned index;
    unsigned proofs, disproofs;
    int times_fd;
    unsigned env_memo;
    bool shift_known;
    uint64_t own_progress;
    ResetWatch resets;
    RegisterReader registers;
    TaskMemo task_memo;
    GuestRam ram;
} Cpu;

static const Arch *arch;
static unsigned cpu_limit;
static Cpu *cpus[CHANNEL_MAX_CPUS];
static _Thread_local Cpu *cpu_of_thread;
static QemuScoreboard *scoreboard;
static const uint8_t no_env[CPU_ENV_BYTES];
static ShadowBlock nowhere = {.next = NO_OFFSET, .inner = NO_OFFSET};

// The lock guards all that follows. Running code takes it only to join an attachment.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const Attachment *attached;
static const ShadowUse *use;
static JournalSetup *journal;
static ShadowMachine machine;
static ShadowBlocks *blocks;
static GSList *retired_blocks;
static bool has_stale_code; // translated before this attachment
static _Atomic bool ready;
static _Atomic bool keeps_sums;

static void fail(CountProblem problem)
{
    atomic_store(&attached->channel->counts.problem, problem);
}

static TrapCause read_cause(ShadowCpu *shadow)
{
    CpuState state;
    if (!register_reader_read(&((Cpu *)shadow)->registers, arch, &state))
        return CAUSE_UNKNOWN;
    shadow->trap_requested = state.cause_requested;
    return state.cause;
}

static bool read_identity(ShadowCpu *shadow, bool is_new, CallOwner *seen)
{
    Cpu *cpu = (Cpu *)shadow;
    Channel *channel = attached->channel;
    CpuState state;
    if (qemu.api < COUNT_PRIVILEGE_API || !(is_new || channel->task_query.ready) ||
        !register_reader_read(&cpu->registers, arch, &state))
        return false;
    task_query_run(&channel->task_query, arch, cpu->index,
                   guest_ram_update(&cpu->ram, channel, cpu->index), &state, &cpu->task_memo,
                   &seen->task);
    seen->task.used_shared_register = false;
    seen->space = state.user ? state.space : 0;
    return true;
}

static int64_t read_waited_ns(ShadowCpu *shadow)
{
    return thread_times_read(((Cpu *)shadow)->times_fd).waited_ns;
}

static bool find_env(Cpu *cpu, const void *return_address)
{
    const uint8_t *env = self_env_register(return_address);
    uint8_t bytes[CPU_ENV_BYTES];
    if (!env || !self_read((uintptr_t)env, bytes, sizeof bytes))
        return false;
    cpu->shadow.env = env;
    if (qemu.api < COUNT_PRIVILEGE_API)
        arch->read_old_env(env, &cpu->env_memo, &(CpuState){.isa = arch->isa});
    return true;
}

static void begin(Cpu *cpu)
{
    ShadowCpu *shadow = &cpu->shadow;
    *shadow = (ShadowCpu){&nowhere, .env = shadow->env, .env_shift = shadow->env_shift,
                          .machine = &machine,
                          .read_cause = qemu.api >= COUNT_PRIVILEGE_API ? read_cause : NULL};
    shadow->journal = journal ? journal_new(journal, shadow, cpu->index) : NULL;
    cpu->ram.serial = 0;
    cpu->times_fd = use->meter ? thread_times_open(getpid(), self_thread_id()) : -1;
    if (use->meter && !(shadow->meter = meter_new(use->meter, shadow, cpu->index)))
        fail(COUNT_NO_ROOM);
    if (shadow->meter)
        meter_cut(shadow->meter, keeps_sums);
    cpu->live = true;
}

static void join(Cpu *cpu, const void *return_address)
{
    cpu_of_thread = cpu;
    pthread_mutex_lock(&lock);
    biased_lock_enter(&cpu->lock);
    if (ready && (cpu->shadow.env != no_env || find_env(cpu, return_address))) {
        begin(cpu);
    } else if (ready) {
        fail(COUNT_NO_ENV);
        ready = false;
    }
    biased_lock_leave(&cpu->lock);
    pthread_mutex_unlock(&lock);
}

static bool env_holds(const Cpu *cpu, const CpuState *state, unsigned stride)
{
    const IsaInfo *info = isa_info(arch->isa);
    for (unsigned number = 0; number < info->general_count; number++) {
        Register reg = isa_register(info, number);
        if (reg < REG_COUNT && (state->known & REG_BIT(reg)) &&
            memcmp(cpu->shadow.env + (size_t)number * stride, &state->registers[reg],
                   sizeof(uint32_t)) != 0)
            return false;
    }
    return true;
}

// Newer QEMUs may keep a 32-bit CPU's registers in 64 bits. That shows once one of them is set.
static void find_shift(Cpu *cpu)
{
    CpuState state;
    cpu->shift_known = arch->word_bytes == sizeof(uint64_t) || isa_info(arch->isa)->env_stride ||
                       qemu.api < COUNT_PRIVILEGE_API ||
                       !register_reader_read(&cpu->registers, arch, &state);
    if (cpu->shift_known)
        return;
    bool narrow = env_holds(cpu, &state, sizeof(uint32_t));
    bool wide = env_holds(cpu, &state, sizeof(uint64_t));
    cpu->shadow.env_shift = wide && !narrow;
    cpu->shift_known = !wide || !narrow;
}

static void prove_env(Cpu *cpu, uint64_t sp, Progress progress)
{
    const ShadowBlock *from = cpu->shadow.block;
    if (progress == PROGRESS_ENDED && from->sp_known && !movement_allows(from->to_end, 0, 0)) {
        bool agrees = movement_allows(from->to_end, cpu->shadow.sp, sp);
        cpu->proofs += agrees;
        if (!agrees && ++cpu->disproofs > DISPROOFS_ALLOWED)
            fail(COUNT_NO_ENV);
    }
}

static void answer_nudge(Cpu *cpu)
{
    ShadowCpu *shadow = &cpu->shadow;
    atomic_store(&cpu->nudged, false);
    if (use->nudged && shadow->thread)
        use->nudged(cpu->index, shadow, false);
    if (shadow->meter)
        meter_tick(shadow->meter);
    // The guest's own account may not have been readable when the thread last came to run.
    if (machine.paths && shadow->thread)
        shadow_cpu_identify(shadow, THREAD_RUNNING);
}

static __attribute__((noinline)) void step(Cpu *cpu, ShadowBlock *block, const void *return_address)
{
    ShadowCpu *shadow = &cpu->shadow;
    Progress progress = *cpu->progress   ? PROGRESS_ENDED
                        : cpu->restarted ? PROGRESS_RESTARTED
                                         : PROGRESS_CUT_OFF;
    *cpu->progress = 0;
    cpu->restarted = false;
    if (!cpu->live && ready)
        join(cpu, return_address);
    biased_lock_enter(&cpu->lock);
    if (cpu->live) {
        if (!cpu->shift_known)
            find_shift(cpu);
        uint64_t sp = shadow_read_sp(shadow, block);
        if (cpu->proofs < PROOFS_NEEDED)
            prove_env(cpu, sp, progress);
        bool nudged = atomic_load_explicit(&cpu->nudged, memory_order_relaxed);
        if (nudged)
            answer_nudge(cpu);
        reset_watch_step(&cpu->resets, shadow, cpu->index == 0, block, attached->channel->resets);
        if (use->runs && (!shadow->thread || shadow->block->flow == FLOW_HALT))
            use->runs(cpu->index);
        shadow_step(shadow, block, sp, progress);
        if (nudged && use->nudged)
            use->nudged(cpu->index, shadow, true);
        if (use->halts && block->flow == FLOW_HALT)
            use->halts(cpu->index, shadow);
    }
    biased_lock_leave(&cpu->lock);
}

static void on_block(unsigned index, void *data)
{
    Cpu *cpu = cpus[index];
    ShadowBlock *block = data;
    if (*cpu->progress && !atomic_load_explicit(&cpu->nudged, memory_order_relaxed) &&
        shadow_run_on(&cpu->shadow, block, shadow_read_sp(&cpu->shadow, block)))
        *cpu->progress = 0;
    else
        step(cpu, block, __builtin_return_address(0));
}

// QEMU may enter such a block anew for each round of its one instruction.
static void on_repeating_block(unsigned index, void *data)
{
    Cpu *cpu = cpus[index];
    if (cpu->shadow.block == data && !atomic_load_explicit(&cpu->nudged, memory_order_relaxed))
        *cpu->progress = 0;
    else
        step(cpu, data, __builtin_return_address(0));
}

static void on_last_instruction(unsigned index, void *unused)
{
    cpus[index]->own_progress = 1;
}

// To reach a device, QEMU may leave a block and run that one instruction in a block of its own,
// of whose callbacks only this is made.
static void on_lone_access(unsigned index, uint32_t access, uint64_t address, void *unused)
{
    cpus[index]->restarted = !*cpus[index]->progress;
}

static void watch_block(QemuBlock *block, ShadowBlock *known)
{
    QemuInstruction *last = qemu.block_instruction(block, known->count - 1);
    bool lone = known->count == 1;
    qemu.on_block(block, lone && known->repeats ? on_repeating_block : on_block,
                  qemu.api >= COUNT_PRIVILEGE_API ? QEMU_READS_REGISTERS : 0, known);
    if (scoreboard)
        qemu.on_instruction_inline(last, QEMU_ADD, (QemuWord){scoreboard}, 1);
    else if (cpu_limit == 1) // API 1's inline add has one word for all vCPUs
        qemu.on_instruction_add(last, QEMU_ADD, &cpus[0]->own_progress, 1);
    else
        qemu.on_instruction(last, on_last_instruction, 0, NULL);
    if (lone && known->last_may_fault && !known->repeats)
        qemu.on_access(last, on_lone_access, 0, QEMU_ANY_ACCESS, NULL);
}

static BlockSetting read_setting(QemuBlock *block)
{
    Cpu *cpu = cpu_of_thread;
    BlockSetting setting = block_setting_read(arch, cpu ? &cpu->registers : NULL, block);
    if (qemu.api < COUNT_PRIVILEGE_API && cpu && cpu->shadow.env != no_env) {
        arch->read_old_env(cpu->shadow.env, &cpu->env_memo, &setting.state);
        setting.info = isa_info(setting.state.isa);
    }
    return setting;
}

static void on_translate(QemuBlock *block)
{
    pthread_mutex_lock(&lock);
    if (!attached) {
        has_stale_code = true;
    } else if (qemu.block_length(block) > 0) {
        BlockSetting setting = read_setting(block);
        ShadowBlock *known = shadow_blocks_find(blocks, &setting, block);
        if (known)
            watch_block(block, known);
        else
            fail(COUNT_NO_ROOM);
    }
    pthread_mutex_unlock(&lock);
}

// No vCPU runs meanwhile.
static void on_flush(void)
{
    pthread_mutex_lock(&lock);
    for (unsigned index = 0; index < cpu_limit && retired_blocks; index++) {
        if (cpus[index])
            cpus[index]->shadow.block = &nowhere;
    }
    g_slist_free_full(g_steal_pointer(&retired_blocks), (GDestroyNotify)shadow_blocks_free);
    if (has_stale_code)
        ready = attached != NULL;
    has_stale_code = false;
    pthread_mutex_unlock(&lock);
}

static void leave(Cpu *cpu)
{
    biased_lock_take(&cpu->lock);
    if (cpu->live) {
        cpu->live = false;
        g_clear_pointer(&cpu->shadow.meter, meter_free);
        g_clear_pointer(&cpu->shadow.journal, journal_free);
        g_clear_pointer(&cpu->shadow.thread, shadow_thread_free);
        if (cpu->times_fd >= 0)
            close(cpu->times_fd);
    }
    biased_lock_give_back(&cpu->lock);
}

// From API 2 on this is called in the vCPU's thread. One that is plugged in again has a new env.
static void on_add_cpu(unsigned index)
{
    if (index >= cpu_limit)
        return;
    pthread_mutex_lock(&lock);
    if (!cpus[index]) {
        Cpu *fresh = g_new0(Cpu, 1);
        biased_lock_init(&fresh->lock);
        cpus[index] = fresh;
    }
    Cpu *cpu = cpus[index];
    leave(cpu);
    cpu->index = index;
    cpu->shift_known = false;
    cpu->shadow = (ShadowCpu){&nowhere, .env = no_env};
    cpu->progress = scoreboard ? qemu.scoreboard_find(scoreboard, index) : &cpu->own_progress;
    if (qemu.api >= COUNT_PRIVILEGE_API)
        cpu_of_thread = cpu;
    pthread_mutex_unlock(&lock);
}

static void set_asleep(unsigned index, bool asleep)
{
    Cpu *cpu = index < cpu_limit ? cpus[index] : NULL;
    if (!cpu || !cpu->live)
        return;
    biased_lock_enter(&cpu->lock);
    if (cpu->shadow.meter)
        meter_set_asleep(cpu->shadow.meter, asleep);
    biased_lock_leave(&cpu->lock);
}

static void on_sleep(unsigned index)
{
    set_asleep(index, true);
}

static void on_wake(unsigned index)
{
    set_asleep(index, false);
}

void shadowing_install(const Arch *guest_arch, unsigned max_cpus)
{
    arch = guest_arch;
    cpu_limit = max_cpus;
    // Each vCPU's word has cache lines of its own.
    if (qemu.api > 1 && max_cpus <= QEMU_SCOREBOARD_CPUS)
        scoreboard = qemu.scoreboard_new(128);
    qemu_api_hook(&(QemuHooks){on_translate, on_flush, on_add_cpu, on_sleep, on_wake});
}

void shadowing_attach(const Attachment *attachment, const ShadowUse *new_use)
{
    pthread_mutex_lock(&lock);
    attached = attachment;
    use = new_use;
    if (use->meter)
        use->meter->waited_ns = read_waited_ns;
    bool needs_paths = use->meter || journal;
    machine = (ShadowMachine){
        parked_new(), attachment->code_cache, !has_stale_code,
        needs_paths ? call_paths_new(&attachment->channel->calls, attachment->code_cache) : NULL,
        read_identity};
    blocks = shadow_blocks_new(arch, attachment);
    keeps_sums = false;
    ready = !has_stale_code;
    if (needs_paths && !machine.paths) {
        fail(COUNT_NO_ROOM);
        ready = false;
        attached = NULL;
    }
    pthread_mutex_unlock(&lock);
}

void shadowing_detach(void)
{
    pthread_mutex_lock(&lock);
    ready = false;
    for (unsigned index = 0; index < cpu_limit; index++) {
        if (cpus[index])
            leave(cpus[index]);
    }
    attached = NULL;
    has_stale_code = true;
    g_clear_pointer(&machine.parked, parked_free);
    g_clear_pointer(&machine.paths, call_paths_free);
    retired_blocks = g_slist_prepend(retired_blocks, g_steal_pointer(&blocks));
    pthread_mutex_unlock(&lock);
}

void shadowing_set_journal(JournalSetup *setup)
{
    pthread_mutex_lock(&lock);
    journal = setup;
    pthread_mutex_unlock(&lock);
}

bool shadowing_is_ready(void)
{
    return ready;
}

void shadowing_nudge(unsigned index)
{
    if (index < cpu_limit && cpus[index])
        atomic_store(&cpus[index]->nudged, true);
}

void shadowing_nudge_all(void)
{
    for (unsigned index = 0; index < cpu_limit; index++)
        shadowing_nudge(index);
}

void shadowing_visit_meters(void (*visit)(Meter *meter, unsigned cpu, void *data), void *data,
                            bool keeps)
{
    keeps_sums = keeps;
    for (unsigned index = 0; index < cpu_limit; index++) {
        Cpu *cpu = cpus[index];
        if (!cpu)
            continue;
        biased_lock_take(&cpu->lock);
        if (cpu->shadow.meter)
            visit(cpu->shadow.meter, index, data);
        biased_lock_give_back(&cpu->lock);
    }
}

void shadowing_tend_journals(void)
{
    for (unsigned index = 0; index < cpu_limit; index++) {
        Cpu *cpu = cpus[index];
        if (!cpu)
            continue;
        biased_lock_take(&cpu->lock);
        if (cpu->shadow.journal)
            journal_tend(cpu->shadow.journal);
        biased_lock_give_back(&cpu->lock);
    }
}

void shadowing_send_waiting(int64_t since_ns)
{
    pthread_mutex_lock(&lock);
    if (attached)
        journal_send_waiting(journal, machine.parked, since_ns);
    pthread_mutex_unlock(&lock);
}

const ShadowThread *shadowing_thread(unsigned index)
{
    const Cpu *cpu = index < cpu_limit ? cpus[index] : NULL;
    return cpu && cpu->live ? cpu->shadow.thread : NULL;
}
