#include "base/error.h"

#include <stdlib.h>
#include <string.h>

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

static void (*out_of_memory_handler)(void) = abort;

void error_out_of_memory(void)
{
    out_of_memory_handler();
    abort();
}

static void on_fatal_message(const char *domain, GLogLevelFlags level, const char *message,
                             void *unused)
{
    if (strstr(message, "failed to allocate") || strstr(message, "overflow"))
        error_out_of_memory();
    g_log_default_handler(domain, level, message, NULL);
}

void error_on_out_of_memory(void (*handler)(void))
{
    out_of_memory_handler = handler;
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL | G_LOG_FLAG_RECURSION,
                      on_fatal_message, NULL);
}
