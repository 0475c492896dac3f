// The tables that describe a command's options. The parser, --help, the man pages and the shells'
// completion are all made from them.
#pragma once

#include <stddef.h>

#include "base/error.h"

// An option's value is stored as it was typed, in a member of a struct. Commands convert it.
typedef struct {
    size_t offset;
    enum {
        FIELD_SWITCH, // gboolean: the option takes no value
        FIELD_TEXT,   // char *: the last value, or NULL
        FIELD_LIST,   // char **: every value, or NULL
    } type;
} OptionField;

// clang-format off
#define OPTION_FIELD(Struct, member)    \
    {offsetof(Struct, member),          \
     _Generic(((Struct *)NULL)->member, \
              gboolean: FIELD_SWITCH, char *: FIELD_TEXT, char **: FIELD_LIST)}
// clang-format on

#define OPTION_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef enum {
    NOT_A_PATH,
    PATH_OF_FILE,
    PATH_OF_FOLDER,
} OptionPath;

typedef struct {
    const char *name; // without its dashes; NULL ends a table
    char letter;      // of the short form, or 0
    OptionField field;
    const char *placeholder; // stands for the value in the help; NULL for a switch
    const char *help;        // NULL hides the option

    // What a shell offers as the value. At most one of these is set.
    OptionPath path;
    const char *const *choices; // ends with NULL
    // For choices that another module lists, with commas between. The help ends with them too.
    char *(*list_choices)(void);
} Option;

// One table's place in a command. Several commands may share a table.
typedef struct {
    const char *heading;         // NULL to go on under the one before
    const Option *options;       // NULL ends a list of groups
    size_t offset;               // of the table's struct, within the command's
    const char *const *left_out; // names of options that this command lacks, or NULL
} OptionGroup;

typedef struct {
    const Option *option;
    const char *heading; // NULL unless a section of the help begins here
    char *help;
    void *value; // the member that receives it
} BoundOption;

// All of a command's options, with the memory for their values.
typedef struct {
    GArray *options; // of BoundOption, in the order of the help
    void *values;    // the command's struct
    gboolean wants_help;
    gboolean wants_version;
} OptionSet;

// `size` is that of the command's struct, which starts as all zero. Adds --help and --version.
OptionSet *option_set_new(const OptionGroup *groups, size_t size);
// Frees the values too.
void option_set_free(OptionSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OptionSet, option_set_free)

// Stores the values of the options before "--", and takes them out of argv. On failure, *operand
// is the first word that is no option, if there is one and no "--" is given.
bool option_set_parse(OptionSet *set, int *argc, char **argv, const char **operand, GError **error);

// The text of --help. `operands` may be NULL.
char *option_set_help(const OptionSet *set, const char *program, const char *operands,
                      const char *summary, const char *example);
