// The options that say when a recording starts and stops.
#pragma once

#include "cmd/common/options.h"
#include "session/triggers.h"

// As typed; NULL if not given.
typedef struct {
    char *duration;
    char *delay;
    char *patterns[TRIGGER_COUNT];
    char *functions[TRIGGER_COUNT];
    char *log;
} TriggerFlags;

extern const Option trigger_options[];

// Checks the flags, from which `options` borrows. `has_command` says whether a command follows
// `--`. Clear `options` even if this fails.
bool trigger_flags_resolve(const TriggerFlags *flags, bool has_command, TriggerOptions *options,
                           GError **error);

void trigger_options_clear(TriggerOptions *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TriggerOptions, trigger_options_clear)
