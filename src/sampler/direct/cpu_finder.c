#include "sampler/direct/cpu_finder.h"

#include <string.h>

#include "base/clock.h"
#include "host/host_ram.h"
#include "qemu/gdb_stub.h"
#include "sampler/direct/cpu_layout.h"

#define SETUP_STOPS 4
#define SETUP_MAX_STOPS 24
#define SETUP_GAP_NS NS_PER_MS
// No stop of the set-up starts after this much pause, which leaves room for a slow last one.
#define SETUP_PAUSE_NS (50 * NS_PER_MS)
#define MAX_MISFITS 3 // the owner may reset or resume the guest during a stop
#define MAX_UNPROVED_STOPS 100
#define MAX_PAUSE_SHARE 0.01
#define ROUTINE_GAP_PAUSES 1000
#define LIST_PERIOD_NS (250 * NS_PER_MS)
#define FIRST_PERIOD_NS (50 * NS_PER_MS)
#define LONGEST_PERIOD_NS (2 * NS_PER_SECOND)
#define DOUBT_GAP_STEP_NS (NS_PER_MS / 2)

struct CpuFinder {
    Guest *guest;
    const Arch *arch;
    CpuLayout *layout;
    GArray *objects; // of CpuObject
    GArray *places;  // of CpuPlace
    bool uses_gdb;
    bool private_gdb;
    bool doubted; // a sample has met something that a stop may settle
    unsigned stops;
    unsigned list_changes;
    unsigned misfits; // in a row
    unsigned unproved_stops;
    int64_t setup_pause_ns;
    int64_t later_pause_ns;
    int64_t last_pause_ns; // of one stop
    int64_t start_ns;
    int64_t last_stop_ns;
    int64_t last_list_ns;
    int64_t period_ns;
};

static void place_cpus(CpuFinder *finder)
{
    g_array_set_size(finder->places, finder->objects->len);
    for (unsigned cpu = 0; cpu < finder->objects->len; cpu++) {
        const CpuObject *object = &g_array_index(finder->objects, CpuObject, cpu);
        CpuPlace *place = &g_array_index(finder->places, CpuPlace, cpu);
        *place = (CpuPlace){object->index, object->thread};
        cpu_layout_place(finder->layout, object->anchor, place);
    }
}

static bool list_cpus(CpuFinder *finder, GError **error)
{
    bool added;
    guint count = finder->objects->len;
    if (!cpu_objects_refresh(finder->guest, finder->objects, &added, error))
        return false;
    finder->doubted |= added;
    finder->list_changes += added || finder->objects->len != count;
    finder->last_list_ns = clock_now_ns();
    place_cpus(finder);
    return true;
}

// All vCPUs share one table of fields, so each must show the same registers.
static bool mixes_kinds(const GPtrArray *reports, const Arch *arch)
{
    const Arch *narrowest = arch->narrower ? arch->narrower : arch;
    const FieldTable *variant = narrowest->fields ? narrowest->fields->variant : NULL;
    unsigned count = 0;
    for (unsigned cpu = 0; variant && cpu < reports->len; cpu++)
        count +=
            g_hash_table_contains(((CpuReport *)reports->pdata[cpu])->values, variant->system_key);
    return count > 0 && count < reports->len;
}

static bool prove(CpuFinder *finder, int64_t *paused_ns, GError **error)
{
    int64_t before_ns = *paused_ns;
    g_autoptr(GPtrArray) reports = cpu_reports_take(finder->guest, finder->arch, finder->objects,
                                                    finder->uses_gdb, paused_ns, error);
    if (!reports)
        return false;
    finder->last_pause_ns = *paused_ns - before_ns;
    if (mixes_kinds(reports, finder->arch))
        return error_set(error, ERROR_UNAVAILABLE, "the vCPUs are of different kinds");
    const char *misfit = cpu_layout_learn(finder->layout, reports);
    place_cpus(finder);
    finder->stops++;
    finder->misfits = misfit ? finder->misfits + 1 : 0;
    finder->last_stop_ns = clock_now_ns();
    finder->doubted = misfit != NULL;
    return finder->misfits < MAX_MISFITS ||
           error_set(error, ERROR_UNAVAILABLE,
                     "QEMU's memory does not hold the register %s as QEMU reports it", misfit);
}

