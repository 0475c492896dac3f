#include "session/choose.h"

#include <string.h>

#include "session/clock_choice.h"

// Best first.
static const struct {
    const SamplerKind *kind;
    double default_frequency;
} samplers[] = {
    {&sampler_plugin, 4000},
    {&sampler_direct, 1000},
    {&sampler_gdb, 1000},
    {&sampler_qmp, 1000},
};

bool sampler_by_name(const char *name, const SamplerKind **kind, GError **error)
{
    *kind = NULL;
    g_autoptr(GString) names = g_string_new("auto");
    for (size_t i = 0; i < G_N_ELEMENTS(samplers); i++) {
        if (strcmp(name, samplers[i].kind->name) == 0)
            *kind = samplers[i].kind;
        g_string_append_printf(names, ", %s", samplers[i].kind->name);
    }
    return *kind || strcmp(name, "auto") == 0 ||
           error_set(error, ERROR_USAGE, "--sampler: there is no '%s'; choose from %s", name,
                     names->str);
}

// A snapshot needs a sampler that stops all vCPUs at once.
// Under KVM a register dump is exact without a pause, so nothing beats it for the pc alone.
static bool is_outdone(const SamplerKind *kind, const Guest *guest, const SamplerOptions *options)
{
    if (options->snapshot)
        return kind != &sampler_gdb && kind != &sampler_qmp;
    return kind != &sampler_qmp && !options->stacks && guest->qmp &&
           g_strcmp0(guest->accelerator, "kvm") == 0;
}

Sampler *sampler_choose(const SamplerKind *wanted, Guest *guest, SamplerOptions *options,
                        Collector *collector, GPtrArray *passed_over, GError **direct_refusal,
                        GError **error)
{
    if (wanted == &sampler_counts) {
        Sampler *sampler = wanted->open(guest, options, collector, error);
        g_prefix_error(error, "-e instructions cannot use the plugin, which it needs: ");
        return sampler;
    }
    double asked = options->frequency;
    const RecordingClock offered = options->clock;
    options->named = wanted != NULL;
    g_autoptr(GString) reasons = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(samplers); i++) {
        const SamplerKind *kind = samplers[i].kind;
        if (wanted ? kind != wanted : is_outdone(kind, guest, options))
            continue;
        options->clock =
            kind->has_guest_clock ? offered : (RecordingClock){.icount = offered.icount};
        double usual = clock_default_frequency(&options->clock, samplers[i].default_frequency);
        options->frequency = asked > 0 ? asked : usual;
        g_autoptr(GError) failure = NULL;
        Sampler *sampler = kind->open(guest, options, collector, &failure);
        if (sampler)
            return sampler;
        if (wanted || !error_is(failure, ERROR_UNAVAILABLE)) {
            g_propagate_prefixed_error(error, g_steal_pointer(&failure),
                                       "cannot use the %s sampler: ", kind->name);
            return NULL;
        }
        g_ptr_array_add(passed_over, g_strdup_printf("not using the %s sampler: %s", kind->name,
                                                     failure->message));
        g_string_append_printf(reasons, "\n  %s: %s", kind->name, failure->message);
        if (kind == &sampler_direct)
            *direct_refusal = g_steal_pointer(&failure);
    }
    error_set(error, ERROR_FAILED, "no sampler can profile this guest:%s", reasons->str);
    return NULL;
}
