#include "cmd/common/options.h"

#include <string.h>

static const Option help_options[] = {
    {"help", 'h', OPTION_FIELD(OptionSet, wants_help), NULL, "Show this help"},
    {"version", 0, OPTION_FIELD(OptionSet, wants_version), NULL, "Show the version"},
    {NULL},
};

static void bind_group(OptionSet *set, const OptionGroup *group, void *values)
{
    const char *heading = group->heading;
    for (const Option *option = group->options; option->name; option++) {
        if (group->left_out && g_strv_contains(group->left_out, option->name))
            continue;
        g_autofree char *choices = option->list_choices ? option->list_choices() : NULL;
        BoundOption bound = {option, g_steal_pointer(&heading),
                             option->help ? g_strconcat(option->help, choices, NULL) : NULL,
                             (char *)values + group->offset + option->field.offset};
        g_array_append_val(set->options, bound);
    }
}

OptionSet *option_set_new(const OptionGroup *groups, size_t size)
{
    OptionSet *set = g_new0(OptionSet, 1);
    set->options = g_array_new(false, false, sizeof(BoundOption));
    set->values = g_malloc0(size);
    for (; groups && groups->options; groups++)
        bind_group(set, groups, set->values);
    bind_group(set, &(OptionGroup){"Help", help_options}, set);
    return set;
}

void option_set_free(OptionSet *set)
{
    for (guint i = 0; i < set->options->len; i++) {
        BoundOption *bound = &g_array_index(set->options, BoundOption, i);
        g_free(bound->help);
        // Two spellings of one option share a member, so it is cleared as well as freed.
        if (bound->option->field.type == FIELD_TEXT)
            g_clear_pointer((char **)bound->value, g_free);
        else if (bound->option->field.type == FIELD_LIST)
            g_clear_pointer((char ***)bound->value, g_strfreev);
    }
    g_array_unref(set->options);
    g_free(set->values);
    g_free(set);
}

static GOptionContext *new_context(const OptionSet *set, const char *operands)
{
    // GOption's FILENAME kinds take any bytes, in any locale; its STRING kinds do not.
    static const GOptionArg kinds[] = {[FIELD_SWITCH] = G_OPTION_ARG_NONE,
                                       [FIELD_TEXT] = G_OPTION_ARG_FILENAME,
                                       [FIELD_LIST] = G_OPTION_ARG_FILENAME_ARRAY};
    GOptionContext *context = g_option_context_new(operands);
    // GLib's own --help hides all groups but the first, and garbles text in the C locale.
    g_option_context_set_help_enabled(context, false);
    GOptionGroup *group = NULL;
    for (guint i = 0; i < set->options->len; i++) {
        const BoundOption *bound = &g_array_index(set->options, BoundOption, i);
        const Option *option = bound->option;
        if (bound->heading) {
            g_autofree char *heading = g_strconcat(bound->heading, ":", NULL);
            group = g_option_group_new(heading, heading, "", NULL, NULL);
            g_option_context_add_group(context, group);
        }
        const GOptionEntry entries[] = {
            {option->name, option->letter, bound->help ? 0 : G_OPTION_FLAG_HIDDEN,
             kinds[option->field.type], bound->value, bound->help, option->placeholder},
            {NULL},
        };
        g_option_group_add_entries(group, entries);
    }
    return context;
}

char *option_set_help(const OptionSet *set, const char *program, const char *operands,
                      const char *summary, const char *example)
{
    g_set_prgname(program);
    g_autoptr(GOptionContext) context = new_context(set, operands);
    g_autofree char *description = g_strconcat("Example:\n  ", example, NULL);
    g_option_context_set_summary(context, summary);
    g_option_context_set_description(context, description);
    return g_option_context_get_help(context, false, NULL);
}

// Whether the word is "--name", or begins with "-n", for an option that takes a value.
static bool takes_value(const OptionSet *set, const char *word)
{
    if (word[0] != '-' || !word[1])
        return false;
    for (guint i = 0; i < set->options->len; i++) {
        const Option *option = g_array_index(set->options, BoundOption, i).option;
        if (word[1] == '-' ? g_str_equal(word + 2, option->name) : word[1] == option->letter)
            return option->field.type != FIELD_SWITCH;
    }
    return false;
}

// Copies the words before "--" to `words`, and returns where it stopped. GOption cannot read a
// value that is joined to its letter, so "-F1000" becomes two words.
static int split_words(const OptionSet *set, int argc, char **argv, GPtrArray *words,
                       GStringChunk *storage, const char **operand)
{
    int next = 0;
    while (next < argc && strcmp(argv[next], "--") != 0) {
        char *word = argv[next++];
        if (next > 1 && word[0] != '-' && !*operand)
            *operand = word;
        bool has_value = takes_value(set, word);
        if (has_value && word[1] != '-' && word[2]) {
            g_ptr_array_add(words, g_string_chunk_insert_len(storage, word, 2));
            g_ptr_array_add(words, word + 2);
            continue;
        }
        g_ptr_array_add(words, word);
        if (has_value && next < argc && strcmp(argv[next], "--") != 0)
            g_ptr_array_add(words, argv[next++]);
    }
    return next;
}

bool option_set_parse(OptionSet *set, int *argc, char **argv, const char **operand, GError **error)
{
    g_autoptr(GStringChunk) storage = g_string_chunk_new(64);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    *operand = NULL;
    int separator = split_words(set, *argc, argv, words, storage, operand);
    if (separator < *argc)
        *operand = NULL;
    int left = (int)words->len;
    g_ptr_array_add(words, NULL);
    char **remaining = (char **)words->pdata;
    g_autoptr(GOptionContext) context = new_context(set, NULL);
    if (!g_option_context_parse(context, &left, &remaining, error))
        return false;

    int untouched = *argc - separator;
    memmove(argv + left, argv + separator, untouched * sizeof(char *));
    memcpy(argv, remaining, left * sizeof(char *));
    if (left + untouched < *argc)
        argv[left + untouched] = NULL;
    *argc = left + untouched;
    return true;
}
