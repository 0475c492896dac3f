#include "session/choose.h"

#include <string.h>

#include "session/clock_choice.h"

// Best first. A sampler has a row for each event that it can record.
static const SamplerKind *const samplers[] = {
    &sampler_plugin, &sampler_direct, &sampler_shadow, &sampler_kvm, &sampler_gdb,
    &sampler_qmp,    &sampler_counts, &sampler_calls,  NULL,
};

const SamplerKind *sampler_find(const char *name, Event event)
{
    const SamplerKind *const *kind = samplers;
    while (*kind && ((*kind)->event != event || (name && strcmp(name, (*kind)->name) != 0)))
        kind++;
    return *kind;
}

bool sampler_by_name(const char *name, const SamplerKind **kind, GError **error)
{
    *kind = sampler_find(name, EVENT_TIME);
    if (*kind || strcmp(name, "auto") == 0)
        return true;
    g_autoptr(GString) names = g_string_new("auto");
    for (const SamplerKind *const *each = samplers; *each; each++) {
        if ((*each)->event == EVENT_TIME)
            g_string_append_printf(names, ", %s", (*each)->name);
    }
    return error_set(error, ERROR_USAGE, "--sampler: there is no '%s'; choose from %s", name,
                     names->str);
}

const SamplerKind *sampler_with_guest_clock(void)
{
    const SamplerKind *const *kind = samplers;
    while (*kind && !(*kind)->has_guest_clock)
        kind++;
    return *kind;
}

const SamplerKind *sampler_with_spans(const Guest *guest)
{
    const SamplerKind *best = NULL;
    for (const SamplerKind *const *kind = samplers; *kind; kind++) {
        if ((*kind)->list_waiting &&
            (!best || ((*kind)->is_worth_trying && (*kind)->is_worth_trying(guest))))
            best = *kind;
    }
    return best;
}

static bool is_ideal(const SamplerKind *kind, const Guest *guest, const SamplerOptions *options)
{
    return kind->is_ideal && kind->is_ideal(guest, options);
}

static bool suits_accelerator(const SamplerKind *kind, const Guest *guest)
{
    return !kind->only_under ||
           (kind->only_under == ACCELERATOR_KVM) == (guest->accelerator == ACCELERATOR_KVM);
}

static bool is_candidate(const SamplerKind *kind, const Guest *guest, const SamplerOptions *options)
{
    if (kind->event != EVENT_TIME || !suits_accelerator(kind, guest) ||
        (kind->is_worth_trying && !kind->is_worth_trying(guest)))
        return false;
    if (guest->arch->opaque)
        return kind->serves_any_cpu;
    if (kind->pausing == PAUSES_ALWAYS && !guest_may_pause(guest, NULL))
        return false;
    if (options->snapshot)
        return kind->stops_machine || kind->takes_snapshots;
    if (kind->only_under)
        return true;
    for (const SamplerKind *const *other = samplers; *other; other++) {
        if (is_ideal(*other, guest, options))
            return *other == kind;
    }
    return true;
}

static Sampler *open_kind(const SamplerKind *kind, Guest *guest, const SamplerOptions *asked,
                          SamplerOptions *options, Collector *collector, GError **error)
{
    *options = *asked;
    if (kind->stops_machine && !guest_may_pause(guest, NULL))
        options->max_pause = 0;
    if (!kind->has_guest_clock)
        options->clock = (RecordingClock){.icount = asked->clock.icount};
    if (asked->frequency <= 0)
        options->frequency = clock_default_frequency(&options->clock, kind->default_frequency);
    return kind->open(guest, options, collector, error);
}

static GPtrArray *list_candidates(const SamplerKind *wanted, const Guest *guest,
                                  const SamplerOptions *options)
{
    GPtrArray *kinds = g_ptr_array_new();
    for (const SamplerKind *const *each = samplers; *each; each++) {
        const SamplerKind *kind = *each;
        if (wanted ? kind == wanted : is_candidate(kind, guest, options))
            g_ptr_array_insert(kinds, kind->goes_first && kind->goes_first(guest) ? 0 : -1,
                               (void *)kind);
    }
    return kinds;
}

static bool check_unported(const SamplerKind *wanted, const Guest *guest, SamplerOptions *options,
                           GError **error)
{
    options->clock = (RecordingClock){.icount = options->clock.icount};
    return (guest->accelerator != ACCELERATOR_KVM && (!wanted || wanted->serves_any_cpu) &&
            !options->snapshot && !options->witness && !options->off_cpu) ||
           error_set(
               error, ERROR_FAILED,
               "cannot read the registers of %s. On this CPU, `record` and `top` give a flat "
               "profile by the host's clock, or -e instructions, through the plugin under TCG",
               guest->arch->name);
}

Sampler *sampler_choose(const SamplerKind *wanted, Guest *guest, SamplerOptions *options,
                        Collector *collector, GPtrArray *passed_over, GHashTable *refusals,
                        GError **error)
{
    if (guest->arch->opaque && !check_unported(wanted, guest, options, error))
        return NULL;
    options->named = wanted != NULL;
    const SamplerOptions asked = *options;
    g_autoptr(GString) reasons = g_string_new(NULL);
    g_autoptr(GPtrArray) kinds = list_candidates(wanted, guest, &asked);
    for (guint i = 0; i < kinds->len; i++) {
        const SamplerKind *kind = kinds->pdata[i];
        g_autoptr(GError) failure = NULL;
        Sampler *sampler = open_kind(kind, guest, &asked, options, collector, &failure);
        if (sampler)
            return sampler;
        if (kind->event != EVENT_TIME) {
            g_propagate_prefixed_error(
                error, g_steal_pointer(&failure),
                "-e %s cannot use the %s, which it needs: ", event_name(kind->event), kind->name);
            return NULL;
        }
        if (wanted || !error_is(failure, ERROR_UNAVAILABLE)) {
            g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                                       "cannot use the %s sampler: ", kind->name);
            return NULL;
        }
        g_ptr_array_add(passed_over, g_strdup_printf("not using the %s sampler: %s", kind->name,
                                                     failure->message));
        g_string_append_printf(reasons, "\n  %s: %s", kind->name, failure->message);
        g_hash_table_insert(refusals, (void *)kind, g_strdup(failure->message));
    }
    error_set(error, ERROR_FAILED, "no sampler can profile this guest:%s", reasons->str);
    return NULL;
}

void sampler_note_obstacles(Guest *guest, GHashTable *refusals, GStringChunk *strings,
                            RecordingSetup *setup)
{
    for (const SamplerKind *const *each = samplers; *each; each++) {
        const SamplerKind *kind = *each;
        if (kind->only_under == ACCELERATOR_KVM && !suits_accelerator(kind, guest))
            continue;
        // A plugin that is merely not loaded would serve the next run.
        const char *reason = kind->needs_plugin ? NULL : g_hash_table_lookup(refusals, kind);
        g_autoptr(GError) obstacle = NULL;
        if (!reason && kind->may_serve && !kind->may_serve(guest, &obstacle))
            reason = obstacle->message;
        if (reason && !kind->stops_machine)
            setup_add_obstacle(setup, kind->name, g_string_chunk_insert(strings, reason));
    }
}
