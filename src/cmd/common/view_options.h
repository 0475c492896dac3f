// The flags that every view shares, and the opening of a recording by them.
#pragma once

#include "cmd/common/options.h"
#include "coverage/coverage.h"
#include "selection/selection.h"

// As typed.
typedef struct {
    char *input;
    char **kernels;
    char **symbol_dirs;
    char **focus;
    char **ignore;
    char **hide;
    char **labels;
    char **processes;
    char **threads;
    char **source_folders;
    char *cpus;
    char *time;
    char *mode;
    char *group;
    char *metric;
    gboolean off_cpu;
    gboolean wall;
    gboolean no_console;
    gboolean idle;
    gboolean inlines;
    gboolean full_names;
    gboolean json;
    bool sets_interrupts_apart; // no flag: exact weights of calls leave them out
} ViewFlags;

// Both fill in a ViewFlags.
extern const Option view_options[];
extern const Option view_source_options[]; // --source-dir, for the views that show source

bool view_check_source_folders(char **folders, GError **error);

// For a command without operands of its own: takes the one that may stand for -i FILE.
bool view_options_take_operand(ViewFlags *options, int argc, char **argv, GError **error);

// The recording's path.
const char *view_options_input(const ViewFlags *options);

// Fails with ERROR_USAGE if a flag's value is wrong. Clear the filter either way.
bool view_options_filter(const ViewFlags *options, Filter *filter, GError **error);

// The flags that choose samples or frames, as they could be typed again, and fit to print.
char *view_options_describe(const ViewFlags *options);

// A recording, filtered. Start from all zero, and do not move it.
typedef struct {
    Filter filter;
    Profile *profile;
    Selection *selection;
} View;

// Prints its warnings too. The view must outlive it.
Coverage *view_coverage(const View *view, const ViewFlags *options, GError **error);

// Fails with ERROR_USAGE for a recording of calls, which knows nothing finer than a function.
bool view_check_lines(const Profile *profile, GError **error);

void view_clear(View *view);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(View, view_clear)

// Checks the flags, loads the recording, adds the names of -k, prints its warnings, and filters it.
bool view_open(View *view, const ViewFlags *options, GError **error);

// The same for a comparison. It says nothing of a pattern that matches no function, or of one task
// among several that is missing, since another view may have it. Groups go by plain names.
bool view_open_one_of_several(View *view, const ViewFlags *options, GError **error);

// Warns of each pattern for which filter_note_matches() has found no function.
void view_warn_of_patterns(const Filter *filter);

// Prints filter_stack_warnings().
void view_warn_of_missing_stacks(const Filter *filter, const Profile *profile);

// Fails with ERROR_USAGE unless a sample has the key of this KEY or KEY=TEXT.
bool view_check_label(const Profile *profile, const char *flag, const char *label, GError **error);
