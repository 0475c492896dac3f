/* Text output on the first serial port. Formats may hold %s, %lu and %lx. */
#pragma once

#include <stdarg.h>

__attribute__((format(printf, 1, 2))) void console_print(const char *format, ...);
__attribute__((format(printf, 1, 0))) void console_print_list(const char *format, va_list values);
