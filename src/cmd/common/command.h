// What the commands share. Only this layer prints or chooses an exit status.
#pragma once

#include "base/error.h"

enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_REGRESSION = 3,
};

typedef struct {
    const char *name;
    const char *summary; // one line, for `qprof --help`
    // argv[0] is the command's name. Returns the exit status.
    int (*run)(int argc, char **argv);
} Command;

// Prints the error on standard error, and returns the exit status that goes with it.
int command_fail(const GError *error);

// These print a line on standard error, with control codes made harmless.
void command_note(const char *format, ...) G_GNUC_PRINTF(1, 2);
void command_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

// Parses flags, with ERROR_USAGE and a pointer to --help if they are wrong.
// `operands` and `example` go into --help; `groups` ends with NULL, and is consumed.
// What is left in argv is the command's name and its operands.
bool command_parse(const Command *command, const char *operands, const char *example,
                   GOptionGroup **groups, int *argc, char ***argv, GError **error);

// "1.5", "500ms" or "2m", not negative. `flag` is for the message.
bool command_parse_seconds(const char *flag, const char *text, double *seconds, GError **error);

// Finds `text` among `choices`, which end with NULL. Without a text, *index keeps its default.
bool command_parse_choice(const char *flag, const char *text, const char *const *choices,
                          int *index, GError **error);

// Whether standard output is a terminal that shows colour, and the user has not declined it.
bool command_wants_colour(void);

// Flushes standard output, and returns `status`, or EXIT_FAILED if results could not be written.
// A reader that left early, such as head, is no failure.
int command_finish(int status);