static bool fail_unproved(const CpuFinder *finder, GError **error)
{
    return error_set(error, ERROR_UNAVAILABLE,
                     "%u stops did not prove where QEMU keeps the register %s", finder->stops,
                     cpu_layout_unproved(finder->layout));
}

static bool prove_at_setup(CpuFinder *finder, GError **error)
{
    do {
        if (!prove(finder, &finder->setup_pause_ns, error))
            return false;
        // Further looks at a guest that stands still would prove nothing.
        if (guest_poll(finder->guest) != GUEST_RUNNING && !finder->misfits)
            return true;
        if (finder->stops >= SETUP_STOPS && !cpu_layout_unproved(finder->layout))
            return true;
        clock_sleep_until(clock_now_ns() + SETUP_GAP_NS);
    } while (finder->stops < 2 ||
             (finder->stops < SETUP_MAX_STOPS && finder->setup_pause_ns < SETUP_PAUSE_NS));
    return !cpu_layout_unproved(finder->layout) || fail_unproved(finder, error);
}

// A stale pc is right at every stop, and nothing shows it in a guest that is idle or yet to start.
static bool check_fresh_pc(const Guest *guest, const FieldTable *table, GError **error)
{
    const unsigned *since = table->fresh_since;
    return qemu_version_at_least(guest->version, since[0], since[1]) ||
           error_set(error, ERROR_UNAVAILABLE,
                     "QEMU before %u.%u does not keep the pc of a running %s vCPU fresh", since[0],
                     since[1], guest->arch->name);
}

static bool check_guest(const Guest *guest, GError **error)
{
    if (!guest->qmp)
        return error_set(error, ERROR_UNAVAILABLE, "it needs a QMP socket; give it with --qmp");
    if (guest->accelerator != ACCELERATOR_TCG)
        return error_set(error, ERROR_UNAVAILABLE, "the guest does not run under TCG");
    if (!guest->pid)
        return error_set(
            error, ERROR_UNAVAILABLE,
            "QEMU's process is not visible from here; run qprof on its host, outside any container "
            "that QEMU is not in, and give it QEMU's own unix QMP socket");
    const FieldTable *table = guest->arch->fields;
    if (!table)
        return error_set(error, ERROR_UNAVAILABLE,
                         "QEMU does not keep the pc of a running %s vCPU fresh", guest->arch->name);
    return check_fresh_pc(guest, table, error);
}

bool cpu_finder_may_serve(const Guest *guest, GError **error)
{
    g_autoptr(HostRam) ram =
        check_guest(guest, error) ? host_ram_open(guest->pid, &guest->ram, error) : NULL;
    return ram != NULL;
}

static bool attach_gdb(CpuFinder *finder, GError **error)
{
    Guest *guest = finder->guest;
    // Connecting pauses the guest for a part of this time.
    int64_t start_ns = clock_now_ns();
    bool running = guest_poll(guest) == GUEST_RUNNING;
    finder->uses_gdb = gdb_stub_attach(guest, &finder->private_gdb, error);
    finder->setup_pause_ns += running ? clock_now_ns() - start_ns : 0;
    if (!finder->uses_gdb) {
        g_prefix_error(error, "only a gdbstub shows all of a vCPU's state, and ");
        return false;
    }
    const Arch *arch = finder->arch;
    if (arch->narrower && !target_xml_find(gdb_target(guest->gdb), arch->own_register))
        finder->arch = arch->narrower;
    return true;
}

static const FieldTable *choose_table(const CpuFinder *finder)
{
    const FieldTable *table = finder->arch->fields;
    bool is_variant = table->variant && finder->uses_gdb &&
                      target_xml_find(gdb_target(finder->guest->gdb), table->variant_register);
    return is_variant ? table->variant : table;
}

