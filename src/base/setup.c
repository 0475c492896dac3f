#include "base/setup.h"

#include <glib.h>

static const char *const accelerator_names[] = {
    NULL, "kvm", "tcg", "kvm+tcg", "other", "kvm+other", "tcg+other", "kvm+tcg+other",
};

static const char *const event_names[EVENT_COUNT] = {
    [EVENT_TIME] = "time",
    [EVENT_INSTRUCTIONS] = "instructions",
    [EVENT_CALLS] = "calls",
};

Accelerator accelerator_parse(const char *name)
{
    g_auto(GStrv) parts = g_strsplit(name ? name : "", "+", -1);
    unsigned bits = 0;
    for (char **part = parts; *part; part++)
        bits |= g_str_equal(*part, "kvm")   ? ACCELERATOR_KVM
                : g_str_equal(*part, "tcg") ? ACCELERATOR_TCG
                                            : ACCELERATOR_OTHER;
    return bits;
}

const char *accelerator_name(Accelerator accelerator)
{
    return accelerator_names[accelerator];
}

QemuVersion qemu_version_parse(const char *text)
{
    char *rest;
    unsigned major = (unsigned)g_ascii_strtoull(text ? text : "", &rest, 10);
    unsigned minor = *rest == '.' ? (unsigned)g_ascii_strtoull(rest + 1, NULL, 10) : 0;
    return (QemuVersion){major, minor, g_intern_string(text)};
}

Event event_parse(const char *name)
{
    Event event = 0;
    while (event < EVENT_COUNT && !g_str_equal(name, event_names[event]))
        event++;
    return event;
}

const char *event_name(Event event)
{
    return event_names[event];
}

void setup_set_event(RecordingSetup *setup, Event event)
{
    setup->event = event;
    if (event != EVENT_CALLS)
        return;
    setup->more_values[VALUE_CALLS] = (ValueType){"calls", "count"};
    setup->more_values[VALUE_INSTRUCTIONS] = (ValueType){"instructions", "count"};
    setup->more_value_count = CALL_VALUE_COUNT;
}

bool setup_add_obstacle(RecordingSetup *setup, const char *sampler, const char *reason)
{
    for (unsigned i = 0; i < SETUP_MAX_OBSTACLES; i++) {
        if (!setup->obstacles[i].sampler) {
            setup->obstacles[i] = (SamplerObstacle){sampler, reason};
            return true;
        }
    }
    return false;
}

const char *setup_obstacle(const RecordingSetup *setup, const char *sampler)
{
    for (unsigned i = 0; i < SETUP_MAX_OBSTACLES; i++) {
        if (g_strcmp0(setup->obstacles[i].sampler, sampler) == 0)
            return setup->obstacles[i].reason;
    }
    return NULL;
}
