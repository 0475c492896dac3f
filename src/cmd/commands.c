#include "cmd/commands.h"

#include <string.h>

#define MAX_TYPOS 2

// In the order of `qprof --help`.
static const Command *const commands[] = {
    &command_record, &command_report,    &command_top,       &command_annotate,
    &command_html,   &command_diff,      &command_dump,      &command_export,
    &command_merge,  &command_symbolize, &command_qemu_args, &command_help,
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
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
        bool abbreviates = strlen(name) >= 3 && g_str_has_prefix(commands[i]->name, name);
        size_t typos = abbreviates ? 0 : edit_distance(name, commands[i]->name);
        if (typos < fewest_typos) {
            fewest_typos = typos;
            nearest = commands[i];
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
    fputs("qprof profiles whatever runs inside QEMU, from the outside.\n"
          "\n"
          "Usage:\n"
          "  qprof COMMAND [OPTION...]\n"
          "  qprof --version\n"
          "\n"
          "Commands:\n",
          out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-11s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n"
          "Examples:\n"
          "  qprof record -k Kernel -- qemu-system-x86_64 ...   start a guest and profile it\n"
          "  qprof record -k Kernel --qmp qmp-sock -d 5         profile one that is running\n"
          "  qprof report                                       see where the time went\n"
          "  qprof dump -k Kernel                               see where a guest hangs\n",
          out);
}

static int run_help(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (!command_parse(&command_help, "[COMMAND]", "qprof help report", NULL, &argc, &argv, &error))
        return command_fail(error);
    if (argc < 2) {
        commands_print_help(stdout);
        return EXIT_DONE;
    }
    const Command *command = commands_find(argv[1], &error);
    if (!command)
        return command_fail(error);
    char flag[] = "--help";
    char *arguments[] = {argv[1], flag, NULL};
    return command->run(2, arguments);
}

const Command command_help = {"help", "Show a command's options", run_help};
