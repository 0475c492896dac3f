#include "cmd/common/trigger_options.h"

#include "cmd/common/command.h"

const Option trigger_options[] = {
    {"duration", 'd', OPTION_FIELD(TriggerFlags, duration), "TIME",
     "How long to sample, as 5, 500ms or 2m (default: until Ctrl-C)"},
    {"delay", 'D', OPTION_FIELD(TriggerFlags, delay), "TIME",
     "Wait this long first, after the start mark if there is one"},
    {"start-on", 0, OPTION_FIELD(TriggerFlags, patterns[TRIGGER_START]), "REGEX",
     "Start at a line of the command's output that matches"},
    {"stop-on", 0, OPTION_FIELD(TriggerFlags, patterns[TRIGGER_STOP]), "REGEX",
     "Stop at a later line that matches"},
    {"watch", 0, OPTION_FIELD(TriggerFlags, log), "FILE",
     "The guest's lines are the new ones of this serial log instead", PATH_OF_FILE},
    {"start-at", 0, OPTION_FIELD(TriggerFlags, functions[TRIGGER_START]), "FUNCTION",
     "Start when the guest enters this function"},
    {"stop-at", 0, OPTION_FIELD(TriggerFlags, functions[TRIGGER_STOP]), "FUNCTION",
     "Stop when it next enters this one"},
    {NULL},
};

static const char *const pattern_flags[TRIGGER_COUNT] = {"--start-on", "--stop-on"};
static const char *const function_flags[TRIGGER_COUNT] = {"--start-at", "--stop-at"};

static bool parse_times(const TriggerFlags *flags, TriggerOptions *options, GError **error)
{
    if (!command_parse_time("--duration", flags->duration, &options->duration_ns, error) ||
        !command_parse_time("--delay", flags->delay, &options->delay_ns, error))
        return false;
    return !flags->duration || options->duration_ns > 0 ||
           error_set(error, ERROR_USAGE, "--duration must be above 0; leave it out for no limit");
}

static bool parse_functions(const TriggerFlags *flags, TriggerOptions *options, GError **error)
{
    for (TriggerRole role = 0; role < TRIGGER_COUNT; role++) {
        char *name = flags->functions[role];
        if (name && !*name)
            return error_set(error, ERROR_USAGE, "%s needs a function", function_flags[role]);
        if (name && flags->patterns[role])
            return error_set(error, ERROR_USAGE, "give either %s or %s", pattern_flags[role],
                             function_flags[role]);
        options->functions[role] = name;
    }
    return true;
}

static bool parse_patterns(const TriggerFlags *flags, TriggerOptions *options, GError **error)
{
    for (TriggerRole role = 0; role < TRIGGER_COUNT; role++) {
        const char *text = flags->patterns[role];
        if (!text)
            continue;
        if (!*text || !g_utf8_validate(text, -1, NULL))
            return error_set(error, ERROR_USAGE, "%s needs a regular expression, in UTF-8",
                             pattern_flags[role]);
        g_autoptr(GError) cause = NULL;
        options->patterns[role] = g_regex_new(text, 0, 0, &cause);
        if (!options->patterns[role])
            return error_set(error, ERROR_USAGE, "%s: %s", pattern_flags[role], cause->message);
    }
    return true;
}

bool trigger_flags_resolve(const TriggerFlags *flags, bool has_command, TriggerOptions *options,
                           GError **error)
{
    if (!parse_times(flags, options, error) || !parse_functions(flags, options, error) ||
        !parse_patterns(flags, options, error))
        return false;
    options->log = flags->log;
    if (!flags->patterns[TRIGGER_START] && !flags->patterns[TRIGGER_STOP])
        return !flags->log || options->keeps_console ||
               error_set(error, ERROR_USAGE, "--watch needs --start-on or --stop-on");
    return flags->log || has_command ||
           error_set(error, ERROR_USAGE,
                     "%s has no lines to look at. Name the guest's serial log with --watch "
                     "FILE, or give a command after --",
                     pattern_flags[flags->patterns[TRIGGER_START] ? TRIGGER_START : TRIGGER_STOP]);
}

void trigger_options_clear(TriggerOptions *options)
{
    for (TriggerRole role = 0; role < TRIGGER_COUNT; role++)
        g_clear_pointer(&options->patterns[role], g_regex_unref);
}
