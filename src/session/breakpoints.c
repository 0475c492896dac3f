#include "session/breakpoints.h"

#include <inttypes.h>

#include "qemu/gdb/gdb_packet.h"
#include "qemu/gdb_stub.h"
#include "qemu/guard/guard.h"
#include "qemu/qmp/qmp.h"
#include "qemu/vcpu/gdb_cpus.h"

// Hardware breakpoints leave the guest's memory alone under KVM too.
#define INSERT "Z1,%" PRIx64 ",1"
#define REMOVE "z1,%" PRIx64 ",1"
#define INSTEAD "bound the recording with --start-on and --stop-on instead"
#define READ_BYTES 512
// Under KVM pauses do harm, so other code may run into a breakpoint only so often.
#define MAX_KVM_STRAY_HITS 16

typedef struct {
    unsigned count;
    uint64_t addresses[FUNCTION_MAX_ENTRIES];
} Places;

struct Breakpoints {
    Guest *guest;
    bool owns_connection;
    bool private_stub;
    GdbCpus *cpus;
    const MarkSlot *slot;
    Places inserted;
    bool trapped; // the guest is held, with `trapped_cpu` at `trapped_pc`
    uint32_t trapped_cpu;
    uint64_t trapped_pc;
    unsigned stray_hits;
};

bool breakpoints_check_count(const Guest *guest, unsigned count, GError **error)
{
    unsigned most = guest->arch->kvm_limits.breakpoints;
    if (guest->accelerator != ACCELERATOR_KVM || count <= most)
        return true;
    if (most == 0)
        return error_set(
            error, ERROR_FAILED,
            "a function mark needs a hardware breakpoint, and KVM has none for %s; " INSTEAD,
            guest->arch->name);
    return error_set(error, ERROR_FAILED,
                     "the function has %u entries, and KVM has only %u hardware breakpoints; "
                     "choose one that is not inlined or cloned, or " INSTEAD,
                     count, most);
}

Breakpoints *breakpoints_open(Guest *guest, GError **error)
{
    Breakpoints *self = g_new(Breakpoints, 1);
    *self = (Breakpoints){guest, .owns_connection = !guest->gdb};
    if (gdb_stub_attach(guest, &self->private_stub, error))
        self->cpus = gdb_cpus_new(guest, error);
    if (self->cpus)
        return self;
    breakpoints_close(self);
    return NULL;
}

static void add_removals(GString *packets, const Places *places)
{
    for (unsigned i = 0; i < places->count; i++) {
        g_autofree char *payload = g_strdup_printf(REMOVE, places->addresses[i]);
        gdb_packet_append(packets, payload);
    }
}

// Leaves the guest paused.
static bool move(Breakpoints *self, Places wanted, GError **error)
{
    Gdb *gdb = self->guest->gdb;
    g_autoptr(GString) removals = g_string_new(NULL);
    add_removals(removals, &self->inserted);
    add_removals(removals, &wanted);
    guard_set_gdb_restore(self->guest->guard, removals->str);
    for (unsigned i = 0; i < self->inserted.count; i++)
        gdb_queue(gdb, REMOVE, self->inserted.addresses[i]);
    for (unsigned i = 0; i < wanted.count; i++)
        gdb_queue(gdb, INSERT, wanted.addresses[i]);
    unsigned end = gdb_queue(gdb, "qC");
    self->inserted = wanted;
    if (!gdb_exchange(gdb, error))
        return false;
    for (unsigned i = end - wanted.count; i < end; i++) {
        if (!g_str_equal(gdb_reply(gdb, i), "OK"))
            return error_set(error, ERROR_FAILED, "QEMU refuses breakpoint %u of %u; " INSTEAD,
                             i + 1 - (end - wanted.count), wanted.count);
    }
    return true;
}

static bool release(Breakpoints *self, GError **error)
{
    int64_t paused_ns = 0;
    self->trapped = false;
    if (!gdb_release(self->guest->gdb, &paused_ns, error))
        return false;
    if (self->inserted.count == 0)
        guard_set_gdb_restore(self->guest->guard, "");
    return true;
}

