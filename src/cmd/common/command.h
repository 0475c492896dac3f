// What the commands share. Only this layer prints or chooses an exit status.
#pragma once

#include <stdint.h>

#include "cmd/common/options.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_REGRESSION = 3,
};

// One run of a command.
typedef struct {
    void *flags; // the command's own struct, with the values of its options
    int argc;    // the command's name and its operands; the options have been taken out
    char **argv;
    const char *command_line; // as typed, for a recording to keep
    int status;               // the exit status if the command succeeds; EXIT_DONE at first
} Invocation;

typedef struct {
    const char *name;
    const char *summary;  // one line
    const char *operands; // as the help shows them; NULL if there are none
    bool takes_command;   // another program's command line may follow "--"
    const char *example;
    const OptionGroup *groups; // or NULL
    size_t flags_size;         // of the struct that the groups fill in
    bool (*run)(Invocation *call, GError **error);
} Command;

// Parses the options, runs the command, and prints its error, if any. argv[0] is the command's
// name. Returns the exit status.
int command_run(const Command *command, int argc, char **argv);

void command_print_help(const Command *command);

// As it is typed, such as "qprof record". The caller frees it.
char *command_full_name(const Command *command);

// Prints the error on standard error, and returns the exit status that goes with it.
int command_fail(const GError *error);

// These print a line on standard error, with control codes made harmless.
void command_note(const char *format, ...) G_GNUC_PRINTF(1, 2);
void command_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

// "1.5", "500ms" or "2m", not negative. `flag` is for the message.
bool command_parse_seconds(const char *flag, const char *text, double *seconds, GError **error);

// The same in nanoseconds. Without a text, *ns keeps its default.
bool command_parse_time(const char *flag, const char *text, int64_t *ns, GError **error);

// A number from `low` to `high`; `fallback` if `text` is NULL.
bool command_parse_number(const char *flag, const char *text, double low, double high,
                          double fallback, double *number, GError **error);

// Finds `text` among `choices`, which end with NULL. Without a text, *index keeps its default.
bool command_parse_choice(const char *flag, const char *text, const char *const *choices,
                          int *index, GError **error);

// Whether standard output is a terminal that shows colour, and the user has not declined it.
bool command_wants_colour(void);

// Flushes standard output, and returns `status`, or EXIT_FAILED if results could not be written.
// A reader that left early, such as head, is no failure.
int command_finish(int status);
