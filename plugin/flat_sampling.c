#include "flat_sampling.h"

#include <pthread.h>

#include "api/block_setting.h"
#include "sampling.h"
#include "ticker.h"
#include "vcpu.h"

typedef struct {
    Frame start;
    uint32_t attachment; // whose page that is
} FlatBlock;

typedef struct {
    _Alignas(128) _Atomic bool due;
    FlatBlock latest;
} Cpu;

static const Arch *arch;
static Cpu *cpus;
static _Atomic(const Attachment *) attached;
static _Atomic uint32_t attachments;

// The lock guards all that follows. Running code never takes it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *blocks;
static KnownPages known_pages;
static bool has_stale_code; // translated before this attachment

static void send_latest(unsigned index, CaptureKind kind)
{
    const FlatBlock *latest = &cpus[index].latest;
    Vcpu *cpu = vcpu_find(index);
    if (!vcpu_claim(cpu))
        return;
    const Attachment *attachment = attached;
    if (attachment && latest->attachment == attachments &&
        vcpu_begin_capture(cpu, kind, (GuestTicks){0}))
        capturer_send_pc(cpu->capturer, attachment, index, latest->start);
    vcpu_release(cpu);
}

// The time that a tick stands for was spent in the block before this one.
static void on_block(unsigned index, void *block)
{
    Cpu *cpu = &cpus[index];
    if (atomic_load_explicit(&cpu->due, memory_order_relaxed)) {
        cpu->due = false;
        send_latest(index, CAPTURE_BLOCK);
    }
    cpu->latest = *(const FlatBlock *)block;
}

// These QEMUs may announce a vCPU from another thread than its own, and have no inline store.
static void on_old_block(unsigned index, void *block)
{
    if (!vcpu_find(index))
        vcpu_add(index);
    atomic_store_explicit(&vcpu_words(index)->latest, UNLISTED_BLOCK, memory_order_relaxed);
    on_block(index, block);
}

static void on_translate(QemuBlock *block)
{
    pthread_mutex_lock(&lock);
    const Attachment *attachment = attached;
    has_stale_code |= !attachment;
    if (attachment && qemu.block_length(block) > 0) {
        const QemuInstruction *first = qemu.block_instruction(block, 0);
        BlockSetting setting = block_setting_read(arch, NULL, block);
        uint32_t page = block_page_find(&known_pages, attachment->code_cache, &setting, first,
                                        qemu.instruction_size(first));
        FlatBlock flat = {{qemu.instruction_address(first), page, .isa = arch->isa}, attachments};
        blocks = g_slist_prepend(blocks, g_memdup2(&flat, sizeof flat));
        qemu.on_block(block, qemu.api < CHANNEL_SAMPLING_API ? on_old_block : on_block, 0,
                      blocks->data);
    }
    pthread_mutex_unlock(&lock);
}

static void on_flush(void)
{
    pthread_mutex_lock(&lock);
    g_slist_free_full(g_steal_pointer(&blocks), g_free);
    has_stale_code = false;
    pthread_mutex_unlock(&lock);
}

// A pause looks the same, but qprof takes no ticks then.
static void on_sleep(unsigned index)
{
    if (!vcpu_find(index) || vcpu_words(index)->latest == NO_BLOCK)
        return;
    vcpu_words(index)->latest = HALTED;
    send_latest(index, CAPTURE_HALT);
}

static void raise_flag(unsigned index)
{
    cpus[index].due = true;
}

void flat_sampling_install(const Arch *guest_arch)
{
    if (!guest_arch->opaque)
        return;
    arch = guest_arch;
    cpus = g_aligned_alloc0(vcpu_limit(), sizeof(Cpu), _Alignof(Cpu));
    qemu_api_hook(&(QemuHooks){on_translate, on_flush, .sleep = on_sleep});
}

bool flat_sampling_serves(void)
{
    return arch != NULL;
}

void flat_sampling_attach(const Attachment *attachment)
{
    pthread_mutex_lock(&lock);
    attachments++;
    attached = attachment;
    memset(&known_pages, 0, sizeof known_pages);
    bool late = has_stale_code;
    pthread_mutex_unlock(&lock);
    if (late && !sampling_can_retranslate())
        atomic_store(&attachment->channel->counts.problem, COUNT_TOO_LATE);
    if (late)
        sampling_retranslate();
    ticker_start(attachment->channel, false, raise_flag);
    ticker_expect_cores();
}

void flat_sampling_detach(void)
{
    pthread_mutex_lock(&lock);
    attached = NULL;
    has_stale_code = true;
    pthread_mutex_unlock(&lock);
    vcpus_forget_attachment();
    sampling_retranslate();
}
