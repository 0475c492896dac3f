#include "qemu/confidential.h"

#include "qemu/cli/command_line.h"

#define CONFIDENTIAL_PROPERTY "confidential-guest-support"

static bool refuse(GError **error)
{
    return error_set(error, ERROR_FAILED,
                     "this is a confidential guest (SEV, TDX or CCA), whose registers or memory "
                     "are hidden from the host. Profile it from inside, or start it without "
                     "-machine " CONFIDENTIAL_PROPERTY);
}

bool confidential_check_command_line(char **arguments, GError **error)
{
    g_autofree char *support = command_line_machine_property(arguments, CONFIDENTIAL_PROPERTY);
    g_autofree char *older = command_line_machine_property(arguments, "memory-encryption");
    return !((support && *support) || (older && *older)) || refuse(error);
}

bool confidential_check_qmp(Qmp *qmp, GError **error)
{
    g_autoptr(json_object) object = qmp_get_property(qmp, "/machine", CONFIDENTIAL_PROPERTY);
    return json_object_get_string_len(object) == 0 || refuse(error);
}

bool confidential_check_gdb(const Gdb *gdb, GError **error)
{
    return !gdb_facts(gdb)->confidential || refuse(error);
}
