#include "base/error.h"

GQuark error_domain(void)
{
    return g_quark_from_static_string("qprof");
}

bool error_set(GError **error, ErrorCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(QPROF_ERROR, (int)code, format, arguments));
    va_end(arguments);
    return false;
}

bool error_is(const GError *error, ErrorCode code)
{
    return g_error_matches(error, QPROF_ERROR, (int)code);
}