CpuFinder *cpu_finder_new(Guest *guest, GError **error)
{
    if (!cpu_finder_may_serve(guest, error))
        return NULL;
    g_autoptr(CpuFinder) finder = g_new(CpuFinder, 1);
    *finder = (CpuFinder){
        .guest = guest,
        .arch = guest->arch,
        .objects = g_array_new(false, false, sizeof(CpuObject)),
        .places = g_array_new(false, false, sizeof(CpuPlace)),
        .period_ns = FIRST_PERIOD_NS,
    };
    if (guest->arch->fields->wants_gdb && !attach_gdb(finder, error))
        return NULL;
    finder->layout = cpu_layout_new(finder->arch, choose_table(finder));
    if (!list_cpus(finder, error) || !prove_at_setup(finder, error))
        return NULL;
    finder->start_ns = clock_now_ns();
    return g_steal_pointer(&finder);
}

void cpu_finder_free(CpuFinder *finder)
{
    if (!finder)
        return;
    if (finder->uses_gdb)
        gdb_stub_detach(finder->guest, finder->private_gdb);
    cpu_layout_free(finder->layout);
    g_array_unref(finder->objects);
    g_array_unref(finder->places);
    g_free(finder);
}

static bool stop_is_due(const CpuFinder *finder, double max_pause, int64_t now_ns)
{
    bool urgent = finder->doubted || cpu_layout_unproved(finder->layout);
    // Doubts that stops do not settle are asked about ever more rarely.
    int64_t gap_ns = urgent ? finder->stops * DOUBT_GAP_STEP_NS : finder->period_ns;
    if (now_ns - finder->last_stop_ns < MIN(gap_ns, finder->period_ns))
        return false;
    // A stop flushes the guest's disks, and a guest that writes is slow for long after.
    if (!urgent && now_ns - finder->last_stop_ns < ROUTINE_GAP_PAUSES * finder->last_pause_ns)
        return false;
    // A guest that boots shows its state bit by bit, so the set-up goes on while it has time left.
    if (urgent && finder->setup_pause_ns + finder->later_pause_ns < SETUP_PAUSE_NS)
        return true;
    double allowed_ns = MIN(max_pause, MAX_PAUSE_SHARE) * (double)(now_ns - finder->start_ns);
    return (double)(finder->later_pause_ns + finder->last_pause_ns) < allowed_ns;
}

bool cpu_finder_update(CpuFinder *finder, double max_pause, int64_t *paused_ns, GError **error)
{
    int64_t now_ns = clock_now_ns();
    bool due = stop_is_due(finder, max_pause, now_ns);
    if ((due || now_ns - finder->last_list_ns >= LIST_PERIOD_NS) && !list_cpus(finder, error))
        return false;
    if (!due)
        return true;
    if (now_ns - finder->last_stop_ns >= finder->period_ns)
        finder->period_ns = MIN(2 * finder->period_ns, LONGEST_PERIOD_NS);
    int64_t pause_ns = 0;
    bool proved = prove(finder, &pause_ns, error);
    finder->later_pause_ns += pause_ns;
    *paused_ns += pause_ns;
    finder->unproved_stops = cpu_layout_unproved(finder->layout) ? finder->unproved_stops + 1 : 0;
    return proved && (finder->unproved_stops < MAX_UNPROVED_STOPS || fail_unproved(finder, error));
}

unsigned cpu_finder_count(const CpuFinder *finder)
{
    return finder->places->len;
}

const CpuPlace *cpu_finder_place(const CpuFinder *finder, unsigned cpu)
{
    return &g_array_index(finder->places, CpuPlace, cpu);
}

const CpuLayout *cpu_finder_layout(const CpuFinder *finder)
{
    return finder->layout;
}

uint32_t cpu_finder_serial(const CpuFinder *finder)
{
    return finder->stops + finder->list_changes;
}

void cpu_finder_note_doubt(CpuFinder *finder)
{
    finder->doubted = true;
}

int64_t cpu_finder_setup_pause_ns(const CpuFinder *finder)
{
    return finder->setup_pause_ns;
}
