// Reads vCPUs through the finder alone, and prints what it saw as JSON.
// Usage: watch_cpus QMP_SOCKET SECONDS. The time starts once the guest runs.
#include <inttypes.h>
#include <stdio.h>

#include "arch/arm/arm_isa.h"
#include "base/clock.h"
#include "sampler/direct/cpu_finder.h"
#include "sampler/direct/cpu_reader.h"

#define MAX_CPUS 8
#define MAX_PAUSE 0.05

typedef struct {
    unsigned undecoded, kernel, user, halted, halt_unknown, mmu_unknown;
    uint64_t pc, root; // the latest; firmware runs without a root
    CpuState last;
} Tally;

static void count(const CpuReader *source, CpuFinder *finder, unsigned cpu, Tally *tallies)
{
    const CpuPlace *place = cpu_finder_place(finder, cpu);
    Tally *tally = &tallies[place->index % MAX_CPUS];
    static CpuCopy copy;
    cpu_reader_read(source, place, &copy);
    if (copy.doubted)
        cpu_finder_note_doubt(finder);
    if (!copy.decoded) {
        tally->undecoded++;
        return;
    }
    CpuState state = copy.state;
    tally->halt_unknown += !state.halted_known;
    tally->mmu_unknown += !state.mmu_known;
    tally->halted += state.halted;
    tally->user += !state.halted && state.user;
    tally->kernel += !state.halted && !state.user;
    tally->pc = state.pc;
    tally->last = state;
    tally->root = state.space ? state.space : tally->root;
}

static void print_register(const char *before, const CpuState *state, unsigned reg)
{
    if (state->known & REG_BIT(reg))
        printf("%s%" PRIu64, before, state->registers[reg]);
    else
        printf("%snull", before);
}

static void print_trap_registers(const CpuState *state)
{
    print_register(", \"trap_status\": ", state, REG_TRAP_STATUS);
    print_register(", \"trap_sp\": ", state, REG_TRAP_SP);
    for (unsigned i = 0; i < 2 * ARM_FOLLOWED_BANKS; i++)
        print_register(i ? ", " : ", \"banks\": [", state, REG_GENERAL + ARM_BANKED + i);
    printf("]}");
}

static void print(const CpuFinder *finder, const Tally *tallies, int64_t paused_ns)
{
    printf("{\"setup_ns\": %" PRId64 ", \"paused_ns\": %" PRId64 ", \"cpus\": [",
           cpu_finder_setup_pause_ns(finder), paused_ns);
    for (unsigned cpu = 0; cpu < MIN(cpu_finder_count(finder), MAX_CPUS); cpu++) {
        const Tally *tally = &tallies[cpu];
        printf("%s{\"undecoded\": %u, \"kernel\": %u, \"user\": %u, \"halted\": %u, "
               "\"halt_unknown\": %u, \"mmu_unknown\": %u, \"pc\": %" PRIu64 ", \"root\": %" PRIu64,
               cpu ? ", " : "", tally->undecoded, tally->kernel, tally->user, tally->halted,
               tally->halt_unknown, tally->mmu_unknown, tally->pc, tally->root);
        print_trap_registers(&tally->last);
    }
    puts("]}");
}

static bool watch(Guest *guest, double seconds, GError **error)
{
    g_autoptr(CpuFinder) finder = cpu_finder_new(guest, error);
    g_autoptr(HostRam) ram = finder ? host_ram_open(guest->pid, &guest->ram, error) : NULL;
    if (!ram)
        return false;
    CpuReader source = {guest->pid, ram, cpu_finder_layout(finder)};
    g_printerr("found\n");
    while (guest_poll(guest) == GUEST_PAUSED)
        g_usleep(100);
    Tally tallies[MAX_CPUS] = {0};
    int64_t paused_ns = 0;
    int64_t end_ns = clock_now_ns() + (int64_t)(seconds * NS_PER_SECOND);
    while (clock_now_ns() < end_ns && guest_poll(guest) == GUEST_RUNNING) {
        if (!cpu_finder_update(finder, MAX_PAUSE, &paused_ns, error))
            return false;
        g_usleep(g_random_int_range(100, 700));
        for (unsigned cpu = 0; cpu < cpu_finder_count(finder); cpu++)
            count(&source, finder, cpu, tallies);
    }
    print(finder, tallies, paused_ns);
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    g_autoptr(GError) error = NULL;
    g_autoptr(Guest) guest = guest_open(&(GuestChoice){.qmp_address = argv[1]}, &error);
    if (guest && watch(guest, g_ascii_strtod(argv[2], NULL), &error))
        return 0;
    g_printerr("%s: %s\n", error_is(error, ERROR_UNAVAILABLE) ? "unavailable" : "failed",
               error->message);
    return 1;
}
