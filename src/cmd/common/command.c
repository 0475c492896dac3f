#include "cmd/common/command.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

// Leaves room to add such a time, in nanoseconds, to the clock.
#define MAX_SECONDS 1e9

static void print_message(const char *prefix, const char *message)
{
    g_autofree char *safe = text_printable_lines(message);
    fprintf(stderr, "qprof: %s%s\n", prefix, safe);
}

int command_fail(const GError *error)
{
    print_message("error: ", error->message);
    return error_is(error, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILED;
}

void command_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message("", message);
}

void command_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message("warning: ", message);
}

bool command_wants_colour(void)
{
    const char *declined = g_getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           !(declined && *declined);
}

int command_finish(int status)
{
    int cause = fflush(stdout) == 0 ? 0 : errno;
    if (!ferror(stdout))
        return status;
    struct pollfd output = {.fd = STDOUT_FILENO};
    if (cause == EPIPE || (poll(&output, 1, 0) == 1 && (output.revents & POLLERR)))
        return status;
    print_message("error: cannot write to standard output: ",
                  cause ? g_strerror(cause) : "it is closed, or its disk is full");
    return status == EXIT_DONE ? EXIT_FAILED : status;
}

char *command_full_name(const Command *command)
{
    // qprofiler is a program of its own rather than a word after "qprof".
    return g_strconcat(g_str_has_prefix(command->name, "qprof") ? "" : "qprof ", command->name,
                       NULL);
}

void command_print_help(const Command *command)
{
    g_autofree char *name = command_full_name(command);
    g_autoptr(OptionSet) set = option_set_new(command->groups, command->flags_size);
    g_autofree char *help =
        option_set_help(set, name, command->operands, command->summary, command->example);
    fputs(help, stdout);
}

static bool parse_options(const Command *command, OptionSet *set, Invocation *call, GError **error)
{
    g_autoptr(GError) cause = NULL;
    const char *operand;
    if (option_set_parse(set, &call->argc, call->argv, &operand, &cause))
        return true;
    g_autofree char *name = command_full_name(command);
    // Without the separator, the options of the user's command are taken for ours.
    if (operand && command->takes_command)
        return error_set(error, ERROR_USAGE,
                         "%s; if '%s' begins a command, put `--` before it. See `%s --help`",
                         cause->message, operand, name);
    return error_set(error, ERROR_USAGE, "%s; see `%s --help`", cause->message, name);
}

int command_run(const Command *command, int argc, char **argv)
{
    g_autofree char *arguments = g_strjoinv(" ", argv);
    g_autofree char *command_line = g_strconcat("qprof ", arguments, NULL);
    g_autoptr(OptionSet) set = option_set_new(command->groups, command->flags_size);
    Invocation call = {set->values, argc, argv, command_line, EXIT_DONE};
    g_autoptr(GError) error = NULL;
    if (!parse_options(command, set, &call, &error))
        return command_fail(error);
    if (set->wants_help)
        command_print_help(command);
    else if (set->wants_version)
        puts("qprof " QPROF_VERSION);
    else if (!command->run(&call, &error))
        return command_fail(error);
    return call.status;
}

bool command_parse_seconds(const char *flag, const char *text, double *seconds, GError **error)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"m", 60}, {"h", 3600}};

    char *suffix = NULL;
    double number = g_ascii_strtod(text, &suffix);
    bool is_number = (g_ascii_isdigit(*text) || *text == '.') && suffix != text;
    for (size_t i = 0; is_number && i < G_N_ELEMENTS(units); i++) {
        if (strcmp(suffix, units[i].suffix) != 0)
            continue;
        if (!isfinite(number) || number * units[i].seconds > MAX_SECONDS)
            return error_set(error, ERROR_USAGE, "%s: '%s' is too long a time", flag, text);
        *seconds = number * units[i].seconds;
        return true;
    }
    return error_set(error, ERROR_USAGE,
                     "%s: '%s' is not a time; give seconds, such as 1.5, or 500ms or 2m", flag,
                     text);
}

bool command_parse_time(const char *flag, const char *text, int64_t *ns, GError **error)
{
    double seconds = 0;
    if (!text)
        return true;
    if (!command_parse_seconds(flag, text, &seconds, error))
        return false;
    *ns = (int64_t)(seconds * NS_PER_SECOND);
    return true;
}

bool command_parse_number(const char *flag, const char *text, double low, double high,
                          double fallback, double *number, GError **error)
{
    char *end = NULL;
    *number = text ? g_ascii_strtod(text, &end) : fallback;
    if (!text || (end != text && !*end && *number >= low && *number <= high))
        return true;
    return error_set(error, ERROR_USAGE, "%s: '%s' is not a number from %g to %g", flag, text, low,
                     high);
}

bool command_parse_choice(const char *flag, const char *text, const char *const *choices,
                          int *index, GError **error)
{
    if (!text)
        return true;
    for (int i = 0; choices[i]; i++) {
        if (strcmp(text, choices[i]) == 0) {
            *index = i;
            return true;
        }
    }
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    return error_set(error, ERROR_USAGE, "%s: '%s' is not one of: %s", flag, text, list);
}