bool breakpoints_set(Breakpoints *self, const MarkSlot *slot, GError **error)
{
    Places wanted = {slot ? slot->entry_count : 0};
    for (unsigned i = 0; i < wanted.count; i++)
        wanted.addresses[i] = slot->entries[i].address + atomic_load(&slot->offset);
    self->slot = slot;
    if (wanted.count == self->inserted.count &&
        memcmp(wanted.addresses, self->inserted.addresses, sizeof wanted.addresses) == 0)
        return true;
    if (!move(self, wanted, error))
        return false;
    // The guest may have reached one of the old ones just now.
    return self->trapped || (gdb_adopt_trap(self->guest->gdb, error) && release(self, error));
}

// Another program may run at the same address.
static bool check_code(Breakpoints *self, const Signature *entry, bool *same, GError **error)
{
    Gdb *gdb = self->guest->gdb;
    unsigned reply = gdb_cpus_queue_select(self->cpus, self->trapped_cpu);
    gdb_queue_addressing(gdb, false);
    for (unsigned at = 0; at < PAGE_BYTES; at += READ_BYTES)
        reply = gdb_queue(gdb, "m%" PRIx64 ",%x", PAGE_START(self->trapped_pc) + at, READ_BYTES);
    if (!gdb_exchange(gdb, error))
        return false;
    uint8_t page[PAGE_BYTES];
    bool readable = true;
    for (unsigned end = PAGE_BYTES; end > 0; end -= READ_BYTES)
        readable &= gdb_hex_decode(gdb_reply(gdb, reply--), page + end - READ_BYTES, READ_BYTES);
    *same =
        !readable || signature_judge(entry, page, PAGE_OFFSET(self->trapped_pc)) != LIKENESS_OTHER;
    return true;
}

static bool find_trapped_cpu(Breakpoints *self, bool *hit, GError **error)
{
    if (!gdb_cpus_list(self->cpus, error))
        return false;
    gdb_cpus_queue(self->cpus);
    if (!gdb_exchange(self->guest->gdb, error) || !gdb_cpus_parse(self->cpus, error))
        return false;
    for (unsigned position = 0; position < gdb_cpus_count(self->cpus); position++) {
        const CpuState *state = gdb_cpus_state(self->cpus, position, &self->trapped_cpu);
        for (unsigned i = 0; state && i < self->inserted.count; i++) {
            if (state->pc != self->inserted.addresses[i])
                continue;
            self->trapped = true;
            self->trapped_pc = state->pc;
            return check_code(self, &self->slot->entries[i], hit, error);
        }
    }
    return true;
}

bool breakpoints_poll(Breakpoints *self, bool *hit, GError **error)
{
    Guest *guest = self->guest;
    *hit = false;
    gdb_drop_stop_replies(guest->gdb);
    if (self->inserted.count == 0 || !guest_seems_paused(guest))
        return true;
    if (!gdb_adopt_trap(guest->gdb, error) ||
        (gdb_holds_guest(guest->gdb) && !find_trapped_cpu(self, hit, error)))
        return false;
    if (*hit)
        return true;
    self->stray_hits += self->trapped;
    if (guest->accelerator == ACCELERATOR_KVM && self->stray_hits >= MAX_KVM_STRAY_HITS)
        return error_set(error, ERROR_FAILED,
                         "other code keeps running at the function's address, and under KVM each "
                         "pause for it disturbs the guest's clock; " INSTEAD);
    return breakpoints_resume(self, error);
}

bool breakpoints_resume(Breakpoints *self, GError **error)
{
    Places places = self->inserted;
    bool in_the_way = false;
    for (unsigned i = 0; i < places.count; i++)
        in_the_way |= self->trapped && places.addresses[i] == self->trapped_pc;
    if (in_the_way &&
        !(move(self, (Places){0}, error) && gdb_step(self->guest->gdb, self->trapped_cpu, error) &&
          move(self, places, error)))
        return false;
    return release(self, error);
}

void breakpoints_close(Breakpoints *self)
{
    if (!self)
        return;
    if (self->cpus) {
        breakpoints_set(self, NULL, NULL);
        release(self, NULL);
        gdb_cpus_free(self->cpus);
    }
    if (self->owns_connection)
        gdb_stub_detach(self->guest, self->private_stub);
    g_free(self);
}
