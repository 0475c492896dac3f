#include "marks.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "channel/mark_channel.h"
#include "host/memory_file.h"
#include "sampling.h"

// A translated instruction that may be a mark.
typedef struct Site {
    struct Site *next;
    uint32_t attachment;
    uint32_t sure_roles;   // a bit per MarkRole
    uint32_t unsure_roles; // those that it has only if the file lies at `offsets`
    uint64_t offsets[MARK_COUNT];
} Site;

_Atomic bool marks_gate = true;

// Always mapped, with zeros between clients, so that a vCPU needs no lock to read it.
static MarkChannel *channel;
static _Atomic uint32_t attachment; // odd while there is a client
static _Atomic(Site *) sites;
static _Atomic bool has_translated;
static GateWatcher gate_watchers[2];
static unsigned watcher_count;

static _Thread_local const QemuInstruction *marked[QEMU_MAX_BLOCK_LENGTH];
static _Thread_local size_t marked_count;

void marks_watch_gate(const GateWatcher *watcher)
{
    g_assert(watcher_count < G_N_ELEMENTS(gate_watchers));
    gate_watchers[watcher_count++] = *watcher;
}

static bool may_open_gate(void)
{
    bool may = true;
    for (unsigned i = 0; i < watcher_count; i++)
        may &= gate_watchers[i].may_open();
    return may;
}

static bool has_role(const Site *site, uint32_t role)
{
    if (role >= MARK_COUNT || site->attachment != atomic_load(&attachment))
        return false;
    return (site->sure_roles >> role & 1) ||
           ((site->unsure_roles >> role & 1) &&
            site->offsets[role] == atomic_load(&channel->slots[role].offset));
}

static void on_entry(unsigned cpu, void *site)
{
    uint32_t role = atomic_load(&channel->awaited);
    if (!has_role(site, role) || (role == MARK_START && !may_open_gate()) ||
        !atomic_compare_exchange_strong(&channel->awaited, &role, MARK_PASSING))
        return;
    bool open = role == MARK_START;
    atomic_store(&channel->slots[role].time_ns, clock_now_ns());
    atomic_store(&marks_gate, open);
    for (unsigned i = 0; i < watcher_count; i++)
        gate_watchers[i].moved(cpu, open);
    atomic_store(&channel->awaited, open ? MARK_STOP : MARK_NEITHER);
}

// `code` is in QEMU's copy of the guest's RAM, all of whose pages can be read.
static Likeness judge(const Signature *entry, uint64_t offset, uint64_t address,
                      const uint8_t *code)
{
    uint32_t at = PAGE_OFFSET((uintptr_t)code);
    if (PAGE_OFFSET(address - entry->address) == 0 || address == entry->address + offset)
        return code ? signature_judge(entry, code - at, at) : LIKENESS_UNSURE;
    if (code && entry->distinct && signature_may_begin(entry, code, PAGE_BYTES - at) &&
        signature_judge(entry, code - at, at) == LIKENESS_SAME)
        return LIKENESS_SAME;
    return LIKENESS_OTHER;
}

static bool examine(const QemuInstruction *instruction, Site *site)
{
    uint64_t address = qemu.instruction_address(instruction);
    const uint8_t *code = qemu.instruction_in_host(instruction);
    for (unsigned role = 0; role < MARK_COUNT; role++) {
        const MarkSlot *slot = &channel->slots[role];
        for (unsigned i = 0; i < MIN(slot->entry_count, FUNCTION_MAX_ENTRIES); i++) {
            Likeness likeness = judge(&slot->entries[i], atomic_load(&slot->offset), address, code);
            site->sure_roles |= (likeness == LIKENESS_SAME) << role;
            site->unsure_roles |= (likeness == LIKENESS_UNSURE) << role;
            if (likeness == LIKENESS_UNSURE)
                site->offsets[role] = address - slot->entries[i].address;
        }
    }
    return site->sure_roles || site->unsure_roles;
}

static void on_translate(QemuBlock *block)
{
    if (!atomic_load(&has_translated))
        atomic_store(&has_translated, true);
    marked_count = 0;
    uint32_t current = atomic_load(&attachment);
    if (current % 2 == 0)
        return;
    if (atomic_load(&channel->awaited) == MARK_STOP)
        atomic_fetch_add(&channel->translated_blocks, 1);
    size_t length = MIN(qemu.block_length(block), QEMU_MAX_BLOCK_LENGTH);
    for (size_t i = 0; i < length; i++) {
        QemuInstruction *instruction = qemu.block_instruction(block, i);
        Site found = {.attachment = current};
        Site *site = examine(instruction, &found) ? g_try_new(Site, 1) : NULL;
        if (!site)
            continue;
        *site = found;
        site->next = atomic_exchange(&sites, site);
        qemu.on_instruction(instruction, on_entry, 0, site);
        marked[marked_count++] = instruction;
    }
}

bool marks_lie_at(const QemuInstruction *instruction)
{
    for (size_t i = 0; i < marked_count; i++) {
        if (marked[i] == instruction)
            return true;
    }
    return false;
}

// No vCPU runs meanwhile.
static void on_flush(void)
{
    for (Site *site = atomic_exchange(&sites, NULL), *next; site; site = next) {
        next = site->next;
        g_free(site);
    }
}

// With an `fd` of -1, zeros. A failed mmap() in place could leave a hole, so it is moved there.
static bool map_channel(int fd)
{
    size_t size = sizeof *channel;
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
    if (data == MAP_FAILED)
        return false;
    if (!channel) {
        channel = data;
    } else if (!memory_file_move_mapping(data, channel, size)) {
        munmap(data, size);
        return false;
    }
    return true;
}

bool marks_install(void)
{
    qemu_api_hook(&(QemuHooks){.translate = on_translate, .flush = on_flush});
    return map_channel(-1);
}

bool marks_attach(int fd)
{
    if (!map_channel(fd))
        return false;
    atomic_store(&marks_gate, channel->slots[MARK_START].entry_count == 0);
    atomic_fetch_add(&attachment, 1);
    if (atomic_load(&has_translated)) {
        channel->misses_old_code = !sampling_can_retranslate();
        sampling_retranslate();
    }
    return true;
}

void marks_detach(void)
{
    atomic_fetch_add(&attachment, 1);
    map_channel(-1);
    atomic_store(&marks_gate, true);
}
