#include "qemu/cli/icount.h"

#include <glib.h>

#include "base/option_list.h"
#include "qemu/cli/command_line.h"

#define MAX_SHIFT 30

Icount icount_of(char **arguments)
{
    g_auto(GStrv) values = arguments ? command_line_values(arguments, "icount") : NULL;
    g_autofree char *shift = NULL;
    Icount icount = {.sleeps = true};
    // QEMU merges the uses of this option, and the first item of each may leave out "shift=".
    for (char **value = values; value && *value; value++) {
        bool bare = (*value)[strcspn(*value, ",=")] != '=';
        g_autofree char *list = g_strconcat(bare ? "shift=" : "", *value, NULL);
        char *given = option_list_get(list, "shift");
        if (given) {
            g_free(shift);
            shift = given;
        }
        icount.sleeps = option_list_is_on(list, "sleep", icount.sleeps);
    }
    char *end = NULL;
    guint64 bits = shift ? g_ascii_strtoull(shift, &end, 0) : 0;
    icount.on = shift != NULL;
    if (shift && end != shift && bits <= MAX_SHIFT)
        icount.instruction_ns = 1U << bits;
    return icount;
}
