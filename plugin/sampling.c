#include "sampling.h"

#include <sys/mman.h>

#include "api/block_setting.h"
#include "api/qemu_api.h"
#include "api/registers.h"
#include "base/clock.h"
#include "inactive_mode.h"
#include "shadowing.h"
#include "ticker.h"
#include "vcpu.h"

// More than QEMU's largest code buffer holds. Only those in use cost memory.
#define MAX_BLOCKS (1U << 22)
// A halt at the same place within this time is taken to have the same stack.
#define HALT_TRUST_NS (10 * NS_PER_MS)

static const Arch *arch; // NULL if this QEMU is too old for sampling
static Block *blocks;
static _Atomic uint32_t block_count;
static _Atomic(const Attachment *) attached;
static bool shadowed;          // the shadow stack runs too
static _Atomic bool witnessed; // and judges each sample; else it tells whose that is
static _Atomic bool wants_retranslation;
static _Atomic int64_t guest_gap; // as in the Channel

static GuestTicks take_guest_ticks(Vcpu *cpu, VcpuWords *words)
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

// False, with the time counted as lost, while a 64-bit CPU runs 32-bit code whose registers QEMU
// does not show to a plugin.
static bool read_state(Vcpu *cpu, uint64_t translated, CpuState *state)
{
    if (!register_reader_read(&cpu->registers, arch, state))
        return false;
    if (state->maybe_stale && translated <= UINT32_MAX && state->pc != translated) {
        if (cpu->capturer) {
            cpu->capturer->lost_until_ns = clock_now_ns();
            cpu->capturer->loss = LOSS_HIDDEN_REGISTERS;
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

// vcpus_forget_attachment() has run before the shadow stack frees its threads.
static void note_owner(Capture *capture, unsigned index)
{
    const ShadowThread *thread = witnessed ? NULL : shadowing_thread(index);
    capture->owner_space = thread ? thread->identity.space : 0;
    capture->owner_stack = thread ? thread->identity.stack : 0;
}

static void send_block(Vcpu *cpu, unsigned index, uint64_t address, uint64_t latest,
                       GuestTicks ticks)
{
    const Attachment *attachment = atomic_load(&attached);
    Capture *capture = attachment ? vcpu_begin_capture(cpu, CAPTURE_BLOCK, ticks) : NULL;
    if (!capture)
        return;
    if (!read_state(cpu, address, &capture->state)) {
        Loss loss = capture->state.maybe_stale ? LOSS_HIDDEN_REGISTERS : LOSS_UNREADABLE;
        atomic_fetch_add(&attachment->channel->lost_ticks[loss], ticks.count);
        return;
    }
    if (latest >= FIRST_BLOCK && latest < MAX_BLOCKS)
        capture->previous = blocks[latest];
    else if (latest == UNLISTED_BLOCK && (!blocks || FIRST_BLOCK + block_count >= MAX_BLOCKS))
        code_cache_note_limit(attachment->code_cache, LIMIT_BLOCKS);
    note_owner(capture, index);
    capture->state.halted = false;
    capture->state.halted_known = true;
    capture->shift = capture->state.pc - address;
    capturer_send(cpu->capturer, attachment, arch, index);
}

// The shadow stack's callback comes next in this block, with the registers as they are.
static void send_or_await_witness(Vcpu *cpu, unsigned index, DueBlock due)
{
    if (witnessed && shadowing_thread(index)) {
        cpu->due = due;
        shadowing_nudge(index);
    } else {
        send_block(cpu, index, due.address, due.latest, due.ticks);
    }
}

static void on_witness(unsigned index, const ShadowCpu *shadow, bool stepped)
{
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    const Attachment *attachment = atomic_load(&attached);
    if (attachment && vcpu_capturer(cpu)) {
        cpu->capturer->capture = (Capture){.kind = CAPTURE_WITNESS};
        capturer_send_shadow(cpu->capturer, attachment, index, shadow);
    }
    if (stepped)
        send_block(cpu, index, cpu->due.address, cpu->due.latest, cpu->due.ticks);
    vcpu_release(cpu);
}

// The flag is seen at the start of a block, so the time that it stands for was spent in the
// previous block. The capture names that one too, and qprof rewinds the stack to it.
static void on_due(unsigned index, void *address)
{
    VcpuWords *words = vcpu_words(index);
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    atomic_store(&words->due, 0);
    atomic_store_explicit(&cpu->asleep, false, memory_order_relaxed);
    retranslate_if_wanted();
    send_or_await_witness(cpu, index, (DueBlock){(uintptr_t)address, atomic_load(&words->latest)});
    vcpu_release(cpu);
}

static void on_guest_due(unsigned index, void *address)
{
    VcpuWords *words = vcpu_words(index);
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    GuestTicks ticks = take_guest_ticks(cpu, words);
    if (ticks.count)
        send_or_await_witness(cpu, index,
                              (DueBlock){(uintptr_t)address, atomic_load(&words->latest), ticks});
    vcpu_release(cpu);
}

static void send_halt(Vcpu *cpu, unsigned index, CaptureKind kind, GuestTicks ticks)
{
    const Attachment *attachment = atomic_load(&attached);
    Capture *capture = attachment ? vcpu_begin_capture(cpu, kind, ticks) : NULL;
    if (!capture)
        return;
    if (capture->time_ns - cpu->halt_sent_ns < HALT_TRUST_NS)
        capture->kind = CAPTURE_HALT_AGAIN;
    if (kind == CAPTURE_EARLIER_HALT)
        capture->time_ns = 0;
    else
        note_owner(capture, index);
    capture->state = cpu->halt;
    if (capturer_send(cpu->capturer, attachment, arch, index) && capture->kind == CAPTURE_HALT)
        cpu->halt_sent_ns = capture->time_ns;
}

// This, unlike QEMU's idle callback, comes with registers, and under -icount too.
static void on_halt(unsigned index, void *address)
{
    VcpuWords *words = vcpu_words(index);
    Vcpu *cpu = vcpu_find(index);
    CpuState state;
    atomic_store(&words->latest, HALTED);
    if (!vcpu_claim(cpu))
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
    vcpu_release(cpu);
}

static void on_trap_site(unsigned index, void *address)
{
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    const Attachment *attachment = atomic_load(&attached);
    CpuState state;
    if (attachment && vcpu_capturer(cpu) &&
        !trap_log_ignores(&cpu->capturer->traps, (uintptr_t)address) &&
        read_state(cpu, (uintptr_t)address, &state))
        capturer_note_trap(cpu->capturer, attachment, arch, index, &state, (uintptr_t)address);
    vcpu_release(cpu);
}

static void watch_trap_site(QemuInstruction *instruction)
{
    uint8_t code[INSTRUCTION_MAX_BYTES];
    if (trap_log_watches(arch, code, qemu.instruction_bytes(instruction, code, sizeof code)))
        qemu.on_instruction(instruction, on_trap_site, QEMU_READS_REGISTERS,
                            (void *)(uintptr_t)qemu.instruction_address(instruction));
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
                     vcpu_word(offsetof(VcpuWords, due)), 0, (void *)(uintptr_t)address);
    if (atomic_load(&guest_gap))
        guest_clock_watch(block, vcpu_word(offsetof(VcpuWords, countdown)), on_guest_due,
                          (void *)(uintptr_t)address);
    qemu.on_block_inline(block, QEMU_STORE, vcpu_word(offsetof(VcpuWords, latest)),
                         list_block(address, qemu.block_instruction(block, length - 1)));
    for (size_t i = 0; i < length && isa_info(arch->isa)->trap_entries; i++)
        watch_trap_site(qemu.block_instruction(block, i));
}

static void on_translate(QemuBlock *block)
{
    size_t length = qemu.block_length(block);
    if (length == 0 || vcpus_share_a_thread())
        return;
    if (!inactive_mode_leaves_bare())
        watch_block(block, length);
    // Halts are noted in bare code too, since qprof may attach while a vCPU is halted.
    for (size_t i = 0; i < length; i++) {
        QemuInstruction *instruction = qemu.block_instruction(block, i);
        if (instruction_halts(arch, instruction))
            qemu.on_instruction(instruction, on_halt, QEMU_READS_REGISTERS,
                                (void *)(uintptr_t)qemu.instruction_address(instruction));
    }
}

static void set_asleep(unsigned index, bool asleep)
{
    Vcpu *cpu = vcpu_find(index);
    if (cpu)
        atomic_store(&cpu->asleep, asleep);
}

// The indices are about to be given to other blocks.
static void forget_blocks(void)
{
    atomic_store(&block_count, 0);
    for (unsigned index = 0; index < vcpu_limit(); index++) {
        if (!vcpu_find(index))
            continue;
        VcpuWords *words = vcpu_words(index);
        // The guest's clock starts with a flush, and a countdown may be left from an earlier one.
        if (!vcpu_find(index)->clock.due)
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
    for (unsigned index = 0; inactive_mode_has_bare_code() && index < vcpu_limit(); index++)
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

bool sampling_can_retranslate(void)
{
    return arch && qemu.api >= QEMU_RETRANSLATING_API && !vcpus_share_a_thread();
}

void sampling_retranslate(void)
{
    if (!sampling_can_retranslate())
        return;
    atomic_store(&wants_retranslation, true);
    qemu_api_visit_cpus(vcpu_raise_flag);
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

// Blocks count their instructions only for the guest's clock.
static void set_guest_gap(int64_t gap)
{
    if (atomic_exchange(&guest_gap, gap) != gap)
        sampling_retranslate();
}

void sampling_attach(const Attachment *attachment)
{
    static const ShadowUse witness = {.nudged = on_witness};
    static const ShadowUse for_spans = {0};
    trap_log_clear();
    witnessed = attachment->channel->witnessed;
    shadowed = witnessed || attachment->channel->span_control.wanted;
    if (shadowed)
        shadowing_attach(attachment, witnessed ? &witness : &for_spans);
    if (shadowed && !shadowing_is_ready())
        sampling_retranslate();
    atomic_store(&attached, attachment);
    set_guest_gap(CLAMP(attachment->channel->guest_gap, 0, INT64_MAX / 4));
    ticker_start(attachment->channel, atomic_load(&guest_gap) > 0, vcpu_raise_flag);
    for (unsigned index = 0; index < vcpu_limit(); index++) {
        Vcpu *cpu = vcpu_find(index);
        if (!cpu)
            continue;
        vcpu_await_claim(cpu);
        if (cpu->halt.halted)
            send_halt(cpu, index, CAPTURE_EARLIER_HALT, (GuestTicks){0});
        vcpu_release(cpu);
        ticker_watch_core(cpu);
    }
}

void sampling_detach(void)
{
    atomic_store(&attached, NULL);
    set_guest_gap(0);
    vcpus_forget_attachment();
    if (shadowed) {
        shadowing_detach();
        sampling_retranslate();
    }
}

void sampling_install(const Arch *guest_arch)
{
    arch = guest_arch;
    void *room = mmap(NULL, MAX_BLOCKS * sizeof(Block), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    blocks = room == MAP_FAILED ? NULL : room;
    qemu_api_hook(&(QemuHooks){on_translate, on_flush, vcpu_add, on_sleep, on_wake});
}
