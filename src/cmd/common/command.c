#include "cmd/common/command.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

// GOption does not reveal a group's entries, but its help spells each as "-F, --freq=HZ".
static bool short_flag_takes_value(const char *help, char letter)
{
    g_autofree char *start = g_strdup_printf("\n  -%c, --", letter);
    const char *entry = strstr(help, start);
    if (!entry)
        return false;
    entry += strlen(start);
    return entry[strcspn(entry, "= \n")] == '=';
}

static bool awaits_value(const char *help, const char *word)
{
    if (word[0] != '-' || !word[1])
        return false;
    if (word[1] != '-')
        return !word[2] && short_flag_takes_value(help, word[1]);
    g_autofree char *entry = g_strdup_printf(" %s=", word);
    return strstr(help, entry) != NULL;
}

// Copies the words before "--" to `words`, with "-F1000" made two. Returns where it stopped.
static int split_glued_flags(const char *help, int argc, char **argv, GPtrArray *words,
                             GStringChunk *storage)
{
    int next = 0;
    while (next < argc && strcmp(argv[next], "--") != 0) {
        char *word = argv[next++];
        if (word[0] == '-' && word[1] && word[2] && short_flag_takes_value(help, word[1])) {
            g_ptr_array_add(words, g_string_chunk_insert_len(storage, word, 2));
            g_ptr_array_add(words, word + 2);
            continue;
        }
        g_ptr_array_add(words, word);
        if (next < argc && strcmp(argv[next], "--") != 0 && awaits_value(help, word))
            g_ptr_array_add(words, argv[next++]);
    }
    return next;
}

// The first word after the program's that is neither a flag nor a flag's value, or NULL.
static const char *first_operand(const char *help, const GPtrArray *words)
{
    for (guint i = 1; i < words->len; i++) {
        const char *word = words->pdata[i];
        if (word[0] != '-')
            return word;
        i += awaits_value(help, word);
    }
    return NULL;
}

static GOptionContext *new_context(const Command *command, const char *operands,
                                   const char *example, GOptionGroup **groups)
{
    GOptionContext *context = g_option_context_new(operands && *operands ? operands : NULL);
    // GLib's own --help hides all groups but the first, and garbles text in the C locale.
    g_option_context_set_help_enabled(context, false);
    g_option_context_set_summary(context, command->summary);
    if (example) {
        g_autofree char *description = g_strdup_printf("Example:\n  %s", example);
        g_option_context_set_description(context, description);
    }
    for (; groups && *groups; groups++)
        g_option_context_add_group(context, *groups);
    return context;
}

bool command_parse(const Command *command, const char *operands, const char *example,
                   GOptionGroup **groups, int *argc, char ***argv, GError **error)
{
    // qprofiler is a program of its own rather than a word after "qprof".
    g_autofree char *program = g_str_has_prefix(command->name, "qprof")
                                   ? g_strdup(command->name)
                                   : g_strconcat("qprof ", command->name, NULL);
    g_set_prgname(program);

    gboolean wants_help = false;
    gboolean wants_version = false;
    const GOptionEntry help_entries[] = {
        {"help", 'h', 0, G_OPTION_ARG_NONE, &wants_help, "Show this help", NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &wants_version, "Show the version", NULL},
        {NULL},
    };
    g_autoptr(GOptionContext) context = new_context(command, operands, example, groups);
    GOptionGroup *help_group = g_option_group_new("help", "Help:", "", NULL, NULL);
    g_option_group_add_entries(help_group, help_entries);
    g_option_context_add_group(context, help_group);
    g_autofree char *help = g_option_context_get_help(context, false, NULL);

    g_autoptr(GStringChunk) storage = g_string_chunk_new(64);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    int separator = split_glued_flags(help, *argc, *argv, words, storage);
    // Without the separator, the flags of the user's command are taken for ours.
    const char *stray = separator == *argc && operands && strstr(operands, "-- COMMAND")
                            ? first_operand(help, words)
                            : NULL;
    int left = (int)words->len;
    g_ptr_array_add(words, NULL);
    char **remaining = (char **)words->pdata;

    g_autoptr(GError) cause = NULL;
    if (!g_option_context_parse(context, &left, &remaining, &cause)) {
        if (stray)
            return error_set(error, ERROR_USAGE,
                             "%s; if '%s' begins a command, put `--` before it. See `%s --help`",
                             cause->message, stray, program);
        return error_set(error, ERROR_USAGE, "%s; see `%s --help`", cause->message, program);
    }
    if (wants_help || wants_version) {
        fputs(wants_help ? help : "qprof " QPROF_VERSION "\n", stdout);
        exit(command_finish(EXIT_DONE));
    }

    int untouched = *argc - separator;
    memmove(*argv + left, *argv + separator, untouched * sizeof(char *));
    memcpy(*argv, remaining, left * sizeof(char *));
    if (left + untouched < *argc)
        (*argv)[left + untouched] = NULL;
    *argc = left + untouched;
    return true;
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
