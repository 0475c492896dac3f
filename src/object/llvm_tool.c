#include "object/llvm_tool.h"

#include <glib.h>

char *llvm_tool_find(const char *name)
{
    g_autofree char *plain = g_strconcat("llvm-", name, NULL);
    char *path = g_find_program_in_path(plain);
    for (int version = LLVM_NEWEST; !path && version >= LLVM_OLDEST; version--) {
        g_autofree char *numbered = g_strdup_printf("%s-%d", plain, version);
        path = g_find_program_in_path(numbered);
    }
    return path;
}
