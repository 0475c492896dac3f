#include "cmd/commands.h"

#include <string.h>

#include "cmd/top/command.h"

#define MAX_TYPOS 2

const char commands_summary[] = "qprof profiles whatever runs inside QEMU, from the outside.";

const char *const commands_usage[] = {"qprof COMMAND [OPTION...]", "qprof --version", NULL};

const Command *const commands_all[] = {
    &command_record,    &command_report,
    &command_top,       &command_annotate,
    &command_latency,   &command_html,
    &command_diff,      &command_dump,
    &command_export,    &command_merge,
    &command_symbolize, &command_qemu_args,
    &command_help,      NULL,
};

const Example commands_examples[] = {
    {"qprof record -k Kernel -- qemu-system-x86_64 ...", "start a guest and profile it"},
    {"qprof record -k Kernel --qmp qmp-sock -d 5", "profile one that is running"},
    {"qprof report", "see where the time went"},
    {"qprof dump -k Kernel", "see where a guest hangs"},
    {NULL},
};

// What other profilers call our commands.
static const struct {
    const char *word;
    const char *ours;
} synonyms[] = {
    {"flamegraph", "html"},       {"flame", "html"}, {"stat", "record -e instructions"},
    {"script", "export -f perf"}, {"run", "record"}, {"attach", "record"},
    {"version", "--version"},
};

static const char *synonym_of(const char *word)
{
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++) {
        if (strcmp(word, synonyms[i].word) == 0)
            return synonyms[i].ours;
    }
    return NULL;
}

// Insertions, deletions and replacements.
static size_t edit_distance(const char *from, const char *to)
{
    size_t length = strlen(to);
    g_autofree size_t *row = g_new(size_t, length + 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *from; from++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (*from != to[j - 1]);
            size_t shifted = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replaced, shifted);
        }
    }
    return row[length];
}

const Command *commands_find(const char *name, GError **error)
{
    const Command *nearest = NULL;
    size_t fewest_typos = MAX_TYPOS + 1;
    for (size_t i = 0; commands_all[i]; i++) {
        if (strcmp(commands_all[i]->name, name) == 0)
            return commands_all[i];
        bool abbreviates = strlen(name) >= 3 && g_str_has_prefix(commands_all[i]->name, name);
        size_t typos = abbreviates ? 0 : edit_distance(name, commands_all[i]->name);
        if (typos < fewest_typos) {
            fewest_typos = typos;
            nearest = commands_all[i];
        }
    }
    const char *meant = synonym_of(name);
    if (meant || nearest)
        error_set(error, ERROR_USAGE, "'%s' is not a command; did you mean `qprof %s`?", name,
                  meant ? meant : nearest->name);
    else if (name[0] == '-')
        error_set(
            error, ERROR_USAGE,
            "a command must come before '%s', as in `qprof record`; `qprof --help` lists them",
            name);
    else
        error_set(error, ERROR_USAGE, "'%s' is not a command; `qprof --help` lists them", name);
    return NULL;
}

void commands_print_help(FILE *out)
{
    fprintf(out, "%s\n\nUsage:\n", commands_summary);
    for (const char *const *usage = commands_usage; *usage; usage++)
        fprintf(out, "  %s\n", *usage);
    fputs("\nCommands:\n", out);
    for (const Command *const *command = commands_all; *command; command++)
        fprintf(out, "  %-11s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n", out);
    for (const Example *example = commands_examples; example->line; example++)
        fprintf(out, "  %-50s %s\n", example->line, example->remark);
}

static bool run_help(Invocation *call, GError **error)
{
    if (call->argc < 2) {
        commands_print_help(stdout);
        return true;
    }
    const Command *command = commands_find(call->argv[1], error);
    if (command)
        command_print_help(command);
    return command != NULL;
}

const Command command_help = {
    .name = "help",
    .summary = "Show a command's options",
    .operands = "[COMMAND]",
    .example = "qprof help report",
    .run = run_help,
};
