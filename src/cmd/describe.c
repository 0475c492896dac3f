#include "cmd/describe.h"

#include "cmd/commands.h"
#include "view/json_writer.h"

static const char *kind_of(const Option *option)
{
    static const char *const paths[] = {
        [NOT_A_PATH] = "text", [PATH_OF_FILE] = "file", [PATH_OF_FOLDER] = "folder"};
    if (option->field.type == FIELD_SWITCH)
        return "switch";
    return option->choices || option->list_choices ? "choice" : paths[option->path];
}

static void add_option(json_object *options, const BoundOption *bound)
{
    const Option *option = bound->option;
    g_autofree char *list = option->list_choices ? option->list_choices() : NULL;
    g_auto(GStrv) listed = list ? g_strsplit(list, ", ", -1) : NULL;
    json_object *entry = json_add_object(options, NULL);
    json_add_text(entry, "name", option->name);
    json_add_text(entry, "letter", (const char[]){option->letter, '\0'});
    json_add_text(entry, "placeholder", option->placeholder);
    json_add_text(entry, "help", bound->help);
    json_add_text(entry, "kind", kind_of(option));
    json_add_texts(entry, "choices", listed ? (const char *const *)listed : option->choices);
    json_add_flag(entry, "repeatable", option->field.type == FIELD_LIST);
}

static void add_example(json_object *examples, const Example *example)
{
    json_add_texts(examples, NULL, (const char *const[]){example->line, example->remark, NULL});
}

static void describe_command(json_object *page, const Command *command)
{
    g_autofree char *name = command_full_name(command);
    g_autofree char *usage = g_strjoin(" ", name, "[OPTION...]", command->operands, NULL);
    json_add_text(page, "name", name);
    json_add_text(page, "summary", command->summary);
    json_add_texts(page, "usage", (const char *const[]){usage, NULL});
    add_example(json_add_array(page, "examples"), &(Example){command->example});
    json_object *groups = json_add_object(page, "groups");
    json_object *options = NULL;
    g_autoptr(OptionSet) set = option_set_new(command->groups, command->flags_size);
    for (guint i = 0; i < set->options->len; i++) {
        const BoundOption *bound = &g_array_index(set->options, BoundOption, i);
        if (bound->heading)
            options = json_add_array(groups, bound->heading);
        if (bound->help)
            add_option(options, bound);
    }
}

static void describe_qprof(json_object *page)
{
    json_add_text(page, "name", "qprof");
    json_add_text(page, "summary", commands_summary);
    json_add_texts(page, "usage", commands_usage);
    json_object *examples = json_add_array(page, "examples");
    for (const Example *example = commands_examples; example->line; example++)
        add_example(examples, example);
    json_object *commands = json_add_object(page, "commands");
    for (const Command *const *command = commands_all; *command; command++)
        describe_command(json_add_object(commands, (*command)->name), *command);
}

void describe_programs(void)
{
    json_object *root = json_object_new_object();
    json_add_text(root, "version", QPROF_VERSION);
    describe_qprof(json_add_object(root, "qprof"));
    describe_command(json_add_object(root, "qprofiler"), &command_qprofiler);
    g_autoptr(GString) text = g_string_new(NULL);
    json_finish(root, text);
    fputs(text->str, stdout);
}
